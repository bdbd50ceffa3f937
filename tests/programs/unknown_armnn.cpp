// An Arm NN that the preloaded library does not know. With -DLIBRARY it is the library, whose
// CreateRaw throws; without, a program that catches that and says whether its options were touched.
#include <cstdio>
#include <cstring>
#include <stdexcept>

namespace armnn {
struct IRuntime {
    struct CreationOptions {
        unsigned char bytes[300];
    };
    static IRuntime* CreateRaw(const CreationOptions&);
};
}  // namespace armnn

#ifdef LIBRARY
armnn::IRuntime* armnn::IRuntime::CreateRaw(const CreationOptions&) { throw std::runtime_error("no device"); }
#else
int main() {
    armnn::IRuntime::CreationOptions options = {}, untouched = {};
    try {
        armnn::IRuntime::CreateRaw(options);
    } catch (const std::runtime_error& error) {
        std::printf("caught %s; %s\n", error.what(), std::memcmp(&options, &untouched, sizeof options) ? "changed" : "untouched");
    }
}
#endif

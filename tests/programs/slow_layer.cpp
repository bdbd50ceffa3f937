// Makes one of CpuRef's convolutions or fully connected layers really slower, to test `bench` on.
// Link it into an application with -rdynamic, so that these definitions hide Arm NN's.
//   SLOW_LAYER=N     which layer, counting both kinds from 1 in the order in which they first run
//   SLOW_PERCENT=P   how much more processor time it takes
#include <dlfcn.h>
#include <time.h>

#include <cstdlib>
#include <map>

namespace {

long Setting(const char* name) { return std::getenv(name) ? std::atol(std::getenv(name)) : 0; }

long CpuNs() {
    timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1'000'000'000L + time.tv_nsec;
}

using Execute = void (*)(void*);

// The backend is a plug-in, which RTLD_NEXT does not search. The workload's vtable says which file it is.
Execute Hidden(void* workload, const char* name) {
    Dl_info backend;
    dladdr(*static_cast<void**>(workload), &backend);
    return reinterpret_cast<Execute>(dlsym(dlopen(backend.dli_fname, RTLD_LAZY | RTLD_NOLOAD), name));
}

void Run(void* workload, Execute hidden) {
    static const long layer = Setting("SLOW_LAYER"), percent = Setting("SLOW_PERCENT");
    static std::map<void*, long> places;
    // Reading this clock lets the kernel preempt the thread early, so the other layers are left alone.
    if (places.emplace(workload, places.size() + 1).first->second != layer) return hidden(workload);
    const long start = CpuNs();
    hidden(workload);
    const long end = start + (CpuNs() - start) * (100 + percent) / 100;
    while (CpuNs() < end) {
    }
}

}  // namespace

#define SLOW(name)                                              \
    extern "C" void name(void* workload) {                      \
        static const Execute hidden = Hidden(workload, #name);  \
        Run(workload, hidden);                                  \
    }

SLOW(_ZNK5armnn24RefConvolution2dWorkload7ExecuteEv)
SLOW(_ZNK5armnn25RefFullyConnectedWorkload7ExecuteEv)

// An Arm NN application that also speaks the annotate protocol: a span called "frame" around each
// inference, and a counter of frames. It writes the few messages itself, so it needs no annotate library.
//
//   annotated_app SOCKET ORDER
//
// SOCKET is the abstract name of the annotate data socket. ORDER is "annotate-first" or "armnn-first".
#include <armnn/ArmNN.hpp>

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <string>
#include <vector>

namespace {

constexpr int kFrames = 20;
// Arm NN has a counter of this number too.
constexpr int kFramesKey = 4;
constexpr unsigned kSide = 32;

enum Type : char { kText = 0x01, kDefinition = 0x08, kValue = 0x09 };

// Signed LEB128.
std::string Packed(std::initializer_list<int64_t> values) {
    std::string bytes;
    for (int64_t value : values) {
        for (; value < -64 || value > 63; value >>= 7) bytes += char(value | 0x80);
        bytes += char(value & 0x7f);
    }
    return bytes;
}

std::string Word(uint32_t value) {
    return {char(value), char(value >> 8), char(value >> 16), char(value >> 24)};
}

int64_t Now() {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC_RAW, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

class Annotations {
public:
    void Connect(const std::string& name) {
        sockaddr_un address = {AF_UNIX, {}};
        const size_t length = name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
        m_Socket = socket(AF_UNIX, SOCK_STREAM, 0);
        if (connect(m_Socket, (sockaddr*)&address, offsetof(sockaddr_un, sun_path) + 1 + length) != 0) exit(3);
        Write("ANNOTATE 5\n" + Word(gettid()) + Word(getpid()) + '\0');

        // A delta, drawn in the plainest way and in an automatic colour, with a title, a name and no units.
        const std::string fields = Packed({kFramesKey, 0, 1, 2, 1, 1, 1, 0, 0, 0, 0, 0}) + Word(0);
        Send(kDefinition, fields + "Camera" + '\0' + "Frames" + '\0' + '\0');
    }

    // Empty text ends the span.
    void Text(const std::string& text) { Send(kText, Packed({Now(), 1}) + text); }

    void CountFrame() { Send(kValue, Packed({Now(), 0, kFramesKey, 1})); }

private:
    void Send(Type type, const std::string& body) { Write(char(type) + Word(body.size()) + body); }

    void Write(const std::string& bytes) {
        if (write(m_Socket, bytes.data(), bytes.size()) != ssize_t(bytes.size())) exit(4);
    }

    int m_Socket = -1;
};

armnn::INetworkPtr BuildNetwork(const armnn::TensorInfo& image) {
    armnn::INetworkPtr network = armnn::INetwork::Create();
    armnn::IConnectableLayer* input = network->AddInputLayer(0, "pixels");
    armnn::IConnectableLayer* squash = network->AddActivationLayer(armnn::ActivationDescriptor(), "squash");
    input->GetOutputSlot(0).SetTensorInfo(image);
    input->GetOutputSlot(0).Connect(squash->GetInputSlot(0));
    squash->GetOutputSlot(0).SetTensorInfo(image);
    squash->GetOutputSlot(0).Connect(network->AddOutputLayer(0, "result")->GetInputSlot(0));
    return network;
}

}  // namespace

int main(int argc, char** argv) {
    if (argc < 3) return 2;
    const bool annotateFirst = std::string(argv[2]) == "annotate-first";

    Annotations annotations;
    if (annotateFirst) annotations.Connect(argv[1]);
    armnn::IRuntime::CreationOptions options;
#ifdef BACKENDS
    options.m_DynamicBackendsPath = BACKENDS;
#endif
    armnn::IRuntimePtr runtime = armnn::IRuntime::Create(options);
    if (!annotateFirst) annotations.Connect(argv[1]);

    const armnn::TensorInfo image({1, 1, kSide, kSide}, armnn::DataType::Float32);
    armnn::NetworkId id = 0;
    auto optimized = armnn::Optimize(*BuildNetwork(image), {armnn::Compute::CpuRef}, runtime->GetDeviceSpec());
    if (runtime->LoadNetwork(id, std::move(optimized)) != armnn::Status::Success) return 1;

    std::vector<float> in(kSide * kSide, 0.5f), out(kSide * kSide);
    armnn::TensorInfo input = image;
#if ARMNN_MAJOR_VERSION >= 27
    input.SetConstant(true);
#endif
    for (int frame = 0; frame < kFrames; ++frame) {
        annotations.Text("frame");
        runtime->EnqueueWorkload(id, {{0, armnn::ConstTensor(input, in.data())}}, {{0, armnn::Tensor(image, out.data())}});
        annotations.Text("");
        annotations.CountFrame();
        usleep(5000);
    }
}

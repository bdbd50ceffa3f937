// A small Arm NN application, with profiling off as in one that ships. The tests run it too.
//
//   sudo apt install g++ libarmnn-dev libarmnn-cpuref-backend22
//   g++ -std=c++17 -O1 examples/armnn_app.cpp -o armnn-example -larmnn -pthread
//   gatorscope --timeline -- ./armnn-example
//
// Options: --inferences N (200), --pause-ms N (50), --profiling (switch it on without gatorscope's
// help), --dump FILE (Arm NN's own copy of what it sends), and --wait (stay until the input ends).
#include <armnn/ArmNN.hpp>

#include <chrono>
#include <iostream>
#include <limits>
#include <string>
#include <thread>
#include <vector>

namespace {

constexpr unsigned kSide = 16;

// pixels -> brighten -> blur -> squash -> result. Blurring takes by far the longest.
armnn::INetworkPtr BuildNetwork(const armnn::TensorInfo& image) {
    armnn::INetworkPtr network = armnn::INetwork::Create();

    armnn::ActivationDescriptor rectify, squash;
    rectify.m_Function = armnn::ActivationFunction::ReLu;
    squash.m_Function = armnn::ActivationFunction::Sigmoid;
    armnn::Pooling2dDescriptor blur;
    blur.m_PoolType = armnn::PoolingAlgorithm::Average;
    blur.m_PoolWidth = blur.m_PoolHeight = 9;
    blur.m_PadLeft = blur.m_PadRight = blur.m_PadTop = blur.m_PadBottom = 4;
    blur.m_StrideX = blur.m_StrideY = 1;

    const std::vector<armnn::IConnectableLayer*> layers = {
        network->AddInputLayer(0, "pixels"),
        network->AddActivationLayer(rectify, "brighten"),
        network->AddPooling2dLayer(blur, "blur"),
        network->AddActivationLayer(squash, "squash"),
        network->AddOutputLayer(0, "result"),
    };
    for (size_t i = 0; i + 1 < layers.size(); ++i) {
        layers[i]->GetOutputSlot(0).SetTensorInfo(image);
        layers[i]->GetOutputSlot(0).Connect(layers[i + 1]->GetInputSlot(0));
    }
    return network;
}

}  // namespace

int main(int argc, char** argv) {
    armnn::IRuntime::CreationOptions options;

    int inferences = 200, pauseMs = 50;
    bool wait = false;
    for (int i = 1; i < argc; ++i) {
        const std::string flag = argv[i];
        const bool hasValue = i + 1 < argc;
        if (flag == "--inferences" && hasValue) inferences = std::stoi(argv[++i]);
        else if (flag == "--pause-ms" && hasValue) pauseMs = std::stoi(argv[++i]);
        else if (flag == "--dump" && hasValue) options.m_ProfilingOptions.m_OutgoingCaptureFile = argv[++i];
        else if (flag == "--profiling") options.m_ProfilingOptions.m_EnableProfiling = true;
        else if (flag == "--wait") wait = true;
        else return std::cerr << "unknown option " << flag << '\n', 2;
    }

    armnn::IRuntimePtr runtime = armnn::IRuntime::Create(options);
    const armnn::TensorInfo image({1, 1, kSide, kSide}, armnn::DataType::Float32);
    armnn::NetworkId id = 0;
    auto optimized = armnn::Optimize(*BuildNetwork(image), {armnn::Compute::CpuRef}, runtime->GetDeviceSpec());
    if (runtime->LoadNetwork(id, std::move(optimized)) != armnn::Status::Success) return 1;

    std::vector<float> in(kSide * kSide, 0.5f), out(kSide * kSide);
    armnn::TensorInfo input = image;
#if ARMNN_MAJOR_VERSION >= 27
    input.SetConstant(true);
#endif
    for (int i = 0; i < inferences; ++i) {
        runtime->EnqueueWorkload(id, {{0, armnn::ConstTensor(input, in.data())}}, {{0, armnn::Tensor(image, out.data())}});
        std::this_thread::sleep_for(std::chrono::milliseconds(pauseMs));
    }
    std::cout << "ran " << inferences << " inferences" << std::endl;
    if (wait) std::cin.ignore(std::numeric_limits<std::streamsize>::max());
}

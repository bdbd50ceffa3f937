// A camera loop around Arm NN, with two common mistakes. docs/tutorial.md finds and fixes them.
//
//   sudo apt install g++ libarmnn-dev libarmnn-cpuref-backend22
//   g++ -O2 -g examples/slow_camera.cpp -o camera -larmnn -pthread
//
// -DGAMMA_TABLE and -DDROP_OLD_FRAMES switch the fixes on.
#include <armnn/ArmNN.hpp>

#include <array>
#include <cmath>
#include <cstdint>
#include <deque>
#include <iostream>
#include <vector>

constexpr unsigned kWidth = 1280, kHeight = 720, kFrames = 50;
constexpr unsigned kInputSide = 32;

using Frame = std::vector<uint8_t>;

// Stands in for a camera's driver.
void read_camera(Frame& frame, unsigned number) {
    for (size_t i = 0; i < frame.size(); ++i) frame[i] = uint8_t(i + number) | 1;
}

uint8_t corrected(uint8_t pixel) {
    return uint8_t(255 * std::pow(pixel / 255.0, 1 / 2.2));
}

void correct_gamma(Frame& frame) {
#ifdef GAMMA_TABLE
    std::array<uint8_t, 256> table;
    for (size_t value = 0; value < table.size(); ++value) table[value] = corrected(value);
    for (uint8_t& pixel : frame) pixel = table[pixel];
#else
    for (uint8_t& pixel : frame) pixel = corrected(pixel);
#endif
}

// Keeps frames, so that a detection could be saved with the moments before it.
void remember(std::deque<Frame>& history, const Frame& frame) {
    history.push_back(frame);
#ifdef DROP_OLD_FRAMES
    if (history.size() > 3) history.pop_front();
#endif
}

void shrink(const Frame& frame, std::vector<float>& input) {
    for (size_t i = 0; i < input.size(); ++i) {
        const size_t y = i / kInputSide * kHeight / kInputSide, x = i % kInputSide * kWidth / kInputSide;
        input[i] = frame[y * kWidth + x] / 255.0f;
    }
}

// pixels -> blur -> squash -> scores
armnn::INetworkPtr build_network(const armnn::TensorInfo& image) {
    armnn::Pooling2dDescriptor blur;
    blur.m_PoolType = armnn::PoolingAlgorithm::Average;
    blur.m_PoolWidth = blur.m_PoolHeight = 7;
    blur.m_PadLeft = blur.m_PadRight = blur.m_PadTop = blur.m_PadBottom = 3;
    blur.m_StrideX = blur.m_StrideY = 1;
    armnn::ActivationDescriptor squash;
    squash.m_Function = armnn::ActivationFunction::Sigmoid;

    armnn::INetworkPtr network = armnn::INetwork::Create();
    const std::vector<armnn::IConnectableLayer*> layers = {
        network->AddInputLayer(0, "pixels"),
        network->AddPooling2dLayer(blur, "blur"),
        network->AddActivationLayer(squash, "squash"),
        network->AddOutputLayer(0, "scores"),
    };
    for (size_t i = 0; i + 1 < layers.size(); ++i) {
        layers[i]->GetOutputSlot(0).SetTensorInfo(image);
        layers[i]->GetOutputSlot(0).Connect(layers[i + 1]->GetInputSlot(0));
    }
    return network;
}

int main() {
    armnn::IRuntimePtr runtime = armnn::IRuntime::Create(armnn::IRuntime::CreationOptions());
    const armnn::TensorInfo image({1, 1, kInputSide, kInputSide}, armnn::DataType::Float32);
    auto optimized = armnn::Optimize(*build_network(image), {armnn::Compute::CpuRef}, runtime->GetDeviceSpec());
    armnn::NetworkId id = 0;
    if (runtime->LoadNetwork(id, std::move(optimized)) != armnn::Status::Success) return 1;

    armnn::TensorInfo input_info = image;
#if ARMNN_MAJOR_VERSION >= 27
    input_info.SetConstant(true);
#endif
    Frame frame(kWidth * kHeight);
    std::deque<Frame> history;
    std::vector<float> input(kInputSide * kInputSide), scores(input.size());
    for (unsigned number = 0; number < kFrames; ++number) {
        read_camera(frame, number);
        correct_gamma(frame);
        remember(history, frame);
        shrink(frame, input);
        runtime->EnqueueWorkload(id, {{0, armnn::ConstTensor(input_info, input.data())}},
                                 {{0, armnn::Tensor(image, scores.data())}});
    }
    std::cout << "processed " << kFrames << " frames\n";
}

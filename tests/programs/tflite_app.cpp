// Runs .tflite models under Arm NN 20.08 or 23.08, on CpuRef, with inputs of zeros.
//   g++ -std=c++17 -O1 tflite_app.cpp -o tflite-app -larmnn -larmnnTfLiteParser -pthread
#include <armnn/ArmNN.hpp>
#include <armnnTfLiteParser/ITfLiteParser.hpp>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <list>
#include <string>
#include <thread>
#include <vector>

namespace {

const char* const kUsage =
    "usage: tflite-app [flags] MODEL...\n"
    "  -n N          inferences for each load of each model (default 10)\n"
    "  --pause-ms N  sleep after each inference (default 20)\n"
    "  --loads N     load, run and unload the models N times (default 1)\n"
    "  --overlap     unload each time only after the next load, as a service that never stops does\n"
    "  --profiling   set m_EnableProfiling (default: off, as in a shipped application)\n"
    "  --dump FILE   write the profiling stream to FILE, with no socket\n"
    "  --threads     a thread for each model\n"
    "  --async       use IRuntime::Execute (23.08)\n"
    "  --verbose     print Arm NN's warnings, and a line for each inference\n";

struct Flags {
    int inferences = 10, pauseMs = 20, loads = 1;
    bool overlap = false, profiling = false, threads = false, async = false, verbose = false;
    std::string dump;
    std::vector<std::string> models;
};

[[noreturn]] void Usage() {
    std::fputs(kUsage, stderr);
    std::exit(2);
}

Flags ParseFlags(int argc, char** argv) {
    Flags f;
    for (int i = 1; i < argc; ++i) {
        const std::string flag = argv[i];
        auto text = [&] { return std::string(++i < argc ? argv[i] : (Usage(), "")); };
        if (flag == "-n") f.inferences = std::stoi(text());
        else if (flag == "--pause-ms") f.pauseMs = std::stoi(text());
        else if (flag == "--loads") f.loads = std::stoi(text());
        else if (flag == "--overlap") f.overlap = true;
        else if (flag == "--profiling") f.profiling = true;
        else if (flag == "--dump") f.dump = text();
        else if (flag == "--threads") f.threads = true;
        else if (flag == "--async") f.async = true;
        else if (flag == "--verbose") f.verbose = true;
        else if (flag[0] == '-') Usage();
        else f.models.push_back(flag);
    }
    if (f.models.empty()) Usage();
    return f;
}

std::atomic<long long> g_InferenceNs{0};

// A model that stays loaded for as long as this object lives.
class Network {
public:
    Network(armnn::IRuntime& runtime, const Flags& flags, const std::string& path) : m_Runtime(runtime), m_Flags(flags) {
        using namespace armnn;
        auto parser = armnnTfLiteParser::ITfLiteParser::Create();
        auto graph = parser->CreateNetworkFromBinaryFile(path.c_str());
        auto optimised = Optimize(*graph, {Compute::CpuRef}, runtime.GetDeviceSpec());
        std::string error;
#if ARMNN_MAJOR_VERSION >= 32
        const INetworkProperties properties(flags.async, MemorySource::Undefined, MemorySource::Undefined);
        const Status status = runtime.LoadNetwork(m_Id, std::move(optimised), error, properties);
#else
        const Status status = runtime.LoadNetwork(m_Id, std::move(optimised), error);
#endif
        if (status != Status::Success) throw Exception("LoadNetwork: " + error);

        for (const auto& name : parser->GetSubgraphInputTensorNames(0)) {
            const auto binding = parser->GetNetworkInputBindingInfo(0, name).first;
            auto info = runtime.GetInputTensorInfo(m_Id, binding);
#if ARMNN_MAJOR_VERSION >= 27
            info.SetConstant(true);
#endif
            m_Inputs.push_back({binding, ConstTensor(info, m_Memory.emplace_back(info.GetNumBytes()).data())});
        }
        for (const auto& name : parser->GetSubgraphOutputTensorNames(0)) {
            const auto binding = parser->GetNetworkOutputBindingInfo(0, name).first;
            const auto info = runtime.GetOutputTensorInfo(m_Id, binding);
            m_Outputs.push_back({binding, Tensor(info, m_Memory.emplace_back(info.GetNumBytes()).data())});
        }
    }

    ~Network() { m_Runtime.UnloadNetwork(m_Id); }

    void Run() {
#if ARMNN_MAJOR_VERSION >= 32
        const auto handle = m_Flags.async ? m_Runtime.CreateWorkingMemHandle(m_Id) : nullptr;
#endif
        for (int k = 0; k < m_Flags.inferences; ++k) {
            const auto start = std::chrono::steady_clock::now();
#if ARMNN_MAJOR_VERSION >= 32
            const auto status = handle ? m_Runtime.Execute(*handle, m_Inputs, m_Outputs)
                                       : m_Runtime.EnqueueWorkload(m_Id, m_Inputs, m_Outputs);
#else
            const auto status = m_Runtime.EnqueueWorkload(m_Id, m_Inputs, m_Outputs);
#endif
            g_InferenceNs += std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
            if (status != armnn::Status::Success) throw armnn::Exception("an inference failed");
            if (m_Flags.verbose) std::printf("inference %d\n", k);
            std::this_thread::sleep_for(std::chrono::milliseconds(m_Flags.pauseMs));
        }
    }

private:
    armnn::IRuntime& m_Runtime;
    const Flags& m_Flags;
    armnn::NetworkId m_Id = 0;
    armnn::InputTensors m_Inputs;
    armnn::OutputTensors m_Outputs;
    std::list<std::vector<char>> m_Memory;
};

void Run(const Flags& f) {
    if (f.verbose) armnn::ConfigureLogging(true, false, armnn::LogSeverity::Warning);
    armnn::IRuntime::CreationOptions options;
#ifdef BACKENDS
    options.m_DynamicBackendsPath = BACKENDS;
#endif
    options.m_ProfilingOptions.m_EnableProfiling = f.profiling;
    options.m_ProfilingOptions.m_OutgoingCaptureFile = f.dump;
    options.m_ProfilingOptions.m_FileOnly = !f.dump.empty();
    auto runtime = armnn::IRuntime::Create(options);

    std::list<Network> loaded;
    for (int load = 0; load < f.loads; ++load) {
        if (!f.overlap) loaded.clear();
        std::list<Network> next;
        for (const auto& model : f.models) next.emplace_back(*runtime, f, model);
        loaded = std::move(next);

        std::vector<std::thread> threads;
        for (auto& network : loaded) {
            if (f.threads) threads.emplace_back(&Network::Run, &network);
            else network.Run();
        }
        for (auto& thread : threads) thread.join();
    }
    const size_t count = f.models.size() * f.loads * f.inferences;
    std::printf("done: %zu inferences, mean %.4f ms\n", count, count ? g_InferenceNs / 1e6 / count : 0);
}

}  // namespace

int main(int argc, char** argv) {
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    try {
        Run(ParseFlags(argc, argv));
    } catch (const std::exception& e) {
        std::fprintf(stderr, "error: %s\n", e.what());
        return 1;
    }
}

// An Arm NN application, with profiling off, that does one awkward thing: awkward_app WHAT
// It prints "ran N" for the inferences of its own process, and exits 0 if none threw.
#include <armnn/ArmNN.hpp>

#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <string>
#include <vector>

int main(int, char** argv) {
    const std::string what = argv[1];
    armnn::IRuntime::CreationOptions options;
#ifdef BACKENDS
    options.m_DynamicBackendsPath = BACKENDS;
#endif
    armnn::IRuntimePtr runtime = armnn::IRuntime::Create(options);

    armnn::INetworkPtr network = armnn::INetwork::Create();
    armnn::TensorInfo shape({1, 8}, armnn::DataType::Float32);
    const std::string name = what == "names" ? "réseau" + std::string(5000, 'x') : "act";
    armnn::IConnectableLayer* chain[] = {
        network->AddInputLayer(0, "in"), network->AddActivationLayer({}, name.c_str()), network->AddOutputLayer(0, "out")};
    for (int i = 0; i < 2; ++i) {
        chain[i]->GetOutputSlot(0).SetTensorInfo(shape);
        chain[i]->GetOutputSlot(0).Connect(chain[i + 1]->GetInputSlot(0));
    }
    armnn::NetworkId id = 0;
    auto optimised = armnn::Optimize(*network, {armnn::Compute::CpuRef}, runtime->GetDeviceSpec());
    if (runtime->LoadNetwork(id, std::move(optimised)) != armnn::Status::Success) return 1;

    armnn::TensorInfo input = shape;
#if ARMNN_MAJOR_VERSION >= 27
    input.SetConstant(true);
#endif
    std::vector<float> in(8), out(8);
    int ran = 0;
    auto infer = [&](int times) {
        for (int i = 0; i < times; ++i, ++ran)
            runtime->EnqueueWorkload(id, {{0, armnn::ConstTensor(input, in.data())}}, {{0, armnn::Tensor(shape, out.data())}});
    };

    if (what == "fork") {
        // A worker that uses the runtime which its parent made, and then destroys it.
        usleep(100000);
        const pid_t worker = fork();
        if (worker == 0) return infer(5000), 0;
        int status = 1;
        if (waitpid(worker, &status, 0) != worker || status != 0) return 1;
    } else if (what == "signals") {
        // Only Arm NN's own threads are left to take them.
        signal(SIGALRM, [](int) {});
        sigset_t alarm;
        sigemptyset(&alarm);
        sigaddset(&alarm, SIGALRM);
        pthread_sigmask(SIG_BLOCK, &alarm, nullptr);
        const itimerval often = {{0, 1000}, {0, 1000}};
        setitimer(ITIMER_REAL, &often, nullptr);
        usleep(100000);
    } else if (what == "wait") {
        // Twice: the test changes the host in between.
        for (int round = 0; round < 2; ++round) {
            std::puts("waiting");
            std::fflush(stdout);
            std::getchar();
            infer(5000);
        }
    }
    infer(3000);
    std::printf("ran %d\n", ran);
    if (what == "exit") std::exit(0);
}

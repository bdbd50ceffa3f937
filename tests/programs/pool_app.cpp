// Runs inferences back to back. In each, one layer shares its work with two pool threads, as CpuAcc's layers do.
// Two more threads do unrelated work: one all the time, and one every few milliseconds.
//
//   pool_app FILE
//
// It writes to FILE the nanoseconds of CPU time that the three threads spent on that layer's work.
#include <armnn/ArmNN.hpp>

#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include <atomic>
#include <ctime>
#include <fstream>
#include <thread>
#include <vector>

namespace {

constexpr int kFrames = 100;
constexpr unsigned kWidth = 20000;
constexpr long kShareNs = 3000000;

std::atomic<bool> is_over;
std::atomic<long> shared_ns;
volatile unsigned sink;

long CpuTime() {
    timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

// Returns the CPU time that it took.
long Work(long nanos) {
    const long start = CpuTime();
    while (CpuTime() - start < nanos) {
        for (int i = 0; i < 20000; ++i) sink = sink * 3 + 1;
    }
    return CpuTime() - start;
}

template <typename Step>
std::thread Repeat(const char* name, Step step) {
    return std::thread([=] {
        pthread_setname_np(pthread_self(), name);
        while (!is_over) step();
    });
}

}  // namespace

int main(int, char** argv) {
    using namespace armnn;
    const TensorInfo row({1, kWidth}, DataType::Float32);
    auto network = INetwork::Create();
    IConnectableLayer* layers[] = {network->AddInputLayer(0, "input"),
                                   network->AddSoftmaxLayer(SoftmaxDescriptor(), "softmax"),
                                   network->AddOutputLayer(0, "output")};
    for (int i = 0; i < 2; ++i) {
        layers[i]->GetOutputSlot(0).SetTensorInfo(row);
        layers[i]->GetOutputSlot(0).Connect(layers[i + 1]->GetInputSlot(0));
    }
    auto runtime = IRuntime::Create(IRuntime::CreationOptions());
    NetworkId id;
    const OptimizerOptions with_debug_layers(false, true);
    runtime->LoadNetwork(id, Optimize(*network, {Compute::CpuRef}, runtime->GetDeviceSpec(), with_debug_layers));

    sem_t starts[2], done;
    sem_init(&done, 0, 0);
    std::vector<std::thread> threads;
    for (sem_t& start : starts) {
        sem_init(&start, 0, 0);
        threads.push_back(Repeat("pool", [&start, &done] {
            sem_wait(&start);
            if (!is_over) shared_ns += Work(kShareNs);
            sem_post(&done);
        }));
    }
    threads.push_back(Repeat("busy", [] { Work(1000000); }));
    threads.push_back(Repeat("periodic", [] { Work(1000000), usleep(4000); }));

    // The first Debug layer of each inference is the one that uses the pool.
    bool is_first = false;
    runtime->RegisterDebugCallback(id, [&](LayerGuid, unsigned, ITensorHandle*) {
        if (!is_first) return;
        is_first = false;
        for (sem_t& start : starts) sem_post(&start);
        shared_ns += Work(kShareNs);
        for (int i = 0; i < 2; ++i) sem_wait(&done);
    });
    std::vector<float> in(kWidth, 1), out(kWidth);
    for (int frame = 0; frame < kFrames; ++frame) {
        is_first = true;
        runtime->EnqueueWorkload(id, {{0, ConstTensor(row, in.data())}}, {{0, Tensor(row, out.data())}});
    }

    is_over = true;
    for (sem_t& start : starts) sem_post(&start);
    for (std::thread& thread : threads) thread.join();
    std::ofstream(argv[1]) << shared_ns;
}

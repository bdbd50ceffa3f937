// Legal things that applications do around Arm NN 20.08 or 23.08, with profiling off: awkward_app CASE
// Each case must print the same, and end with the same status, when it is profiled.
// With -shared -fPIC -Wl,--version-script=plugin.map -DPLUGIN=1 or 2, this is a plug-in for plugin_host.c.
#include <armnn/ArmNN.hpp>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <thread>
#include <vector>

namespace {

using namespace armnn;

IRuntime::CreationOptions make_options() {
    IRuntime::CreationOptions options;
#ifdef BACKENDS
    options.m_DynamicBackendsPath = BACKENDS;
#endif
    return options;
}

const TensorInfo kRow{TensorShape{1, 256}, DataType::Float32};

NetworkId load(IRuntime& runtime, const std::string& first_name = "first") {
    auto net = INetwork::Create();
    IConnectableLayer* last = net->AddInputLayer(0, "in");
    for (const char* name : {first_name.c_str(), "second", "third"}) {
        auto* layer = net->AddSoftmaxLayer(SoftmaxDescriptor(), name);
        last->GetOutputSlot(0).SetTensorInfo(kRow);
        last->GetOutputSlot(0).Connect(layer->GetInputSlot(0));
        last = layer;
    }
    last->GetOutputSlot(0).SetTensorInfo(kRow);
    last->GetOutputSlot(0).Connect(net->AddOutputLayer(0, "out")->GetInputSlot(0));
    NetworkId id;
    if (runtime.LoadNetwork(id, Optimize(*net, {Compute::CpuRef}, runtime.GetDeviceSpec())) != Status::Success) std::exit(1);
    return id;
}

void infer(IRuntime& runtime, NetworkId id, int inferences) {
    std::vector<float> in(256, 1), out(256);
    TensorInfo input = kRow;
#if ARMNN_MAJOR_VERSION >= 27
    input.SetConstant(true);
#endif
    while (inferences--) runtime.EnqueueWorkload(id, {{0, ConstTensor(input, in.data())}}, {{0, Tensor(kRow, out.data())}});
}

// A runtime with a small network.
struct Session {
    IRuntimePtr runtime;
    NetworkId id;

    explicit Session(const IRuntime::CreationOptions& options = make_options(), const std::string& first_name = "first")
        : runtime(IRuntime::Create(options)), id(load(*runtime, first_name)) {}
    void run(int inferences) { infer(*runtime, id, inferences); }
    void end() { runtime.reset(); }
};

int status_of(pid_t child) {
    int status;
    waitpid(child, &status, 0);
    return status;
}

void block(int signal, sigset_t* signals) {
    sigemptyset(signals);
    sigaddset(signals, signal);
    pthread_sigmask(SIG_BLOCK, signals, nullptr);
}

// Closes every descriptor but the first three, and then has a file on each number that was in use.
void write_files_after_closing(bool is_live) {
    Session first;
    first.run(5);
    usleep(100'000);
    if (!is_live) first.end();
    closefrom(3);

    // No other thread may take the freed numbers, even for a moment.
    int taken = 0;
    for (const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(300); std::chrono::steady_clock::now() < end;) {
        taken += fcntl(3, F_GETFD) >= 0;
    }
    std::puts(taken ? "descriptor 3 was taken" : "descriptor 3 stayed free");

    const int file = fileno(std::tmpfile()), last = std::min(getdtablesize() - 8, 1100);
    for (int fd = file + 1; fd < last; ++fd) dup2(file, fd);
    if (is_live) {
        first.run(5);
        usleep(1'500'000);
        first.end();
    } else {
        Session().run(5);
    }
    int open = 0;
    for (int fd = file; fd < last; ++fd) open += fcntl(fd, F_GETFD) >= 0;
    std::printf("an untouched file has %ld bytes, and lost %d descriptors\n", long(lseek(file, 0, SEEK_END)), last - file - open);
}

void fork_a_runtime(bool uses_parents) {
    Session session;
    session.run(5);
    usleep(100'000);
    const pid_t child = fork();
    if (!child) {
        alarm(30);
        Session().run(10);
        if (uses_parents) session.run(3000);
        return;
    }
    std::printf("the child's status is %#x\n", status_of(child));
}

void run_20_and(const std::function<void()>& end) {
    Session session;
    session.run(20);
    end();
}

void run_3000(Session& session) {
    session.run(3000);
    std::puts("ran 3000");
}

// The test changes the host while this waits for a key.
void wait_and_run(int inferences) {
    Session session;
    for (int next : {inferences, 8000}) {
        std::puts("waiting");
        if (std::getchar() == 'q') _exit(0);
        session.run(next);
    }
}

void print_switches(const IRuntime::CreationOptions& options) {
    std::printf("profiling %d, timeline %d\n", options.m_ProfilingOptions.m_EnableProfiling, options.m_ProfilingOptions.m_TimelineEnabled);
}

long count_descriptors() {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

const std::map<std::string, std::function<void()>> kCases = {
    {"close-between", [] { write_files_after_closing(false); }},
    {"close-live", [] { write_files_after_closing(true); }},
    {"closed-stdio", [] {
        for (int fd : {0, 1, 2}) close(fd);
        Session session;
        int printed = 0;
        for (int i = 0; i < 10; ++i) {
            session.run(1);
            usleep(20'000);
            for (int fd : {0, 1, 2}) printed += dprintf(fd, "inference %d is done\n", i) > 0;
        }
        if (printed) std::exit(1);
    }},
    {"leftovers", [] {
        const long before = count_descriptors();
        Session session;
        session.run(5);
        sigset_t blocked;
        pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
        std::printf("the next descriptor is %d, signals are %s\n", dup(0), sigisemptyset(&blocked) ? "open" : "blocked");
        std::printf("the loader says %s\n", dlerror() ? "something" : "nothing");
        if (const pid_t child = fork()) status_of(child);
        else std::printf("a child has %ld more descriptors\n", count_descriptors() - before), _exit(0);
        session.end();
        std::printf("%ld more are left\n", count_descriptors() - before);
    }},

    {"fork", [] {
        Session session;
        usleep(100'000);
        const pid_t worker = fork();
        if (!worker) return session.run(5000);
        if (status_of(worker)) std::exit(1);
        run_3000(session);
    }},
    {"fork-own", [] { fork_a_runtime(false); }},
    {"fork-both", [] { fork_a_runtime(true); }},
    {"fork-replace", [] {
        // The child's runtime is likely to get the address of the one that it has destroyed.
        Session session;
        session.run(5);
        const pid_t child = fork();
        if (child) return void(std::printf("the child's status is %#x\n", status_of(child)));
        for (int i = 0; i < 3; ++i) {
            session.end();
            session = Session();
            session.run(10);
        }
    }},
    {"fork-many", [] {
        Session session;
        int hung = 0;
        for (int i = std::atoi(std::getenv("CHILDREN") ?: "30000"); i > 0 && !hung; --i) {
            session.run(3);
            const pid_t child = fork();
            if (!child) alarm(30), session.run(1), _exit(0);
            hung += status_of(child) != 0;
        }
        std::printf("%d children hung\n", hung);
    }},

    {"sigwait", [] {
        Session session;
        session.run(5);
        sigset_t signals;
        block(SIGTERM, &signals);
        kill(getpid(), SIGTERM);
        usleep(100'000);
        int signal;
        sigwait(&signals, &signal);
        std::puts("clean shutdown");
    }},
    {"signals", [] {
        Session session;
        signal(SIGALRM, [](int) {});
        const itimerval often = {{0, 200}, {0, 200}};
        setitimer(ITIMER_REAL, &often, nullptr);
        run_3000(session);
    }},
    {"cancel", [] {
        // An inference has no cancellation point, so a cancelled thread finishes it.
        Session session;
        std::thread([&] {
            pthread_cancel(pthread_self());
            session.run(20);
            pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr);
            std::puts("finished");
        }).join();
    }},
    {"threads", [] {
        Session session;
        std::vector<NetworkId> networks(40);
        for (auto& id : networks) id = load(*session.runtime);
        std::vector<std::thread> threads;
        for (NetworkId id : networks) threads.emplace_back([&, id] { infer(*session.runtime, id, 100); });
        for (auto& thread : threads) thread.join();
        session.run(1);
    }},

    {"reuse-options", [] {
        const auto options = make_options();
        for (int i = 0; i < 3; ++i) {
            const auto start = std::chrono::steady_clock::now();
            Session(options).run(5);
            print_switches(options);
            std::puts(std::chrono::steady_clock::now() - start < std::chrono::milliseconds(2900) ? "prompt" : "held up");
            std::getchar();
        }
    }},
    {"refused-options", [] {
        auto options = make_options();
#if ARMNN_MAJOR_VERSION >= 27
        options.m_CustomAllocatorMap = {{"CpuRef", nullptr}};
#else
        options.m_ProfilingOptions.m_TimelineEnabled = true;
#endif
        try {
            IRuntime::Create(options);
        } catch (const Exception& error) {
            std::puts(error.what());
        }
        print_switches(options);
        Session().run(5);
    }},
    {"names", [] {
        Session session(make_options(), "réseau" + std::string(5000, 'x'));
        run_3000(session);
    }},

    {"exit", [] {
        Session session;
        run_3000(session);
        std::exit(0);
    }},
    {"quick-exit", [] { run_20_and([] { _exit(0); }); }},
    {"exec", [] { run_20_and([] { execlp("echo", "echo", "replaced", nullptr); }); }},
    {"killed", [] { run_20_and([] { raise(SIGKILL); }); }},
    {"wait", [] { wait_and_run(2000); }},
    {"wait-long", [] { wait_and_run(20'000); }},
};

}  // namespace

#ifdef PLUGIN
extern "C" int plugin_version() {
    Session().run(5);
    return PLUGIN;
}
#else
int main(int, char** argv) {
    setvbuf(stdout, nullptr, _IOLBF, 0);
    kCases.at(argv[1])();
}
#endif

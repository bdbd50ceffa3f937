// Samples its own registers and stack, as perf would, and writes them to the standard output. An emulator has no perf.
// Each sample is four 64-bit registers (x29, x30, sp and pc), a 64-bit length, and that many bytes of stack.
#define _GNU_SOURCE
#include <signal.h>
#include <stdint.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

#define NOINLINE __attribute__((noipa))

static volatile uint64_t sink;
static volatile sig_atomic_t samples;
static uint64_t stack_top;

static void sample(int signal, siginfo_t* info, void* context) {
    const mcontext_t* state = &((ucontext_t*)context)->uc_mcontext;
    const uint64_t header[] = {state->regs[29], state->regs[30], state->sp, state->pc, stack_top - state->sp};
    write(1, header, sizeof header);
    write(1, (void*)state->sp, header[4]);
    ++samples;
}

// A leaf keeps its return address in the link register.
NOINLINE void leaf(void) {
    for (int i = 0; i < 300; ++i) sink = sink * 3 + 1;
}

NOINLINE void large_frame(void) {
    volatile char buffer[5000];
    for (int i = 0; i < 300; ++i) buffer[i] = sink++;
    leaf();
    sink += buffer[7];
}

NOINLINE void growing_frame(int size) {
    volatile char buffer[size];
    buffer[0] = sink;
    large_frame();
    sink += buffer[0];
}

NOINLINE void outer(void) {
    const struct itimerval often = {{0, 1000}, {0, 1000}}, never = {};
    setitimer(ITIMER_PROF, &often, 0);
    while (samples < 100) growing_frame(100 + samples);
    setitimer(ITIMER_PROF, &never, 0);
}

int main(int argc, char** argv) {
    stack_top = (uint64_t)argv;
    sigaction(SIGPROF, &(struct sigaction){.sa_sigaction = sample, .sa_flags = SA_SIGINFO | SA_RESTART}, 0);
    outer();
    return 0;
}

// hungry MILLISECONDS MIB CHILDREN [wait]
//
// Each process touches that much memory and uses that much CPU time. The first then prints, as JSON, what the kernel
// says that they all used. With a fourth argument, it prints "ready" and reads a line before it starts.
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

__attribute__((noinline)) static void touch(size_t bytes) {
    volatile char* memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void*)memory, bytes, MADV_NOHUGEPAGE);
    for (size_t at = 0; at < bytes; at += 4096) memory[at] = 1;
}

__attribute__((noinline)) static void spin(long milliseconds) {
    clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000);
    while (clock() < end)
        for (volatile int turn = 0; turn < 100000; turn++) {}
}

static long long nanoseconds(struct timeval time) { return time.tv_sec * 1000000000LL + time.tv_usec * 1000LL; }

int main(int argc, char** argv) {
    if (argc > 4) {
        puts("ready");
        fflush(stdout);
        getchar();
    }
    int is_child = 0;
    for (int left = atoi(argv[3]); left > 0 && !is_child; left--) is_child = fork() == 0;
    touch((size_t)atoi(argv[2]) << 20);
    spin(atol(argv[1]));
    if (is_child) return 0;
    while (wait(NULL) > 0) {}

    struct rusage own, children;
    getrusage(RUSAGE_SELF, &own);
    getrusage(RUSAGE_CHILDREN, &children);
    printf("{\"cpu_ns\": %lld, \"page_faults\": %ld}\n",
           nanoseconds(own.ru_utime) + nanoseconds(own.ru_stime) + nanoseconds(children.ru_utime) + nanoseconds(children.ru_stime),
           own.ru_minflt + own.ru_majflt + children.ru_minflt + children.ru_majflt);
    return 0;
}

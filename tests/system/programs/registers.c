/*
 * registers SEED WATCHPOINTS: checks that no other thread or VM changes this program's vector and
 * debug registers. It keeps two threads busy for each CPU until a line comes on standard input,
 * goes on for FINAL_ROUNDS more, and prints its totals.
 *
 * A program cannot read the debug registers, so each thread has the kernel watch up to four
 * variables through them. Every write must then be counted as one hit.
 */
#include <err.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_THREADS     16
#define MAX_SEEDS       8
#define MAX_WATCHPOINTS 4
#define FINAL_ROUNDS    100
#define SPINS           100000

#define REGISTERS_0_TO_15  "0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15"
#define REGISTERS_16_TO_31 "16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31"

struct vectors {
    uint64_t words[32][8];
};

static unsigned long seed, watchpoints;
static pthread_barrier_t all_started;
static atomic_bool finishing;
static atomic_ulong rounds, corrupt_rounds, writes, hits;

/* VMs with different seeds watch different addresses. */
static volatile uint64_t watched[MAX_SEEDS][MAX_THREADS][MAX_WATCHPOINTS];

/* The spin lets other threads and VMs have the CPU, and CPUID is an exit for certain. */
#define HOLD(kind, numbers, before, after)                                                         \
    asm volatile(".irp n, " numbers "\n vmovups 64 * \\n(%0), %%" kind "\\n\n.endr\n"              \
                 "mov %2, %%eax\n1: dec %%eax; jnz 1b; cpuid\n"                                    \
                 ".irp n, " numbers "\n vmovups %%" kind "\\n, 64 * \\n(%1)\n.endr\n"              \
                 "vzeroupper" ::"r"(before),                                                       \
                 "r"(after), "i"(SPINS)                                                            \
                 : "rax", "rbx", "rcx", "rdx", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5",     \
                   "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14",    \
                   "xmm15", "memory", "cc")

static bool vectors_survive(uint64_t stamp)
{
    bool wide = __builtin_cpu_supports("avx512f");
    size_t count = wide ? 32 : 16, words = wide ? 8 : 4;
    struct vectors before = {0}, after = {0};

    for (size_t i = 0; i < count * words; i++)
        before.words[i / words][i % words] = (stamp + i) * 0x9e3779b97f4a7c15;
    if (wide)
        HOLD("zmm", REGISTERS_0_TO_15 ", " REGISTERS_16_TO_31, &before, &after);
    else
        HOLD("ymm", REGISTERS_0_TO_15, &before, &after);
    return memcmp(&before, &after, sizeof(before)) == 0;
}

static int watch(volatile uint64_t *variable)
{
    struct perf_event_attr event = {
        .type = PERF_TYPE_BREAKPOINT,
        .size = sizeof(event),
        .bp_type = HW_BREAKPOINT_W,
        .bp_addr = (uintptr_t)variable,
        .bp_len = HW_BREAKPOINT_LEN_8,
        .exclude_kernel = true,
    };
    int counter = syscall(SYS_perf_event_open, &event, 0, -1, -1, 0);

    if (counter < 0)
        err(EXIT_FAILURE, "perf_event_open");
    return counter;
}

static uint64_t read_counter(int counter)
{
    uint64_t count;

    if (read(counter, &count, sizeof(count)) != sizeof(count))
        err(EXIT_FAILURE, "cannot read a watchpoint's count");
    return count;
}

static void *work(void *argument)
{
    uintptr_t thread = (uintptr_t)argument;
    volatile uint64_t *mine = watched[seed % MAX_SEEDS][thread];
    int counters[MAX_WATCHPOINTS] = {0};

    for (unsigned i = 0; i < watchpoints; i++)
        counters[i] = watch(&mine[i]);
    pthread_barrier_wait(&all_started);
    for (unsigned left = FINAL_ROUNDS; left > 0; left -= finishing) {
        uint64_t round = rounds++;

        corrupt_rounds += !vectors_survive(seed << 48 | round << 8);
        for (unsigned i = 0; i < watchpoints; i++)
            mine[i] = round;
        writes += watchpoints;
    }
    for (unsigned i = 0; i < watchpoints; i++)
        hits += read_counter(counters[i]);
    return NULL;
}

int main(int argc, char **argv)
{
    long count = 2 * sysconf(_SC_NPROCESSORS_ONLN);
    pthread_t threads[MAX_THREADS];

    if (argc != 3 || sscanf(argv[1], "%lu", &seed) != 1 ||
        sscanf(argv[2], "%lu", &watchpoints) != 1 || watchpoints > MAX_WATCHPOINTS)
        errx(EXIT_FAILURE, "usage: registers SEED WATCHPOINTS");
    if (count < 1 || count > MAX_THREADS || !__builtin_cpu_supports("avx"))
        errx(EXIT_FAILURE, "this needs AVX, and at most %d CPUs", MAX_THREADS / 2);
    pthread_barrier_init(&all_started, NULL, count + 1);
    for (long i = 0; i < count; i++) {
        if (pthread_create(&threads[i], NULL, work, (void *)i) != 0)
            errx(EXIT_FAILURE, "cannot start a thread");
    }
    pthread_barrier_wait(&all_started);
    printf("checking with %ld threads\n", count);
    fflush(stdout);

    getchar();
    finishing = true;
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    printf("%lu rounds, %lu corrupt, %lu writes, %lu hits\n", rounds, corrupt_rounds, writes, hits);
    return EXIT_SUCCESS;
}

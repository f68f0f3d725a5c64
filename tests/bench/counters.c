/* Does known work between markers, for the tests of the emulator's counters. */
#include "tests/bench/marker.h"
#include "tests/guests/runtime/guest.h"

#define LOOP_ROUNDS  100000
#define SLEEP_CYCLES 10000000
#define VECTOR_TIMER 0x40

/* Each names the work that follows its marker; tests/system/test_bench.py has the same. */
enum tag {
    TAG_LOOP,
    TAG_REPEAT,
    TAG_SLEEP,
    TAG_LOCKSTEP,
    TAG_END,
    TAG_RING3,
};

static char buffer[64 * KIB];
static volatile uint64_t loop_rounds;
static volatile bool spinning;

static void on_timer(struct trap_frame *)
{
    apic_eoi();
}

/* Two instructions a round. */
static void loop(void)
{
    uint64_t rounds = loop_rounds;

    asm volatile("1: dec %0; jnz 1b" : "+r"(rounds)::"cc");
}

/* The emulator has a shortcut for STOSB, and none for STOSQ. */
static void fill_twice(void)
{
    void *to = buffer;
    size_t count = sizeof(buffer);

    asm volatile("rep stosb" : "+D"(to), "+c"(count) : "a"(0) : "memory");
    to = buffer;
    count = sizeof(buffer) / sizeof(uint64_t);
    asm volatile("rep stosq" : "+D"(to), "+c"(count) : "a"(0) : "memory");
}

static void sleep(void)
{
    wrmsr(MSR_TSC_DEADLINE, rdtsc() + SLEEP_CYCLES);
    wait_for_interrupt();
}

static void spin(void)
{
    spinning = true;
    while (spinning)
        pause();
}

/* Not inlined, so that two runs of the same work differ by nothing else. */
__attribute__((noinline)) static void between_markers(enum tag tag, void (*work)(void))
{
    marker(tag);
    work();
    marker(TAG_END);
}

int guest_main(void)
{
    trap_set_handler(VECTOR_TIMER, on_timer);
    apic_write(APIC_LVT_TIMER, APIC_TSC_DEADLINE | VECTOR_TIMER);
    smp_start_all();

    for (loop_rounds = LOOP_ROUNDS; loop_rounds <= LOOP_ROUNDS + 1; loop_rounds++)
        between_markers(TAG_LOOP, loop);
    between_markers(TAG_REPEAT, fill_twice);
    between_markers(TAG_SLEEP, sleep);

    if (smp_count > 1) {
        smp_fork(1, spin);
        EXPECT_SOON(spinning);
        between_markers(TAG_LOCKSTEP, fill_twice);
        spinning = false;
    }

    trap_enter_user();
    marker(TAG_RING3);
    trap_leave_user();
    printf("counters done\n");
    return check_status();
}

/* Mistakes that must end in a panic. boots.py looks for these functions' names in its backtrace. */
#include "arch/x86/image.h"
#include "arch/x86/smp.h"
#include "hv/host.h"
#include "hv/lib/log.h"
#include "tests/machine/check.h"

static volatile unsigned depth_limit = UINT32_MAX;

static NOINLINE unsigned recurse(unsigned depth)
{
    volatile unsigned frame[2 * KIB];

    frame[0] = depth;
    return depth < depth_limit ? recurse(depth + 1) + frame[0] : 0;
}

/* The others hold the log's lock nearly all the time, and keep their interrupts off. */
static void overflow_or_chatter(void)
{
    static _Atomic unsigned lines;

    while (host_cpu_index() != 1 || lines < 3) {
        if (host_cpu_index() != 1) {
            log_message("chatter");
            lines++;
        }
    }
    log_message("depth %u", recurse(0));
}

static void stack_overflow(void)
{
    smp_run_all(overflow_or_chatter);
}

static void write_to_code(void)
{
    *(volatile char *)image_start = 0;
}

static void run_data(void)
{
    static uint8_t ret[] = {0xc3};

    ((void (*)(void))ret)();
}

/* No address below the stack pointer is mapped, as if a guest's were still loaded. */
static void machine_check(void)
{
    __asm__ volatile("xor %esp, %esp; int $18");
}

static void fault_within_panic(void)
{
    static const char *volatile unmapped = (const char *)8;

    panic("first %s", unmapped);
}

const struct test fatal_tests[] = {
    TEST(stack_overflow), TEST(write_to_code),      TEST(run_data),
    TEST(machine_check),  TEST(fault_within_panic), {0},
};

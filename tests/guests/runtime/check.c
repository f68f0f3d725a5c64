#include "tests/guests/runtime/guest.h"

static const char *current = "guest";
static _Atomic unsigned failures;
static bool has_tests;

void check_run(const char *name, void (*test)(void), bool possible, const char *requirement)
{
    unsigned earlier_failures = failures;

    has_tests = true;
    if (boot_option_has("without", name)) {
        printf("ABSENT %s: left out by the command line\n", name);
        return;
    }
    if (!possible) {
        printf("ABSENT %s: needs %s\n", name, requirement);
        return;
    }
    current = name;
    test();
    current = "guest";
    if (failures == earlier_failures)
        printf("PASS %s\n", name);
}

bool check_true(bool holds, const char *text, int line)
{
    if (holds)
        return true;
    failures++;
    printf("FAIL %s: CPU %u, line %d: expected %s\n", current, smp_index(), line, text);
    return false;
}

bool check_range(uint64_t actual, uint64_t expected, uint64_t tolerance, const char *text, int line)
{
    if ((actual > expected ? actual - expected : expected - actual) <= tolerance)
        return true;
    failures++;
    printf("FAIL %s: CPU %u, line %d: %s is %#lx, not %s%#lx\n", current, smp_index(), line, text,
           actual, tolerance ? "near " : "", expected);
    return false;
}

int check_status(void)
{
    return failures != 0;
}

void check_abort(const char *why)
{
    failures++;
    printf("FAIL %s: %s\n", current, why);
    guest_exit(1);
}

void guest_exit(int status)
{
    if (has_tests || failures)
        printf("END with %u failures\n", failures);
    console_flush();
    while (boot_option_has("then", "idle"))
        wait_for_interrupt();
    outl(EXIT_PORT, status);
    halt_forever();
}

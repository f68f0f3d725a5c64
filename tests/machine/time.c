/* Clocks and alarms. */
#include "arch/x86/smp.h"
#include "arch/x86/tsc.h"
#include "arch/x86/wall_clock.h"
#include "hv/host.h"
#include "hv/sched/timer.h"
#include "tests/machine/check.h"

#define DELAY (5 * NS_PER_MS)

#define BCD_24_HOUR    0x02
#define BINARY_12_HOUR 0x04
#define DEAD_PORT      0x2e0

static volatile struct {
    unsigned count;
    uint64_t time;
} rings[MAX_CPUS];

void timer_interrupt(void)
{
    rings[host_cpu_index()].count++;
    rings[host_cpu_index()].time = host_now();
}

static uint64_t wait_for_alarm(uint64_t deadline)
{
    unsigned before = rings[host_cpu_index()].count;

    host_set_alarm(deadline);
    while (rings[host_cpu_index()].count == before)
        host_idle();
    return rings[host_cpu_index()].time;
}

static bool stays_silent(void)
{
    unsigned before = rings[0].count;

    tsc_delay(3 * DELAY);
    take_interrupts();
    return rings[0].count == before;
}

static void ring_here(void)
{
    CHECK(wait_for_alarm(tsc_after(DELAY)) > 0);
    CHECK_EQUAL(rings[host_cpu_index()].count, 1);
}

static void alarm_rings_once_on_each_cpu(void)
{
    smp_call_all(ring_here);
    CHECK(stays_silent());
}

/* The best of several shows the timer's rate, whatever else the emulator's host is doing. */
static void alarm_rings_at_its_deadline(void)
{
    uint64_t ticks = host_ticks_per_second() / 100, best = NEVER;

    for (unsigned i = 0; i < 100 && best > ticks + ticks / 2; i++) {
        uint64_t start = host_now(), took = wait_for_alarm(start + ticks) - start;

        best = MIN(best, took);
    }
    CHECK(best >= ticks - ticks / 100 && best <= ticks + ticks / 2);
}

static void alarm_in_the_past_rings(void)
{
    unsigned before = rings[0].count;

    wait_for_alarm(0);
    wait_for_alarm(host_now() - 1);
    CHECK_EQUAL(rings[0].count, before + 2);
}

static void alarm_can_be_cancelled_or_put_off(void)
{
    const uint64_t later[] = {NEVER, NEVER - 1, tsc_after(3600 * NS_PER_SECOND)};

    for (unsigned i = 0; i < ARRAY_SIZE(later); i++) {
        uint64_t deadline;

        /* Unless it is replaced well in time, the first alarm may ring. */
        do {
            take_interrupts();
            deadline = tsc_after(2 * DELAY);
            host_set_alarm(deadline);
            host_set_alarm(later[i]);
        } while (tsc_after(DELAY) > deadline);
        CHECK(stays_silent());
    }
    host_set_alarm(NEVER);
}

static void pit_stands_in_for_a_dead_pm_timer(void)
{
    uint64_t rate = host_ticks_per_second(), measured = tsc_measure(DEAD_PORT);

    CHECK(measured > rate - rate / 100 && measured < rate + rate / 100);
}

static void claimed_rate_counts_only_if_measurement_bears_it_out(void)
{
    CHECK_EQUAL(tsc_choose_rate(2400000000, 2400100000), 2400000000);
    CHECK_EQUAL(tsc_choose_rate(1500000000, 50000000), 50000000);
    CHECK_EQUAL(tsc_choose_rate(0, 50000000), 50000000);
    CHECK_EQUAL(tsc_choose_rate(2400000000, 0), 2400000000);
}

static void cmos_time_is_read_in_each_format(void)
{
    static const struct {
        struct cmos_time time;
        uint64_t seconds;
    } cases[] = {
        {{0x59, 0x59, 0x23, 0x29, 0x02, 0x24, 0, BCD_24_HOUR}, 1709251199},
        {{0, 0, 0, 0x01, 0x03, 0x00, 0x21, BCD_24_HOUR}, 4107542400},
        {{0, 0, 12, 1, 1, 0, 20, BINARY_12_HOUR}, 946684800},
        {{0, 0, 0x80 | 12, 1, 1, 0, 20, BINARY_12_HOUR}, 946684800 + 12 * 3600},
        {{0, 0, 0, 0x29, 0x02, 0x23, 0, BCD_24_HOUR}, 0},
        {{0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff}, 0},
        {{0}, 0},
    };

    for (unsigned i = 0; i < ARRAY_SIZE(cases); i++)
        CHECK_EQUAL(wall_clock_decode(cases[i].time), cases[i].seconds);
}

static void wall_time_advances_with_the_tsc(void)
{
    uint64_t before = host_wall_time();

    tsc_delay(DELAY);
    CHECK(host_wall_time() - before >= DELAY - NS_PER_US);
}

const struct test time_tests[] = {
    TEST(alarm_rings_once_on_each_cpu),
    TEST(alarm_rings_at_its_deadline),
    TEST(alarm_in_the_past_rings),
    TEST(alarm_can_be_cancelled_or_put_off),
    TEST(pit_stands_in_for_a_dead_pm_timer),
    TEST(claimed_rate_counts_only_if_measurement_bears_it_out),
    TEST(cmos_time_is_read_in_each_format),
    TEST(wall_time_advances_with_the_tsc),
    {0},
};

/*
 * The local APIC's timer, in xAPIC mode or with `apic=x2apic`. An interrupt may be late, because
 * the vCPU may have to wait for a CPU, but never early.
 */
#include "tests/guests/runtime/guest.h"

#define VECTOR_TIMER    0x60
#define TRANSOM_BUS_KHZ 100000
#define PERIOD_MS       2

static volatile unsigned count;
static volatile uint64_t last_tsc;
static uint64_t bus_khz;

static void on_timer(struct trap_frame *)
{
    last_tsc = rdtsc();
    count++;
    apic_eoi();
}

static void stop_and_set_mode(uint32_t mode, uint32_t divide)
{
    apic_write(APIC_LVT_TIMER, APIC_MASKED);
    apic_write(APIC_TIMER_INITIAL, 0);
    take_interrupts();
    count = 0;
    apic_write(APIC_TIMER_DIVIDE, divide);
    apic_write(APIC_LVT_TIMER, mode | VECTOR_TIMER);
}

static uint32_t elapsed_ticks(void)
{
    return ~apic_read(APIC_TIMER_CURRENT);
}

static uint64_t measure_khz(uint32_t divide)
{
    const uint64_t scale = 1000000;

    stop_and_set_mode(APIC_MASKED, divide);
    apic_write(APIC_TIMER_INITIAL, UINT32_MAX);
    return clock_tsc_khz() * scale / clock_measure(elapsed_ticks, UINT32_MAX, 1000000, scale);
}

/* Allows for the error in the measured rates. */
static uint64_t earliest_end(unsigned periods)
{
    uint64_t ticks = clock_tsc_khz() * periods * PERIOD_MS;

    return rdtsc() + ticks - ticks / 50;
}

static void expect_no_more_than(unsigned expected)
{
    clock_delay_ms(3 * PERIOD_MS);
    take_interrupts();
    EXPECT_EQ(count, expected);
}

static void bus_runs_at_100_mhz(void)
{
    EXPECT_NEAR(bus_khz, TRANSOM_BUS_KHZ, TRANSOM_BUS_KHZ / 100);
}

static void divider_slows_the_count(void)
{
    EXPECT_NEAR(measure_khz(APIC_DIVIDE_BY_16) * 16, bus_khz, bus_khz / 50);
}

static void one_shot_fires_once_and_stays_at_zero(void)
{
    stop_and_set_mode(0, APIC_DIVIDE_BY_1);

    uint64_t earliest = earliest_end(1);
    apic_write(APIC_TIMER_INITIAL, PERIOD_MS * bus_khz);
    wait_for_interrupt();
    EXPECT(last_tsc >= earliest);
    expect_no_more_than(1);
    EXPECT_EQ(apic_read(APIC_TIMER_CURRENT), 0);
    EXPECT_EQ(apic_read(APIC_TIMER_INITIAL), PERIOD_MS * bus_khz);
}

static void timer_interrupts_a_loop_that_never_exits(void)
{
    uint64_t deadline = clock_after_ms(CLOCK_PATIENCE_MS);

    stop_and_set_mode(0, APIC_DIVIDE_BY_1);
    apic_write(APIC_TIMER_INITIAL, PERIOD_MS * bus_khz);
    sti();
    while (!count && rdtsc() < deadline)
        continue;
    cli();
    EXPECT_EQ(count, 1);
}

static void periodic_fires_until_it_is_stopped(void)
{
    const unsigned periods = 10;

    stop_and_set_mode(APIC_PERIODIC, APIC_DIVIDE_BY_1);

    uint64_t earliest = earliest_end(periods);
    apic_write(APIC_TIMER_INITIAL, PERIOD_MS * bus_khz);
    while (count < periods)
        wait_for_interrupt();
    EXPECT(last_tsc >= earliest);
    apic_write(APIC_TIMER_INITIAL, 0);
    take_interrupts();
    expect_no_more_than(count);
}

static void masked_timer_counts_but_does_not_fire(void)
{
    stop_and_set_mode(APIC_MASKED, APIC_DIVIDE_BY_1);
    apic_write(APIC_TIMER_INITIAL, PERIOD_MS * bus_khz);
    EXPECT_SOON(apic_read(APIC_TIMER_CURRENT) == 0);
    expect_no_more_than(0);
}

static void deadline_fires_once_and_clears_itself(void)
{
    stop_and_set_mode(APIC_TSC_DEADLINE, APIC_DIVIDE_BY_1);

    uint64_t deadline = clock_after_ms(PERIOD_MS);
    wrmsr(MSR_TSC_DEADLINE, deadline);
    wait_for_interrupt();
    EXPECT(last_tsc >= deadline);
    EXPECT_EQ(rdmsr(MSR_TSC_DEADLINE), 0);
    expect_no_more_than(1);
}

static void deadline_in_the_past_fires(void)
{
    stop_and_set_mode(APIC_TSC_DEADLINE, APIC_DIVIDE_BY_1);
    wrmsr(MSR_TSC_DEADLINE, 1);
    EXPECT_SOON(apic_test(APIC_IRR, VECTOR_TIMER));
    expect_no_more_than(1);
}

static void distant_deadline_waits_and_can_be_disarmed(void)
{
    stop_and_set_mode(APIC_TSC_DEADLINE, APIC_DIVIDE_BY_1);
    wrmsr(MSR_TSC_DEADLINE, INT64_MAX);
    expect_no_more_than(0);
    EXPECT_EQ(rdmsr(MSR_TSC_DEADLINE), INT64_MAX);
    wrmsr(MSR_TSC_DEADLINE, 0);
    EXPECT_EQ(rdmsr(MSR_TSC_DEADLINE), 0);
    expect_no_more_than(0);
}

static void each_mode_ignores_the_others_register(void)
{
    stop_and_set_mode(APIC_TSC_DEADLINE, APIC_DIVIDE_BY_1);
    apic_write(APIC_TIMER_INITIAL, 1);
    EXPECT_EQ(apic_read(APIC_TIMER_CURRENT), 0);
    expect_no_more_than(0);

    stop_and_set_mode(0, APIC_DIVIDE_BY_1);
    wrmsr(MSR_TSC_DEADLINE, 1);
    EXPECT_EQ(rdmsr(MSR_TSC_DEADLINE), 0);
    expect_no_more_than(0);
}

int guest_main(void)
{
    bool has_deadline = cpu_has(FEATURE_TSC_DEADLINE);

    if (boot_option_has("apic", "x2apic"))
        apic_enable_x2apic();
    trap_set_handler(VECTOR_TIMER, on_timer);
    bus_khz = measure_khz(APIC_DIVIDE_BY_1);
    RUN_IF(cpu_is_transom(), bus_runs_at_100_mhz);
    RUN(divider_slows_the_count);
    RUN(one_shot_fires_once_and_stays_at_zero);
    RUN(timer_interrupts_a_loop_that_never_exits);
    RUN(periodic_fires_until_it_is_stopped);
    RUN(masked_timer_counts_but_does_not_fire);
    RUN_IF(has_deadline, deadline_fires_once_and_clears_itself);
    RUN_IF(has_deadline, deadline_in_the_past_fires);
    RUN_IF(has_deadline, distant_deadline_waits_and_can_be_disarmed);
    RUN_IF(has_deadline, each_mode_ignores_the_others_register);
    return check_status();
}

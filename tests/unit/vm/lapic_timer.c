#include "tests/unit/vm/rig.h"

#define BUS_TICK    10ULL /* in host ticks */
#define DIVIDE_BY_1 0xb
#define LATENESS    1 /* the most that rounding adds to a count, in host ticks */

static struct vcpu *boot(enum apic_timer_mode mode)
{
    struct vcpu *vcpu = rig_boot_smp(1)->vcpus[0];

    apic_write(vcpu, APIC_TIMER_DIVIDE, DIVIDE_BY_1);
    apic_write(vcpu, APIC_LVT_TIMER, TIMER_MODE(mode) | 0xec);
    return vcpu;
}

static void expect_interrupt_after(struct vcpu *vcpu, uint64_t ticks)
{
    rig_advance(ticks - 1);
    assert_events("");
    rig_advance(1 + LATENESS);
    assert_events("0:ec");
    apic_write(vcpu, APIC_EOI, 0);
}

static void expect_silence(void)
{
    rig_advance(NS_PER_SECOND);
    assert_events("");
}

static void one_shot_counts_down_and_fires_once(void **)
{
    struct vcpu *vcpu = boot(APIC_TIMER_ONE_SHOT);

    apic_write(vcpu, APIC_TIMER_INITIAL, 1000);
    assert_int_equal(apic_read(vcpu, APIC_TIMER_CURRENT), 1000);
    rig_advance(400 * BUS_TICK + BUS_TICK / 2);
    assert_int_equal(apic_read(vcpu, APIC_TIMER_CURRENT), 600);
    guest_halt(vcpu);
    expect_interrupt_after(vcpu, 600 * BUS_TICK - BUS_TICK / 2);
    assert_int_equal(apic_read(vcpu, APIC_TIMER_CURRENT), 0);
    expect_silence();
}

static void each_divisor_stretches_the_longest_count(void **)
{
    static const uint32_t settings[] = {0xb, 0, 1, 2, 3, 8, 9, 0xa};
    struct vcpu *vcpu = boot(APIC_TIMER_ONE_SHOT);

    for (unsigned shift = 0; shift < ARRAY_SIZE(settings); shift++) {
        apic_write(vcpu, APIC_TIMER_DIVIDE, settings[shift]);
        apic_write(vcpu, APIC_TIMER_INITIAL, UINT32_MAX);
        expect_interrupt_after(vcpu, UINT32_MAX * BUS_TICK << shift);
    }
}

static void new_divisor_applies_to_what_is_left(void **)
{
    struct vcpu *vcpu = boot(APIC_TIMER_ONE_SHOT);

    apic_write(vcpu, APIC_TIMER_INITIAL, 1000);
    rig_advance(400 * BUS_TICK + BUS_TICK / 2);
    apic_write(vcpu, APIC_TIMER_DIVIDE, 0);
    expect_interrupt_after(vcpu, 600 * BUS_TICK * 2);
}

static void periodic_timer_repeats_until_its_count_is_zeroed(void **)
{
    struct vcpu *vcpu = boot(APIC_TIMER_PERIODIC);

    apic_write(vcpu, APIC_TIMER_INITIAL, NS_PER_MS / BUS_TICK);
    for (unsigned i = 0; i < 100; i++)
        expect_interrupt_after(vcpu, NS_PER_MS);
    apic_write(vcpu, APIC_TIMER_INITIAL, 0);
    expect_silence();
}

static void late_periods_make_one_interrupt_and_keep_the_phase(void **)
{
    struct vcpu *vcpu = boot(APIC_TIMER_PERIODIC);

    apic_write(vcpu, APIC_TIMER_INITIAL, NS_PER_MS / BUS_TICK);
    fake_host.now += 5 * NS_PER_MS + NS_PER_MS / 4;
    rig_advance(0);
    apic_write(vcpu, APIC_EOI, 0);
    assert_events("0:ec");
    assert_in_range(apic_read(vcpu, APIC_TIMER_CURRENT), 75000, 75001);
}

static void shortest_period_cannot_swamp_the_host(void **)
{
    struct vcpu *vcpu = boot(APIC_TIMER_PERIODIC);

    apic_write(vcpu, APIC_TIMER_INITIAL, 1);
    rig_advance(BUS_TICK + LATENESS);
    assert_events("0:ec");
    assert_int_equal(fake_host.cpus[vcpu->task.cpu].alarm, fake_host.now + 100 * NS_PER_US);
}

static void masked_timer_counts_without_an_alarm_and_owes_nothing(void **)
{
    struct vcpu *vcpu = boot(APIC_TIMER_PERIODIC);

    apic_write(vcpu, APIC_TIMER_INITIAL, NS_PER_MS / BUS_TICK);
    apic_write(vcpu, APIC_LVT_TIMER, TIMER_MODE(APIC_TIMER_PERIODIC) | APIC_MASKED | 0xec);
    assert_int_equal(fake_host.cpus[vcpu->task.cpu].alarm, NEVER);
    rig_advance(2 * NS_PER_MS + NS_PER_MS / 2);
    apic_write(vcpu, APIC_LVT_TIMER, TIMER_MODE(APIC_TIMER_ONE_SHOT) | 0xec);
    expect_interrupt_after(vcpu, NS_PER_MS / 2 + 2 * LATENESS);
    expect_silence();
}

static void deadline_fires_on_its_tick_and_then_reads_zero(void **)
{
    struct vcpu *vcpu = boot(APIC_TIMER_TSC_DEADLINE);

    guest_wrmsr(vcpu, MSR_TSC_DEADLINE, 5000);
    rig_advance(4999);
    assert_int_equal(guest_rdmsr(vcpu, MSR_TSC_DEADLINE), 5000);
    guest_halt(vcpu);
    assert_events("");
    rig_advance(1);
    assert_events("0:ec");
    assert_int_equal(guest_rdmsr(vcpu, MSR_TSC_DEADLINE), 0);
}

static void past_deadline_fires_at_once_and_zero_or_the_largest_never(void **)
{
    struct vcpu *vcpu = boot(APIC_TIMER_TSC_DEADLINE);

    guest_wrmsr(vcpu, MSR_TSC_DEADLINE, 5000);
    guest_wrmsr(vcpu, MSR_TSC_DEADLINE, 0);
    expect_silence();
    guest_wrmsr(vcpu, MSR_TSC_DEADLINE, UINT64_MAX);
    expect_silence();
    guest_wrmsr(vcpu, MSR_TSC_DEADLINE, 1);
    assert_events("0:ec");
}

static void deadline_follows_a_change_of_the_tsc(void **)
{
    struct vcpu *vcpu = boot(APIC_TIMER_TSC_DEADLINE);

    guest_wrmsr(vcpu, MSR_TSC_DEADLINE, 5000);
    guest_wrmsr(vcpu, MSR_TSC, 4000);
    expect_interrupt_after(vcpu, 1000);
}

static void each_mode_ignores_the_others_register_and_a_change_disarms(void **)
{
    struct vcpu *vcpu = boot(APIC_TIMER_ONE_SHOT);

    guest_wrmsr(vcpu, MSR_TSC_DEADLINE, 5000);
    assert_int_equal(guest_rdmsr(vcpu, MSR_TSC_DEADLINE), 0);
    apic_write(vcpu, APIC_TIMER_INITIAL, 1000);
    apic_write(vcpu, APIC_LVT_TIMER, TIMER_MODE(APIC_TIMER_TSC_DEADLINE) | 0xec);
    apic_write(vcpu, APIC_TIMER_INITIAL, 1000);
    assert_int_equal(apic_read(vcpu, APIC_TIMER_CURRENT), 0);
    expect_silence();
    guest_wrmsr(vcpu, MSR_TSC_DEADLINE, guest_tsc(vcpu) + 5000);
    apic_write(vcpu, APIC_LVT_TIMER, 0xec);
    expect_silence();
}

static void pause_stops_the_tsc_and_the_timer(void **)
{
    struct vcpu *vcpu = boot(APIC_TIMER_ONE_SHOT);

    apic_write(vcpu, APIC_TIMER_INITIAL, 1000);
    rig_advance(4000);
    assert_string_equal(rig_order(vcpu->vm, ORDER_PAUSE), "");
    expect_silence();
    assert_string_equal(rig_order(vcpu->vm, ORDER_RESUME), "");
    assert_int_equal(guest_tsc(vcpu), 4000);
    expect_interrupt_after(vcpu, 6000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST_BOTH(one_shot_counts_down_and_fires_once),
        RIG_TEST(each_divisor_stretches_the_longest_count),
        RIG_TEST(new_divisor_applies_to_what_is_left),
        RIG_TEST_BOTH(periodic_timer_repeats_until_its_count_is_zeroed),
        RIG_TEST(late_periods_make_one_interrupt_and_keep_the_phase),
        RIG_TEST(shortest_period_cannot_swamp_the_host),
        RIG_TEST(masked_timer_counts_without_an_alarm_and_owes_nothing),
        RIG_TEST_BOTH(deadline_fires_on_its_tick_and_then_reads_zero),
        RIG_TEST_BOTH(past_deadline_fires_at_once_and_zero_or_the_largest_never),
        RIG_TEST(deadline_follows_a_change_of_the_tsc),
        RIG_TEST(each_mode_ignores_the_others_register_and_a_change_disarms),
        RIG_TEST(pause_stops_the_tsc_and_the_timer),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

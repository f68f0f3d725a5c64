#include "tests/unit/dev/rig.h"

#define HZ      1193182ULL
#define CONTROL 0x43
#define PORT_B  0x61
#define MASKED  0x10000

/* To the very start of a later tick. */
static void pass_ticks(uint64_t ticks)
{
    uint64_t tick = rig->now * HZ / NS_PER_SECOND + ticks;

    pass_time((tick * NS_PER_SECOND + HZ - 1) / HZ - rig->now);
}

static void write_count(unsigned counter, uint16_t count)
{
    outb(0x40 + counter, count);
    outb(0x40 + counter, count >> 8);
}

static void program(unsigned counter, unsigned mode, uint16_t count)
{
    outb(CONTROL, counter << 6 | 0x30 | mode << 1);
    write_count(counter, count);
}

static uint16_t read_count(unsigned counter)
{
    uint8_t low = inb(0x40 + counter);

    return inb(0x40 + counter) << 8 | low;
}

/* Counter 2 after each of the next ticks, as the data sheet's timing diagrams draw it. */
static void expect_waveform(const char *outputs, const uint16_t *counts)
{
    for (size_t i = 0; outputs[i]; i++) {
        pass_ticks(1);
        assert_int_equal(inb(PORT_B) & 0x20 ? '-' : '_', outputs[i]);
        assert_int_equal(read_count(2), counts[i]);
    }
}

#define WAVEFORM(outputs, ...) expect_waveform(outputs, (uint16_t[]){__VA_ARGS__})

static void gate(bool high)
{
    outb(PORT_B, high);
}

static void mode_0_rises_at_zero_and_pauses_with_the_gate(void **)
{
    gate(true);
    program(2, 0, 3);
    WAVEFORM("__", 3, 2);
    gate(false);
    WAVEFORM("__", 2, 2);
    gate(true);
    WAVEFORM("_---", 1, 0, 0xffff, 0xfffe);
    outb(0x42, 2);
    WAVEFORM("__", 0xfffe, 0xfffe);
    outb(0x42, 0);
    WAVEFORM("__-", 2, 1, 0);
}

static void mode_1_is_started_and_restarted_by_the_gate(void **)
{
    program(2, 1, 3);
    WAVEFORM("--", 0, 0);
    gate(true);
    gate(false);
    WAVEFORM("__", 3, 2);
    gate(true);
    write_count(2, 9);
    WAVEFORM("___--", 3, 2, 1, 0, 0xffff);
}

static void mode_2_takes_a_new_count_at_the_end_of_the_period(void **)
{
    gate(true);
    program(2, 2, 3);
    WAVEFORM("--_-", 3, 2, 1, 3);
    write_count(2, 4);
    WAVEFORM("-_---_", 2, 1, 4, 3, 2, 1);
    gate(false);
    WAVEFORM("--", 1, 1);
    gate(true);
    WAVEFORM("--", 4, 3);
}

static void mode_3_is_high_for_the_longer_half(void **)
{
    gate(true);
    program(2, 3, 4);
    WAVEFORM("--__--", 4, 2, 4, 2, 4, 2);
    program(2, 7, 5);
    WAVEFORM("---__-", 4, 2, 0, 4, 2, 4);
}

static void modes_4_and_5_strobe_once(void **)
{
    gate(true);
    program(2, 4, 3);
    WAVEFORM("---_--", 3, 2, 1, 0, 0xffff, 0xfffe);
    program(2, 5, 2);
    WAVEFORM("-", 0xfffe);
    gate(false);
    gate(true);
    WAVEFORM("--_-", 2, 1, 0, 0xffff);
}

static void bcd_counts_in_decimal(void **)
{
    gate(true);
    outb(CONTROL, 0xb1);
    write_count(2, 0x0101);
    WAVEFORM("___", 0x0101, 0x0100, 0x0099);
    pass_ticks(98);
    WAVEFORM("--", 0, 0x9999);
}

static void latch_holds_until_it_is_read(void **)
{
    program(0, 2, 1000);
    pass_ticks(101);
    outb(CONTROL, 0x00);
    pass_ticks(100);
    outb(CONTROL, 0x00);
    assert_int_equal(read_count(0), 900);
    assert_int_equal(read_count(0), 800);
}

static void single_byte_access_zeroes_the_other_byte(void **)
{
    outb(CONTROL, 0x54);
    outb(0x41, 18);
    outb(CONTROL, 0x24);
    outb(0x40, 2);
    pass_ticks(2);
    assert_int_equal(read_count(1), 17 << 8 | 17);
    assert_int_equal(read_count(0), 0x0101);
}

static void read_back_gives_the_status_and_then_the_count(void **)
{
    program(0, 2, 1000);
    outb(CONTROL, 0xe2);
    assert_int_equal(inb(0x40), 0xf4);
    pass_ticks(11);
    outb(CONTROL, 0xc2);
    pass_ticks(11);
    assert_int_equal(inb(0x40), 0xb4);
    assert_int_equal(read_count(0), 990);
}

static void refresh_bit_toggles(void **)
{
    outb(PORT_B, 0xff);

    uint8_t before = inb(PORT_B);
    pass_ticks(18);
    assert_int_equal(before & 0xcf, 0x0f);
    assert_int_equal(inb(PORT_B) ^ before, 0x10);
}

/* As quick_pit_calibrate() does: time how long the high byte takes to fall by 100. */
static void linux_measures_the_rate_within_500_ppm(void **)
{
    gate(true);
    program(2, 0, 0xffff);

    uint64_t times[101];
    for (unsigned i = 0; i < ARRAY_SIZE(times); i++) {
        do
            pass_time(2 * NS_PER_US);
        while (read_count(2) >> 8 == 0xff - i);
        times[i] = rig->now;
    }
    assert_in_range(NS_PER_SECOND * 256 * 100 / (times[100] - times[0]), HZ - 596, HZ + 596);
}

static void periodic_irq_reaches_pin_2_without_drift(void **)
{
    route(2, 0x30);
    program(0, 2, 4773);
    pass_ticks(4773 * 500);
    assert_int_equal(rig->messages, 499);
    pass_ticks(1);
    assert_int_equal(rig->messages, 500);
    assert_int_equal(rig->alarms_rung, 500);
}

static void one_shot_interrupts_once_for_each_count(void **)
{
    route(2, 0x30);
    outb(CONTROL, 0x38);
    for (unsigned shots = 0; shots < 3; shots++) {
        write_count(0, 1000);
        pass_ticks(1001);
        assert_int_equal(rig->messages, shots);
        pass_ticks(1);
        assert_int_equal(rig->messages, shots + 1);
        assert_int_equal(rig->alarm, NEVER);
    }
}

static void control_word_that_raises_the_output_interrupts(void **)
{
    route(2, 0x30);
    outb(CONTROL, 0x30);
    assert_int_equal(rig->messages, 0);
    outb(CONTROL, 0x34);
    assert_int_equal(rig->messages, 1);
}

static void short_period_cannot_flood_the_host(void **)
{
    route(2, 0x30);
    program(0, 2, 2);
    pass_time(100 * PIT_MIN_PERIOD);
    assert_int_equal(rig->alarms_rung, 100);
    for (unsigned i = 0; i < 1000; i++) {
        program(0, 0, 1);
        pass_time(PIT_MIN_PERIOD / 10);
    }
    assert_in_range(rig->alarms_rung, 100, 201);
    assert_in_range(rig->messages, 199, 201);
}

static void masked_timer_sets_no_alarm(void **)
{
    program(0, 2, 1000);
    assert_int_equal(rig->alarm, NEVER);
    pass_ticks(5500);
    route(2, 0x30);
    assert_int_equal(rig->messages, 0);
    pass_ticks(1000);
    assert_int_equal(rig->messages, 1);
    route(2, MASKED);
    assert_int_equal(rig->alarm, NEVER);
}

static void tick_that_waits_in_the_8259_sets_no_alarm(void **)
{
    program(0, 2, 1000);
    pass_ticks(5500);
    assert_int_equal(inb(0x20), 0x01);
    outb(0x21, 0xfe);
    assert_true(rig->intr);
    assert_int_equal(rig->alarm, NEVER);
    pass_ticks(5000);
    assert_int_equal(board_acknowledge(&rig->board), 0x08);
    outb(0x20, 0x20);
    assert_false(rig->intr);
    pass_ticks(501);
    assert_true(rig->intr);
}

static void early_poll_renews_the_alarm(void **)
{
    route(2, 0x30);
    program(0, 2, 1000);

    uint64_t deadline = rig->alarm;
    rig->now = deadline - 1;
    rig->alarm = NEVER;
    board_poll(&rig->board);
    assert_int_equal(rig->messages, 0);
    assert_int_equal(rig->alarm, deadline);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(mode_0_rises_at_zero_and_pauses_with_the_gate),
        RIG_TEST(mode_1_is_started_and_restarted_by_the_gate),
        RIG_TEST(mode_2_takes_a_new_count_at_the_end_of_the_period),
        RIG_TEST(mode_3_is_high_for_the_longer_half),
        RIG_TEST(modes_4_and_5_strobe_once),
        RIG_TEST(bcd_counts_in_decimal),
        RIG_TEST(latch_holds_until_it_is_read),
        RIG_TEST(single_byte_access_zeroes_the_other_byte),
        RIG_TEST(read_back_gives_the_status_and_then_the_count),
        RIG_TEST(refresh_bit_toggles),
        RIG_TEST(linux_measures_the_rate_within_500_ppm),
        RIG_TEST(periodic_irq_reaches_pin_2_without_drift),
        RIG_TEST(one_shot_interrupts_once_for_each_count),
        RIG_TEST(control_word_that_raises_the_output_interrupts),
        RIG_TEST(short_period_cannot_flood_the_host),
        RIG_TEST(masked_timer_sets_no_alarm),
        RIG_TEST(tick_that_waits_in_the_8259_sets_no_alarm),
        RIG_TEST(early_poll_renews_the_alarm),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

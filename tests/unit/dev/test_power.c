#include "tests/unit/dev/rig.h"

#define PM1_STATUS  0xb000
#define PM1_ENABLE  0xb002
#define PM1_CONTROL 0xb004
#define PM_TIMER    0xb008

static void expect_request(enum board_power action)
{
    assert_int_equal(rig->power_calls, 1);
    assert_int_equal(rig->action, action);
    rig->power_calls = 0;
}

static void timer_has_32_bits_and_does_not_drift(void **)
{
    pass_time(NS_PER_SECOND);
    assert_int_equal(in(PM_TIMER, 4), 3579545);
    pass_time(999999999 * NS_PER_SECOND);
    out(PM_TIMER, 4, 0);
    assert_int_equal(in(PM_TIMER, 4), (uint32_t)3579545000000000);
    assert_int_equal(in(PM_TIMER + 2, 2), (uint32_t)3579545000000000 >> 16);
    assert_int_equal(rig->alarms_rung, 0);
}

static void timer_carry_raises_the_sci_until_it_is_cleared(void **)
{
    route(9, 0x8039);
    out(PM1_ENABLE, 2, 0x0001);
    pass_time(rig->alarm - 1);
    assert_int_equal(in(PM_TIMER, 4), 0x7fffffff);
    assert_int_equal(in(PM1_STATUS, 2), 0);
    pass_time(1);
    out(PM1_STATUS, 2, 0xfffe);
    assert_int_equal(in(PM1_STATUS, 2), 0x0001);
    assert_int_equal(rig->messages, 1);

    out(PM1_STATUS, 2, 0x0001);
    board_end_of_interrupt(&rig->board, 0x39);
    assert_int_equal(rig->messages, 1);
    pass_time(600 * NS_PER_SECOND);
    assert_int_equal(rig->messages, 2);
}

static void is_in_acpi_mode_and_enables_stick(void **)
{
    out(PM1_CONTROL, 2, 0);
    assert_int_equal(in(PM1_CONTROL, 2), 0x0001);
    out(PM1_ENABLE, 2, 0xfffe);
    assert_int_equal(in(PM1_STATUS, 4), 0x07200000);
}

static void only_slp_en_with_the_s5_type_powers_off(void **)
{
    out(PM1_CONTROL, 2, 0x3401);
    assert_int_equal(in(PM1_CONTROL, 2), 0x1401);
    out(PM1_CONTROL, 2, 0x0001);
    assert_int_equal(rig->power_calls, 0);
    out(PM1_CONTROL, 2, 0x2001);
    expect_request(BOARD_POWER_OFF);
}

static void each_of_three_ports_resets(void **)
{
    outb(0xcf9, 0x02);
    assert_int_equal(inb(0xcf9), 0x02);
    outb(0xcf9, 0x06);
    expect_request(BOARD_RESET);

    outb(0x92, inb(0x92) | 0x02);
    outb(0x92, 0x03);
    expect_request(BOARD_RESET);

    assert_false(inb(0x64) & 0x02);
    outb(0x64, 0xd0);
    outb(0x64, 0xff);
    outb(0x64, 0xfe);
    expect_request(BOARD_RESET);
}

static void exit_port_passes_on_a_status_of_any_width(void **)
{
    for (unsigned size = 1; size <= 4; size *= 2) {
        out(0xf4, size, 0x12345678);
        expect_request(BOARD_EXIT);
        assert_int_equal(rig->status, 0x12345678 & BITS(8 * size - 1, 0));
    }
}

static void end_of_the_vm_waits_for_its_output(void **)
{
    rig->line_room = 0;
    outb(0x3f8, '!');
    assert_int_equal(try_outb(0xf4, 1), IO_BUSY);
    assert_int_equal(try_outb(0xcf9, 0x06), IO_BUSY);
    assert_int_equal(board_port(&rig->board, PM1_CONTROL, 2, true, &(uint64_t){0x2000}), IO_BUSY);
    rig->line_room = 1;
    out(PM1_CONTROL, 2, 0x2000);
    expect_request(BOARD_POWER_OFF);
    assert_string_equal(rig->sent, "!");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(timer_has_32_bits_and_does_not_drift),
        RIG_TEST(timer_carry_raises_the_sci_until_it_is_cleared),
        RIG_TEST(is_in_acpi_mode_and_enables_stick),
        RIG_TEST(only_slp_en_with_the_s5_type_powers_off),
        RIG_TEST(each_of_three_ports_resets),
        RIG_TEST(exit_port_passes_on_a_status_of_any_width),
        RIG_TEST(end_of_the_vm_waits_for_its_output),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

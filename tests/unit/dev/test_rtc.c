#include <time.h>

#include "tests/unit/dev/rig.h"

enum {
    SECONDS,
    SECONDS_ALARM,
    MINUTES,
    MINUTES_ALARM,
    HOURS,
    HOURS_ALARM,
    WEEKDAY,
    DAY,
    MONTH,
    YEAR,
    A,
    B,
    C,
    D,
    CENTURY = 0x32
};

#define ONE_DAY (86400 * NS_PER_SECOND)

static const uint8_t date_registers[] = {CENTURY, YEAR, MONTH, DAY, HOURS, MINUTES, SECONDS};

static uint8_t get(uint8_t index)
{
    outb(0x70, index);
    return inb(0x71);
}

static void set(uint8_t index, uint8_t value)
{
    outb(0x70, index);
    outb(0x71, value);
}

/* A byte for each register, so that BCD reads as 0xYYYYMMDDhhmmss. */
static uint64_t date(void)
{
    uint64_t bytes = 0;

    for (unsigned i = 0; i < ARRAY_SIZE(date_registers); i++)
        bytes = bytes << 8 | get(date_registers[i]);
    return bytes;
}

/* As Linux does it: under SET, with the divider in reset. */
static void set_date(uint64_t bytes, uint8_t format)
{
    set(B, 0x80 | format);
    set(A, 0x76);
    for (unsigned i = ARRAY_SIZE(date_registers); i-- > 0; bytes >>= 8)
        set(date_registers[i], bytes);
    set(B, format);
    set(A, 0x26);
}

static void enable(uint8_t events)
{
    route(8, 0x38);
    get(C);
    set(B, 0x02 | events);
}

static void set_alarm(uint8_t hours, uint8_t minutes, uint8_t seconds)
{
    set(HOURS_ALARM, hours);
    set(MINUTES_ALARM, minutes);
    set(SECONDS_ALARM, seconds);
}

static void shows_wall_time_in_bcd_with_no_alarm(void **)
{
    assert_int_equal(date(), 0x20231114221320);
    assert_int_equal(get(WEEKDAY), 3);
    assert_int_equal(get(A), 0x26);
    assert_int_equal(get(B), 0x02);
    set(D, 0);
    assert_int_equal(get(D), 0x80);
    assert_int_equal(rig->alarm, NEVER);
}

static void calendar_agrees_with_the_c_library(void **)
{
    uint64_t random = 1;

    set_date(0x14170b0e160d14, 0x06);
    for (time_t time = RIG_EPOCH / NS_PER_SECOND; time < 14000000000;) {
        uint64_t step = random_below(&random, 1ULL << random_below(&random, 26));

        pass_time(step * NS_PER_SECOND);
        time += step;

        const struct tm *expected = gmtime(&time);
        assert_int_equal(get(CENTURY) * 100 + get(YEAR), expected->tm_year + 1900);
        assert_int_equal(get(MONTH), expected->tm_mon + 1);
        assert_int_equal(get(DAY), expected->tm_mday);
        assert_int_equal(get(WEEKDAY), expected->tm_wday + 1);
        assert_int_equal(get(HOURS) * 3600 + get(MINUTES) * 60 + get(SECONDS), time % 86400);
    }
}

static void carries_into_leap_days_and_centuries(void **)
{
    static const uint64_t steps[][2] = {
        {0x20240228235959, 0x20240229000000}, {0x21000228235959, 0x21000301000000},
        {0x20000228235959, 0x20000229000000}, {0x19991231235959, 0x20000101000000},
        {0x99991231235959, 0x00000101000000},
    };

    for (unsigned i = 0; i < ARRAY_SIZE(steps); i++) {
        set_date(steps[i][0], 0x02);
        pass_time(NS_PER_SECOND / 2 - 1);
        assert_int_equal(date(), steps[i][0]);
        pass_time(1);
        assert_int_equal(date(), steps[i][1]);
    }
}

static void twelve_hour_mode_passes_noon_and_midnight(void **)
{
    set_date(0x20240101115959, 0);
    pass_time(NS_PER_SECOND);
    assert_int_equal(date(), 0x20240101920000);
    pass_time(ONE_DAY / 24);
    assert_int_equal(date(), 0x20240101810000);
    pass_time(ONE_DAY / 24 * 11);
    assert_int_equal(date(), 0x20240102120000);
}

static void keeps_its_offset_from_wall_time_through_a_pause(void **)
{
    set(YEAR, 0x01);
    rig->wall_at_start += ONE_DAY;
    rig_rebuild();
    assert_int_equal(date(), 0x20011115221320);
    rig->wall_at_start -= NS_PER_SECOND;
    assert_int_equal(date(), 0x20011115221320);
}

static void set_bit_stops_the_time_and_clears_uie(void **)
{
    set(B, 0x92);
    assert_int_equal(get(B), 0x82);
    pass_time(5 * NS_PER_SECOND);
    set(B, 0x02);
    pass_time(NS_PER_SECOND);
    assert_int_equal(get(SECONDS), 0x21);
}

static void uip_warns_244_us_before_an_update(void **)
{
    pass_time(NS_PER_SECOND - 245 * NS_PER_US);
    assert_int_equal(get(A), 0x26);
    pass_time(NS_PER_US);
    assert_int_equal(get(A), 0xa6);
    assert_int_equal(get(SECONDS), 0x20);
    pass_time(244 * NS_PER_US);
    assert_int_equal(get(A), 0x26);
    assert_int_equal(get(SECONDS), 0x21);
}

static void flags_are_set_even_if_not_enabled(void **)
{
    enable(0);
    set_alarm(0x22, 0x13, 0x25);
    pass_time(4 * NS_PER_SECOND);
    assert_int_equal(get(C), 0x50);
    assert_int_equal(get(C), 0);
    pass_time(9 * NS_PER_SECOND);
    assert_int_equal(get(C), 0x70);
    assert_int_equal(rig->messages + rig->alarms_rung, 0);
}

static void update_interrupt_waits_for_register_c_to_be_read(void **)
{
    enable(0x10);
    pass_time(5 * NS_PER_SECOND);
    assert_int_equal(rig->messages, 1);
    assert_int_equal(rig->alarms_rung, 1);
    assert_int_equal(get(C), 0xd0);
    pass_time(NS_PER_SECOND);
    assert_int_equal(rig->messages, 2);
}

static void periodic_interrupt_has_the_rates_of_the_data_sheet(void **)
{
    static const unsigned rates[] = {0,   256, 128, 8192, 4096, 2048, 1024, 512,
                                     256, 128, 64,  32,   16,   8,    4,    2};

    enable(0x40);
    for (unsigned select = 0; select < ARRAY_SIZE(rates); select++) {
        uint64_t end = rig->now + NS_PER_SECOND;

        set(A, 0x20 | select);
        for (rig->messages = 0; rig->now < end; get(C))
            pass_time(MIN(rig->alarm, end) - rig->now);
        assert_int_equal(rig->messages, rates[select]);
    }
}

static void alarm_wakes_the_host_only_when_it_is_due(void **)
{
    static const struct {
        uint8_t hours, minutes, seconds;
        uint64_t after;
    } alarms[] = {
        {0x22, 0x13, 0x21, 1},  {0x22, 0x13, 0x20, 86400}, {0xff, 0xff, 0xff, 1},
        {0xc0, 0xc0, 0x05, 45}, {0xff, 0x12, 0xff, 3520},  {0x00, 0xff, 0x30, 6430},
    };

    for (unsigned i = 0; i < ARRAY_SIZE(alarms); i++) {
        rig_setup(NULL);
        set_alarm(alarms[i].hours, alarms[i].minutes, alarms[i].seconds);
        enable(0x20);
        assert_int_equal(rig->alarm, alarms[i].after * NS_PER_SECOND);
        pass_time(rig->alarm);
        assert_int_equal(rig->messages, 1);
        assert_int_equal(get(C), 0xf0);
    }
}

static void impossible_alarm_never_rings(void **)
{
    enable(0x20);
    set_alarm(0x24, 0xff, 0xff);
    assert_int_equal(rig->alarm, NEVER);
    set_alarm(0xff, 0x60, 0xff);
    assert_int_equal(rig->alarm, NEVER);
    set_alarm(0xff, 0xff, 0x1a);
    assert_int_equal(rig->alarm, NEVER);
}

static void interrupt_reaches_the_slave_8259(void **)
{
    outb(0x21, 0xfb);
    outb(0xa1, 0xfe);
    enable(0x10);
    pass_time(NS_PER_SECOND);
    assert_true(rig->intr);
    assert_int_equal(board_acknowledge(&rig->board), 0x70);
}

static void cmos_ram_ignores_the_nmi_bit_of_the_index(void **)
{
    set(0x8f, 0x0a);
    out(0x70, 2, 0x5a7f);
    assert_int_equal(get(0x0f), 0x0a);
    assert_int_equal(get(0xff), 0x5a);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(shows_wall_time_in_bcd_with_no_alarm),
        RIG_TEST(calendar_agrees_with_the_c_library),
        RIG_TEST(carries_into_leap_days_and_centuries),
        RIG_TEST(twelve_hour_mode_passes_noon_and_midnight),
        RIG_TEST(keeps_its_offset_from_wall_time_through_a_pause),
        RIG_TEST(set_bit_stops_the_time_and_clears_uie),
        RIG_TEST(uip_warns_244_us_before_an_update),
        RIG_TEST(flags_are_set_even_if_not_enabled),
        RIG_TEST(update_interrupt_waits_for_register_c_to_be_read),
        RIG_TEST(periodic_interrupt_has_the_rates_of_the_data_sheet),
        RIG_TEST(alarm_wakes_the_host_only_when_it_is_due),
        RIG_TEST(impossible_alarm_never_rings),
        RIG_TEST(interrupt_reaches_the_slave_8259),
        RIG_TEST(cmos_ram_ignores_the_nmi_bit_of_the_index),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "tests/unit/dev/rig.h"

#define ADDRESS 0xcf8
#define DATA    0xcfc
#define ENABLE  0x80000000
#define ECAM    0xe0000000

static void linux_finds_mechanism_1_and_a_host_bridge(void **)
{
    outb(0xcfb, 0x01);
    assert_int_equal(in(ADDRESS, 4), 0);
    out(ADDRESS, 4, ENABLE);
    assert_int_equal(in(ADDRESS, 4), ENABLE);
    assert_int_equal(in(DATA, 4), 0x00081b36);
    out(ADDRESS, 4, ENABLE | 0x08);
    assert_int_equal(in(DATA + 2, 2), 0x0600);
}

static void address_port_is_apart_from_the_reset_port_inside_it(void **)
{
    out(ADDRESS, 4, 0xffffffff);
    assert_int_equal(rig->power_calls, 0);
    outb(ADDRESS, 0);
    outb(0xcf9, 0);
    assert_int_equal(in(ADDRESS, 4), 0x80fffffc);
}

static void data_port_is_dead_without_the_enable_bit(void **)
{
    out(ADDRESS, 4, 0x04);
    out(DATA, 2, 0xffff);
    assert_int_equal(in(DATA, 2), 0xffff);
    assert_int_equal(load(ECAM + 4, 2), 0x0006);
}

static void ports_and_ecam_agree_on_every_register(void **)
{
    out(ADDRESS, 4, ENABLE | 0x04);
    outb(DATA + 1, 0x01);
    assert_int_equal(load(ECAM + 4, 2), 0x0106);
    for (unsigned size = 1; size <= 4; size *= 2) {
        for (unsigned offset = 0; offset < 256; offset += size) {
            out(ADDRESS, 4, ENABLE | offset);
            assert_int_equal(in(DATA + offset % 4, size), load(ECAM + offset, size));
        }
    }
}

static void bridge_has_no_bars_or_capabilities(void **)
{
    for (unsigned offset = 0; offset < 4096; offset += 4)
        store(ECAM + offset, 4, 0xffffffff);
    assert_int_equal(load(ECAM, 4), 0x00081b36);
    assert_int_equal(load(ECAM + 4, 4), 0x00000146);
    for (unsigned offset = 0x0c; offset < 4096; offset += 4)
        assert_int_equal(load(ECAM + offset, 4), 0);
}

static void other_functions_are_absent(void **)
{
    for (unsigned function = 1; function < 0x10000; function++) {
        out(ADDRESS, 4, ENABLE | function << 8 | 0x04);
        out(DATA, 4, 0xffffffff);
        assert_int_equal(in(DATA, 4), 0xffffffff);
        assert_int_equal(load(ECAM + (function << 12), 4), 0xffffffff);
    }
    assert_int_equal(load(ECAM + 4, 2), 0x0006);
}

static void access_across_two_registers_reaches_neither(void **)
{
    assert_int_equal(load(ECAM, 8), UINT64_MAX);
    assert_int_equal(load(ECAM + 3, 2), 0xffff);
    store(ECAM + 4, 8, UINT64_MAX);
    assert_int_equal(load(ECAM + 4, 2), 0x0006);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(linux_finds_mechanism_1_and_a_host_bridge),
        RIG_TEST(address_port_is_apart_from_the_reset_port_inside_it),
        RIG_TEST(data_port_is_dead_without_the_enable_bit),
        RIG_TEST(ports_and_ecam_agree_on_every_register),
        RIG_TEST(bridge_has_no_bars_or_capabilities),
        RIG_TEST(other_functions_are_absent),
        RIG_TEST(access_across_two_registers_reaches_neither),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

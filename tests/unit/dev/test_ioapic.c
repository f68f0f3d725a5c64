#include "tests/unit/dev/rig.h"

#define PIN    4
#define ENTRY  (0x10 + 2 * PIN)
#define VECTOR 0x51

#define REMOTE_IRR 0x04000
#define LEVEL      0x08000
#define MASKED     0x10000

/* The UART's interrupt serves as a line that a test can move. */
static void set_line(bool high)
{
    outb(0x3fc, 0x08);
    outb(0x3f9, high ? 0x02 : 0);
}

static void eoi(void)
{
    board_end_of_interrupt(&rig->board, VECTOR);
}

static void has_24_masked_pins_and_an_id(void **)
{
    assert_int_equal(ioapic_get(0), 0x01000000);
    ioapic_set(1, 0);
    assert_int_equal(ioapic_get(1), 0x00170020);
    for (unsigned pin = 0; pin < 24; pin++)
        assert_int_equal(ioapic_get(0x10 + 2 * pin), MASKED);
    ioapic_set(0x40, 0xffffffff);
    assert_int_equal(ioapic_get(0x40), 0);
    ioapic_set(0, 0xffffffff);
    assert_int_equal(ioapic_get(0), 0x0f000000);
    assert_int_equal(ioapic_get(2), 0x0f000000);
    assert_int_equal(load(0xfec00000, 1), 2);
}

static void status_and_reserved_bits_are_read_only(void **)
{
    ioapic_set(0x3e, 0xffffffff);
    ioapic_set(0x3f, 0xffffffff);
    assert_int_equal(ioapic_get(0x3e), 0x0001afff);
    assert_int_equal(ioapic_get(0x3f), 0xff000000);
}

static void message_carries_the_fields_of_the_entry(void **)
{
    ioapic_set(ENTRY + 1, 0x06000000);
    route(PIN, LEVEL | 0x900 | VECTOR);
    set_line(true);
    assert_int_equal(rig->message.destination, 6);
    assert_int_equal(rig->message.vector, VECTOR);
    assert_int_equal(rig->message.mode, APIC_LOWEST_PRIORITY);
    assert_true(rig->message.logical && rig->message.level);
    ioapic_set(ENTRY + 1, 0xff000000);
    eoi();
    assert_int_equal(rig->message.destination, 0xffffffff);
}

static void edge_is_sent_once_and_lost_while_masked(void **)
{
    route(PIN, MASKED | VECTOR);
    set_line(true);
    route(PIN, VECTOR);
    assert_int_equal(rig->messages, 0);
    set_line(false);
    set_line(true);
    eoi();
    rig_rebuild();
    assert_int_equal(rig->messages, 1);
    assert_int_equal(ioapic_get(ENTRY), VECTOR);
}

static void level_is_sent_when_unmasked_and_again_after_its_eoi(void **)
{
    set_line(true);
    route(PIN, LEVEL | VECTOR);
    set_line(false);
    set_line(true);
    board_end_of_interrupt(&rig->board, VECTOR + 1);
    assert_int_equal(rig->messages, 1);
    eoi();
    assert_int_equal(rig->messages, 2);
    set_line(false);
    assert_true(ioapic_get(ENTRY) & REMOTE_IRR);
    eoi();
    assert_false(ioapic_get(ENTRY) & REMOTE_IRR);
    assert_int_equal(rig->messages, 2);
}

static void eoi_register_and_a_turn_as_edge_both_clear_remote_irr(void **)
{
    route(PIN, LEVEL | VECTOR);
    set_line(true);
    store(0xfec00040, 4, VECTOR);
    assert_int_equal(rig->messages, 2);
    route(PIN, MASKED | LEVEL | VECTOR);
    assert_true(ioapic_get(ENTRY) & REMOTE_IRR);
    route(PIN, MASKED | VECTOR);
    route(PIN, LEVEL | VECTOR);
    assert_int_equal(rig->messages, 3);
}

static void refused_level_awaits_no_eoi(void **)
{
    rig->refuse_messages = true;
    route(PIN, LEVEL | VECTOR);
    set_line(true);
    assert_false(ioapic_get(ENTRY) & REMOTE_IRR);
    rig->refuse_messages = false;
    ioapic_set(ENTRY + 1, 0);
    assert_int_equal(rig->messages, 1);
}

static void nmi_is_always_an_edge_and_reserved_modes_send_nothing(void **)
{
    for (unsigned mode = 3; mode <= 6; mode += 3) {
        route(PIN, mode << 8 | VECTOR);
        set_line(true);
        set_line(false);
    }
    assert_int_equal(rig->messages, 0);
    route(PIN, LEVEL | 0x400);
    set_line(true);
    assert_int_equal(rig->message.mode, APIC_NMI);
    assert_false(rig->message.level);
    assert_false(ioapic_get(ENTRY) & REMOTE_IRR);
}

static void unserviced_level_is_slowed_down_until_it_falls(void **)
{
    route(PIN, LEVEL | VECTOR);
    set_line(true);
    for (unsigned i = 0; i < 10 * IOAPIC_STORM_REPEATS; i++) {
        eoi();
        route(PIN, LEVEL | VECTOR);
    }
    rig_rebuild();
    assert_int_equal(rig->messages, 1 + IOAPIC_STORM_REPEATS);

    rig->messages = 0;
    for (unsigned pauses = 1; pauses <= 3; pauses++) {
        pass_time(IOAPIC_STORM_PAUSE);
        eoi();
        rig_rebuild();
        assert_int_equal(rig->messages, pauses);
    }

    set_line(false);
    set_line(true);
    eoi();
    assert_int_equal(rig->messages, 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(has_24_masked_pins_and_an_id),
        RIG_TEST(status_and_reserved_bits_are_read_only),
        RIG_TEST(message_carries_the_fields_of_the_entry),
        RIG_TEST(edge_is_sent_once_and_lost_while_masked),
        RIG_TEST(level_is_sent_when_unmasked_and_again_after_its_eoi),
        RIG_TEST(eoi_register_and_a_turn_as_edge_both_clear_remote_irr),
        RIG_TEST(refused_level_awaits_no_eoi),
        RIG_TEST(nmi_is_always_an_edge_and_reserved_modes_send_nothing),
        RIG_TEST(unserviced_level_is_slowed_down_until_it_falls),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

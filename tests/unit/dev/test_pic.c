#include "tests/unit/dev/rig.h"

#define READ_IRR 0x0a
#define READ_ISR 0x0b
#define EOI      0x20
#define NONE     (-1)

static struct pic pic;

static void command(enum pic_index chip, uint8_t value)
{
    pic_write(&pic, chip, 0, value);
}

static void data(enum pic_index chip, uint8_t value)
{
    pic_write(&pic, chip, 1, value);
}

static uint8_t status(enum pic_index chip, uint8_t ocw3)
{
    command(chip, ocw3);
    return pic_read(&pic, chip, 0);
}

/* IRQ n gets vector 0x30 + n. */
static void program(uint8_t master_icw4)
{
    command(PIC_MASTER, 0x11);
    data(PIC_MASTER, 0x30);
    data(PIC_MASTER, 0x04);
    data(PIC_MASTER, master_icw4);
    command(PIC_SLAVE, 0x11);
    data(PIC_SLAVE, 0x38);
    data(PIC_SLAVE, 0x02);
    data(PIC_SLAVE, 0x01);
}

static void start(uint8_t master_icw4)
{
    pic_init(&pic);
    program(master_icw4);
}

static void pulse(unsigned irq)
{
    pic_set_irq(&pic, irq, true);
    pic_set_irq(&pic, irq, false);
}

static int take(void)
{
    return pic_output(&pic) ? pic_acknowledge(&pic) - 0x30 : NONE;
}

static void starts_masked_and_passes_the_probe_of_linux(void **)
{
    assert_int_equal(inb(0x21), 0xff);
    assert_int_equal(inb(0xa1), 0xff);
    outb(0x21, 0xfb);
    assert_int_equal(inb(0x21), 0xfb);
    assert_int_equal(inb(0xa1), 0xff);
}

static void elcr_keeps_the_fixed_irqs_edge_triggered(void **)
{
    out(0x4d0, 2, 0xffff);
    assert_int_equal(in(0x4d0, 2), 0xdef8);
}

static void board_drives_intr_from_request_to_acknowledge(void **)
{
    outb(0x3fc, 0x08);
    outb(0x3f9, 0x02);
    assert_false(rig->intr);
    outb(0x21, 0xef);
    assert_true(rig->intr);
    assert_int_equal(board_acknowledge(&rig->board), 0x0c);
    assert_false(rig->intr);
    outb(0x20, EOI);
    outb(0x3f8, 'x');
    assert_true(rig->intr);
}

static void irqs_are_served_in_fixed_priority(void **)
{
    static const int order[] = {0, 1, 8, 9, 10, 11, 12, 13, 14, 15, 3, 4, 5, 6, 7};

    start(0x01);
    for (unsigned i = 0; i < ARRAY_SIZE(order); i++)
        pulse(order[i]);
    for (unsigned i = 0; i < ARRAY_SIZE(order); i++) {
        assert_int_equal(take(), order[i]);
        assert_int_equal(take(), NONE);
        command(PIC_SLAVE, EOI);
        command(PIC_MASTER, EOI);
    }
    assert_int_equal(take(), NONE);
}

static void higher_irq_nests_and_is_ended_first(void **)
{
    start(0x01);
    pulse(5);
    assert_int_equal(take(), 5);
    pulse(5);
    assert_int_equal(take(), NONE);
    pulse(1);
    assert_int_equal(take(), 1);
    assert_int_equal(status(PIC_MASTER, READ_ISR), 0x22);
    command(PIC_MASTER, EOI);
    assert_int_equal(pic_read(&pic, PIC_MASTER, 0), 0x20);
    command(PIC_MASTER, 0x65);
    assert_int_equal(take(), 5);
}

static void masked_request_waits_in_the_irr(void **)
{
    start(0x01);
    data(PIC_MASTER, 0x08);
    pulse(3);
    assert_int_equal(take(), NONE);
    assert_int_equal(status(PIC_MASTER, READ_IRR), 0x08);
    data(PIC_MASTER, 0);
    assert_int_equal(take(), 3);
    assert_int_equal(status(PIC_MASTER, READ_IRR), 0);
}

static void high_line_asks_once_on_edge_and_again_on_level(void **)
{
    start(0x03);
    pic_set_irq(&pic, 5, true);
    assert_int_equal(take(), 5);
    pic_set_irq(&pic, 5, true);
    assert_int_equal(take(), NONE);
    pic_write_elcr(&pic, PIC_MASTER, 0x20);
    assert_int_equal(take(), 5);
    assert_int_equal(take(), 5);
    pic_set_irq(&pic, 5, false);
    assert_int_equal(take(), NONE);
}

static void acknowledge_without_a_request_is_irq_7_and_not_in_service(void **)
{
    start(0x01);
    assert_int_equal(pic_acknowledge(&pic), 0x37);
    assert_int_equal(status(PIC_MASTER, READ_ISR), 0);
}

static void rotation_puts_the_served_irq_last(void **)
{
    start(0x01);
    pulse(3);
    assert_int_equal(take(), 3);
    command(PIC_MASTER, 0xa0);
    pulse(0);
    pulse(3);
    pulse(4);
    assert_int_equal(take(), 4);
    command(PIC_MASTER, 0xe4);
    assert_int_equal(take(), 0);
    command(PIC_MASTER, 0xc2); /* sets the priority, and ends nothing */
    assert_int_equal(take(), 3);
    assert_int_equal(status(PIC_MASTER, READ_ISR), 0x09);
}

static void automatic_eoi_rotates_on_request(void **)
{
    start(0x03);
    command(PIC_MASTER, 0x80);
    pulse(0);
    pulse(1);
    assert_int_equal(take(), 0);
    pulse(0);
    assert_int_equal(take(), 1);
    assert_int_equal(status(PIC_MASTER, READ_ISR), 0);
}

static void special_mask_mode_lets_lower_irqs_in(void **)
{
    start(0x01);
    pulse(1);
    pulse(6);
    assert_int_equal(take(), 1);
    data(PIC_MASTER, 0x02);
    assert_int_equal(take(), NONE);
    command(PIC_MASTER, 0x68);
    assert_int_equal(take(), 6);
    command(PIC_MASTER, EOI);
    assert_int_equal(status(PIC_MASTER, READ_ISR), 0x02);
}

static void slave_nests_only_in_special_fully_nested_mode(void **)
{
    for (unsigned special = 0; special < 2; special++) {
        start(special ? 0x11 : 0x01);
        pulse(12);
        assert_int_equal(take(), 12);
        pulse(9);
        assert_int_equal(take(), special ? 9 : NONE);
    }
}

static void poll_command_acknowledges_with_a_read(void **)
{
    start(0x01);
    assert_int_equal(status(PIC_MASTER, 0x0c) & 0x80, 0);
    pulse(11);
    assert_int_equal(status(PIC_MASTER, 0x0c), 0x82);
    assert_int_equal(status(PIC_SLAVE, 0x0c), 0x83);
    assert_int_equal(status(PIC_SLAVE, READ_ISR), 0x08);
}

static void icw1_forgets_edges_and_says_which_words_follow(void **)
{
    start(0x01);
    pic_set_irq(&pic, 4, true);
    command(PIC_MASTER, 0x12);
    data(PIC_MASTER, 0x37);
    assert_int_equal(take(), NONE);
    data(PIC_MASTER, 0xf0);
    assert_int_equal(pic_read(&pic, PIC_MASTER, 1), 0xf0);
    pulse(1);
    assert_int_equal(take(), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(starts_masked_and_passes_the_probe_of_linux),
        RIG_TEST(elcr_keeps_the_fixed_irqs_edge_triggered),
        RIG_TEST(board_drives_intr_from_request_to_acknowledge),
        RIG_TEST(irqs_are_served_in_fixed_priority),
        RIG_TEST(higher_irq_nests_and_is_ended_first),
        RIG_TEST(masked_request_waits_in_the_irr),
        RIG_TEST(high_line_asks_once_on_edge_and_again_on_level),
        RIG_TEST(acknowledge_without_a_request_is_irq_7_and_not_in_service),
        RIG_TEST(rotation_puts_the_served_irq_last),
        RIG_TEST(automatic_eoi_rotates_on_request),
        RIG_TEST(special_mask_mode_lets_lower_irqs_in),
        RIG_TEST(slave_nests_only_in_special_fully_nested_mode),
        RIG_TEST(poll_command_acknowledges_with_a_read),
        RIG_TEST(icw1_forgets_edges_and_says_which_words_follow),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include <string.h>

#include "tests/unit/dev/rig.h"

enum {
    DATA = 0x3f8,
    IER,
    IIR,
    FCR = IIR,
    LCR,
    MCR,
    LSR,
    MSR,
    SCR
};

#define LSR_DR   0x01
#define LSR_THRE 0x20
#define LSR_IDLE 0x60

static const char alphabet[] = "abcdefghijklmnopqrstuvwxyz";

static void connect_irq(void)
{
    route(4, 0x34);
    outb(MCR, 0x08);
}

static void send(const char *text)
{
    while (*text)
        outb(DATA, *text++);
}

static void expect_input(const char *text)
{
    for (; *text; text++) {
        assert_true(inb(LSR) & LSR_DR);
        assert_int_equal(inb(DATA), *text);
    }
    assert_false(inb(LSR) & LSR_DR);
}

static void linux_printk(const char *text)
{
    uint8_t ier = inb(IER);

    outb(IER, 0);
    for (; *text; text++) {
        assert_true(inb(LSR) & LSR_THRE);
        outb(DATA, *text);
    }
    assert_int_equal(inb(LSR) & LSR_IDLE, LSR_IDLE);
    outb(IER, ier);
}

static void linux_clear_fifos(void)
{
    outb(FCR, 0x01);
    outb(FCR, 0x07);
    outb(FCR, 0x00);
}

static void linux_clear_interrupts(void)
{
    inb(LSR);
    inb(DATA);
    inb(IIR);
    inb(MSR);
}

/* The 8250 driver's autoconfig(), with the answers that make it decide on a 16550A. */
static void linux_probe(void)
{
    outb(IER, 0);
    assert_int_equal(inb(IER), 0);
    outb(IER, 0x0f);
    assert_int_equal(inb(IER), 0x0f);
    outb(IER, 0);
    outb(MCR, 0x1a);
    assert_int_equal(inb(MSR) & 0xf0, 0x90);
    outb(MCR, 0);
    outb(LCR, 0xbf);
    outb(FCR, 0);
    outb(LCR, 0);
    outb(FCR, 0x01);
    assert_int_equal(inb(IIR) >> 6, 3);

    outb(LCR, 0x80); /* no EFR, so no 16650 */
    assert_int_not_equal(inb(IIR), 0);
    outb(LCR, 0xbf);
    assert_int_not_equal(inb(IIR), 0);
    outb(LCR, 0x80); /* no 64-byte FIFO, so no 16750 */
    outb(FCR, 0x21);
    assert_int_equal(inb(IIR) >> 5, 6);
    outb(LCR, 0);
    outb(IER, 0x40); /* no unit enable, so no XScale */
    assert_int_equal(inb(IER), 0);

    outb(LCR, 0x03);
    linux_clear_fifos();
    inb(DATA);
    outb(IER, 0);
}

/* Its startup() and set_termios(). */
static void linux_open(void)
{
    linux_clear_fifos();
    linux_clear_interrupts();
    assert_int_not_equal(inb(LSR), 0xff);
    assert_true(inb(LSR) & LSR_THRE);
    for (unsigned i = 0; i < 2; i++) { /* or it would fall back to a timer */
        outb(IER, 0x02);
        assert_int_equal(inb(IIR), 0x02);
        outb(IER, 0);
    }
    outb(LCR, 0x03);
    outb(MCR, 0x08);
    outb(IER, 0x02);
    inb(LSR);
    assert_int_equal(inb(IIR), 0x02);
    outb(IER, 0);
    linux_clear_interrupts();

    outb(IER, 0x05);
    outb(LCR, 0x93);
    out(DATA, 2, 12);
    outb(LCR, 0x13);
    outb(FCR, 0x01);
    outb(FCR, 0x81);
    outb(MCR, 0x0b);
}

static void linux_close(void)
{
    outb(IER, 0);
    outb(MCR, 0);
    linux_clear_fifos();
    inb(DATA);
}

static void starts_idle_on_a_connected_line(void **)
{
    assert_int_equal(inb(IER), 0);
    assert_int_equal(inb(IIR), 0x01);
    assert_int_equal(inb(MCR), 0);
    assert_int_equal(inb(LSR), 0x60);
    assert_int_equal(inb(MSR), 0xb0);
    outb(SCR, 0x5a);
    assert_int_equal(inb(SCR), 0x5a);
}

static void dlab_puts_the_divisor_over_data_and_ier(void **)
{
    outb(IER, 0x05);
    outb(LCR, 0x83);
    out(DATA, 2, 0x1234);
    assert_int_equal(in(DATA, 2), 0x1234);
    outb(LCR, 0x03);
    assert_int_equal(inb(IER), 0x05);
    assert_int_equal(rig->sent_count, 0);
}

static void typed_ahead_input_survives_linux_boot(void **)
{
    route(4, 0x34);
    type(alphabet);
    linux_printk("early");
    linux_probe();
    linux_printk("late");
    assert_ptr_equal(rig->typed, alphabet);
    linux_open();
    assert_true(rig->messages > 0);
    assert_int_equal(inb(IIR), 0xc4);
    expect_input(alphabet);
    assert_string_equal(rig->sent, "earlylate");
}

static void unread_input_survives_closing_and_probing(void **)
{
    linux_open();
    type(alphabet);
    linux_close();
    linux_probe();
    linux_open();
    linux_printk("x");
    expect_input(alphabet);
}

static void guest_that_only_prints_leaves_input_on_the_line(void **)
{
    type(alphabet);
    for (unsigned i = 0; i < 10; i++) {
        inb(LSR);
        outb(DATA, 'x');
    }
    rig->line_room = 0;
    outb(DATA, 'x');
    for (unsigned i = 0; i < 10; i++)
        assert_int_equal(inb(LSR), 0);
    assert_ptr_equal(rig->typed, alphabet);
}

static void polling_guest_gets_input_while_it_echoes(void **)
{
    type(alphabet);
    inb(LSR);
    while (inb(LSR) & LSR_DR)
        outb(DATA, inb(DATA));
    assert_string_equal(rig->sent, alphabet);
}

static void guest_may_poll_the_iir_without_an_irq(void **)
{
    route(4, 0x34);
    outb(IER, 0x01);
    type("a");
    assert_int_equal(inb(IIR), 0x04);
    assert_int_equal(inb(DATA), 'a');
    assert_int_equal(rig->messages, 0);
}

static void each_byte_makes_an_edge_without_fifos(void **)
{
    connect_irq();
    outb(IER, 0x01);
    type("abc");
    for (unsigned i = 0; i < 3; i++) {
        assert_int_equal(rig->messages, i + 1);
        assert_int_equal(inb(DATA), 'a' + i);
    }
    assert_int_equal(inb(IIR), 0x01);
}

static void input_below_the_trigger_level_is_a_timeout(void **)
{
    static const unsigned levels[] = {1, 4, 8, 14};

    connect_irq();
    outb(IER, 0x01);
    for (unsigned i = 0; i < ARRAY_SIZE(levels); i++) {
        outb(FCR, i << 6 | 0x01);
        type(alphabet + strlen(alphabet) - levels[i]);
        assert_int_equal(inb(IIR), 0xc4);
        for (inb(DATA); inb(LSR) & LSR_DR; inb(DATA))
            assert_int_equal(inb(IIR), 0xcc);
        assert_int_equal(inb(IIR), 0xc1);
    }
}

static void thre_interrupt_is_cleared_by_the_iir_and_renewed_by_a_write(void **)
{
    connect_irq();
    outb(IER, 0x02);
    assert_int_equal(rig->messages, 1);
    assert_int_equal(inb(IIR), 0x02);
    assert_int_equal(inb(IIR), 0x01);
    send("ab");
    assert_int_equal(rig->messages, 3);
}

static void full_line_holds_back_thre_and_then_the_write(void **)
{
    connect_irq();
    outb(IER, 0x02);
    rig->line_room = 0;
    for (unsigned i = 0; i < 16; i++)
        outb(DATA, alphabet[i]);
    assert_int_equal(try_outb(DATA, 'q'), IO_BUSY);
    assert_int_equal(inb(LSR), 0);
    assert_int_equal(inb(IIR), 0x01);
    linux_clear_fifos();

    rig->line_room = 1;
    outb(DATA, 'q');
    assert_int_equal(rig->messages, 1);
    rig->line_room = RIG_ENDLESS;
    board_poll(&rig->board);
    assert_int_equal(rig->messages, 2);
    assert_string_equal(rig->sent, "abcdefghijklmnopq");
}

static void loopback_is_cut_off_from_the_line_and_the_irq(void **)
{
    route(4, 0x34);
    outb(MCR, 0x18);
    outb(FCR, 0x01);
    outb(IER, 0x01);
    type("line");
    send("loop");
    expect_input("loop");
    assert_int_equal(rig->sent_count + rig->messages, 0);
    outb(MCR, 0x08);
    expect_input("line");
}

static void overrun_loses_the_old_byte_without_fifos_and_the_new_with(void **)
{
    outb(MCR, 0x10);
    send("ab");
    assert_int_equal(inb(LSR), 0x63);
    expect_input("b");
    outb(FCR, 0x01);
    send(alphabet);
    assert_int_equal(inb(LSR), 0x63);
    assert_int_equal(inb(LSR), 0x61);
    expect_input("abcdefghijklmnop");
}

static void fifo_reset_drops_looped_bytes(void **)
{
    outb(MCR, 0x10);
    outb(FCR, 0x01);
    send("ab");
    outb(FCR, 0x03);
    expect_input("");
    send("ab");
    outb(FCR, 0x00);
    expect_input("");
}

static void modem_status_follows_the_mcr_in_loopback(void **)
{
    outb(MCR, 0x10);
    assert_int_equal(inb(MSR), 0x0b);
    assert_int_equal(inb(MSR), 0x00);
    outb(MCR, 0x11);
    assert_int_equal(inb(MSR), 0x22);
    outb(MCR, 0x15);
    assert_int_equal(inb(MSR), 0x60);
    outb(MCR, 0x13);
    assert_int_equal(inb(MSR), 0x35);
}

static void causes_are_reported_in_order_of_priority(void **)
{
    outb(MCR, 0x10);
    outb(IER, 0x0f);
    outb(LCR, 0x43);
    assert_int_equal(inb(IIR), 0x06);
    assert_int_equal(inb(LSR), 0x71);
    assert_int_equal(inb(IIR), 0x04);
    assert_int_equal(inb(DATA), 0);
    assert_int_equal(inb(IIR), 0x02);
    assert_int_equal(inb(IIR), 0x00);
    inb(MSR);
    assert_int_equal(inb(IIR), 0x01);
}

static void echo_loses_nothing_on_a_line_that_stalls(void **)
{
    char text[200] = "";

    for (uint64_t seed = 0; seed < 20; seed++) {
        uint64_t random = seed;

        rig_setup(NULL);
        for (size_t i = 0; i < sizeof(text) - 1; i++)
            text[i] = 1 + random_below(&random, 255);
        rig->line_room = 0;
        type(text);
        linux_open();
        while (inb(LSR) & LSR_DR) {
            uint8_t byte = inb(DATA);

            while (try_outb(DATA, byte) == IO_BUSY)
                rig->line_room = random_below(&random, 24);
            if (random_below(&random, 8) == 0)
                linux_clear_fifos();
            if (random_below(&random, 8) == 0)
                rig_rebuild();
        }
        rig->line_room = RIG_ENDLESS;
        board_poll(&rig->board);
        assert_string_equal(rig->sent, text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(starts_idle_on_a_connected_line),
        RIG_TEST(dlab_puts_the_divisor_over_data_and_ier),
        RIG_TEST(typed_ahead_input_survives_linux_boot),
        RIG_TEST(unread_input_survives_closing_and_probing),
        RIG_TEST(guest_that_only_prints_leaves_input_on_the_line),
        RIG_TEST(polling_guest_gets_input_while_it_echoes),
        RIG_TEST(guest_may_poll_the_iir_without_an_irq),
        RIG_TEST(each_byte_makes_an_edge_without_fifos),
        RIG_TEST(input_below_the_trigger_level_is_a_timeout),
        RIG_TEST(thre_interrupt_is_cleared_by_the_iir_and_renewed_by_a_write),
        RIG_TEST(full_line_holds_back_thre_and_then_the_write),
        RIG_TEST(loopback_is_cut_off_from_the_line_and_the_irq),
        RIG_TEST(overrun_loses_the_old_byte_without_fifos_and_the_new_with),
        RIG_TEST(fifo_reset_drops_looped_bytes),
        RIG_TEST(modem_status_follows_the_mcr_in_loopback),
        RIG_TEST(causes_are_reported_in_order_of_priority),
        RIG_TEST(echo_loses_nothing_on_a_line_that_stalls),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

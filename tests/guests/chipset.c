/*
 * The IOAPIC, the 8259s and the 8254, with the local APIC in xAPIC mode or with `apic=x2apic`.
 * The UART's "transmitter empty" interrupt serves as a line that the guest can raise and lower.
 */
#include "tests/guests/runtime/guest.h"

#define VECTOR_LINE 0x51
#define VECTOR_PIC  0x20
#define IOAPIC_PINS 24

#define ICW1_INIT_WITH_ICW4 0x11
#define ICW4_8086           0x01
#define OCW2_EOI            0x20
#define OCW3_READ_IRR       0x0a
#define OCW3_READ_ISR       0x0b
#define PIC_CASCADE_IRQ     2

#define PORT_B       0x61
#define PORT_B_GATE2 BIT(0)
#define PORT_B_OUT2  BIT(5)

static _Atomic unsigned count, receiver;
static unsigned line_pin;

static void count_without_eoi(struct trap_frame *)
{
    receiver = smp_index();
    count++;
}

static void count_with_eoi(struct trap_frame *frame)
{
    count_without_eoi(frame);
    apic_eoi();
}

static void set_line(bool high)
{
    console_flush();
    outb(COM1 + UART_MCR, MCR_OUT2);
    outb(COM1 + UART_IER, high ? IER_THR_EMPTY : 0);
}

static void route_line(unsigned cpu, uint32_t flags, void (*handler)(struct trap_frame *))
{
    count = 0;
    trap_set_handler(VECTOR_LINE, handler);
    ioapic_route(line_pin, smp_apic_id(cpu), flags | VECTOR_LINE);
}

static void release_line(void)
{
    set_line(false);
    ioapic_route(line_pin, 0, APIC_MASKED);
}

static unsigned settled_count(void)
{
    clock_delay_ms(1);
    take_interrupts();
    return count;
}

static bool remote_irr(void)
{
    return ioapic_read(IOAPIC_ENTRY(line_pin)) & IOAPIC_REMOTE_IRR;
}

static void ioapic_has_24_masked_pins(void)
{
    EXPECT_EQ(ioapic_read(IOAPIC_VERSION) >> 16 & 0xff, IOAPIC_PINS - 1);
    for (unsigned pin = 0; pin < IOAPIC_PINS; pin++)
        EXPECT(ioapic_read(IOAPIC_ENTRY(pin)) & APIC_MASKED);
}

static void ioapic_status_bits_are_read_only(void)
{
    uint32_t entry = APIC_MASKED | APIC_LEVEL | APIC_LOGICAL | VECTOR_LINE;

    ioapic_route(IOAPIC_PINS - 1, 0xa5, entry | APIC_BUSY | IOAPIC_REMOTE_IRR);
    EXPECT_EQ(ioapic_read(IOAPIC_ENTRY(IOAPIC_PINS - 1)), entry);
    EXPECT_EQ(ioapic_read(IOAPIC_ENTRY(IOAPIC_PINS - 1) + 1), 0xa5U << APIC_XAPIC_SHIFT);
}

static void edge_pin_fires_once_for_each_rise(void)
{
    route_line(0, 0, count_with_eoi);
    for (unsigned rises = 1; rises <= 3; rises++) {
        set_line(true);
        EXPECT_EQ(settled_count(), rises);
        EXPECT(!remote_irr() && !apic_test(APIC_TMR, VECTOR_LINE));
        set_line(false);
        EXPECT_EQ(settled_count(), rises);
    }
    release_line();
}

static void masked_edge_is_lost(void)
{
    route_line(0, APIC_MASKED, count_with_eoi);
    set_line(true);
    set_line(false);
    route_line(0, 0, count_with_eoi);
    EXPECT_EQ(settled_count(), 0);
    release_line();
}

static void level_pin_fires_again_after_eoi_while_it_is_high(void)
{
    route_line(0, APIC_LEVEL, count_without_eoi);
    set_line(true);
    EXPECT_EQ(settled_count(), 1);
    EXPECT(remote_irr() && apic_test(APIC_TMR, VECTOR_LINE));
    EXPECT(!apic_test(APIC_IRR, VECTOR_LINE));
    apic_eoi();
    EXPECT_EQ(settled_count(), 2);
    set_line(false);
    EXPECT(remote_irr());
    apic_eoi();
    EXPECT_EQ(settled_count(), 2);
    EXPECT(!remote_irr());
    release_line();
}

static void masked_level_fires_when_it_is_unmasked(void)
{
    route_line(0, APIC_LEVEL | APIC_MASKED, count_without_eoi);
    set_line(true);
    EXPECT_EQ(settled_count(), 0);
    route_line(0, APIC_LEVEL, count_without_eoi);
    EXPECT_EQ(settled_count(), 1);
    set_line(false);
    apic_eoi();
    release_line();
}

static void lower_line_then_eoi(struct trap_frame *frame)
{
    set_line(false);
    apic_eoi();
    count_without_eoi(frame);
}

static void level_pin_reaches_another_cpu_and_takes_its_eoi(void)
{
    route_line(1, APIC_LEVEL, lower_line_then_eoi);
    set_line(true);
    EXPECT_SOON(count == 1);
    EXPECT_EQ(receiver, 1);
    EXPECT(!remote_irr());
    release_line();
}

/* Both bounds hold however long the vCPU is kept from running. */
static void pit_counts_at_its_rate(void)
{
    const unsigned milliseconds = 40;
    uint64_t expected = milliseconds * clock_tsc_khz(), slack = expected / 50;

    outb(PORT_B, PORT_B_GATE2);

    uint64_t before_start = rdtsc();
    pit_program(2, PIT_ONE_SHOT, PIT_TICKS(milliseconds));
    for (uint64_t after_start = rdtsc(), now = after_start; !(inb(PORT_B) & PORT_B_OUT2);
         now = rdtsc()) {
        if (!EXPECT(now - after_start <= expected + slack))
            return;
    }
    EXPECT(rdtsc() - before_start >= expected - slack);
}

static void pit_ticks_through_the_ioapic(void)
{
    count = 0;
    trap_set_handler(VECTOR_LINE, count_with_eoi);
    pit_program(0, PIT_RATE_GENERATOR, PIT_TICKS(2));
    ioapic_route(acpi_isa_pin(PIT_IRQ), smp_apic_id(0), VECTOR_LINE);
    sti();
    EXPECT_SOON(count >= 5);
    ioapic_route(acpi_isa_pin(PIT_IRQ), 0, APIC_MASKED);
    take_interrupts();
}

static void pic_init_chip(uint16_t port, uint8_t first_vector, uint8_t icw3)
{
    outb(port, ICW1_INIT_WITH_ICW4);
    outb(port + PIC_DATA, first_vector);
    outb(port + PIC_DATA, icw3);
    outb(port + PIC_DATA, ICW4_8086);
}

static void pic_init(uint8_t enabled, uint32_t lint0)
{
    count = 0;
    pic_init_chip(PIC_MASTER, VECTOR_PIC, BIT(PIC_CASCADE_IRQ));
    pic_init_chip(PIC_SLAVE, VECTOR_PIC + 8, PIC_CASCADE_IRQ);
    pic_mask_all();
    apic_write(APIC_LVT_LINT0, lint0);
    outb(PIC_MASTER + PIC_DATA, ~enabled);
}

static uint8_t pic_read(uint8_t ocw3)
{
    outb(PIC_MASTER, ocw3);
    return inb(PIC_MASTER);
}

static void count_with_pic_eoi(struct trap_frame *)
{
    count++;
    outb(PIC_MASTER, OCW2_EOI);
}

static void pit_wakes_the_cpu_through_extint(void)
{
    trap_set_handler(VECTOR_PIC + PIT_IRQ, count_with_pic_eoi);
    pit_program(0, PIT_RATE_GENERATOR, PIT_TICKS(2));
    pic_init(BIT(PIT_IRQ), APIC_EXTINT);
    while (count < 5)
        wait_for_interrupt();
    pic_mask_all();
    EXPECT_EQ(pic_read(OCW3_READ_ISR), 0);
}

static void extint_goes_past_the_apics_priorities(void)
{
    trap_set_handler(VECTOR_PIC + COM1_IRQ, count_without_eoi);
    pic_init(BIT(COM1_IRQ), APIC_EXTINT);
    write_cr8(15);
    set_line(true);
    EXPECT(pic_read(OCW3_READ_IRR) & BIT(COM1_IRQ));
    EXPECT_EQ(pic_read(OCW3_READ_ISR), 0);
    EXPECT_EQ(settled_count(), 1);
    EXPECT_EQ(pic_read(OCW3_READ_ISR), BIT(COM1_IRQ));
    EXPECT(!apic_test(APIC_ISR, VECTOR_PIC + COM1_IRQ));
    set_line(false);
    outb(PIC_MASTER, OCW2_EOI);
    EXPECT_EQ(pic_read(OCW3_READ_ISR), 0);
    write_cr8(0);
    pic_mask_all();
}

static void masked_lint0_holds_back_the_pic(void)
{
    trap_set_handler(VECTOR_PIC + COM1_IRQ, count_with_pic_eoi);
    pic_init(BIT(COM1_IRQ), APIC_EXTINT | APIC_MASKED);
    set_line(true);
    EXPECT_EQ(settled_count(), 0);
    apic_write(APIC_LVT_LINT0, APIC_EXTINT);
    EXPECT_EQ(settled_count(), 1);
    set_line(false);
    pic_mask_all();
}

int guest_main(void)
{
    if (boot_option_has("apic", "x2apic"))
        apic_enable_x2apic();
    smp_start_all();
    line_pin = acpi_isa_pin(COM1_IRQ);
    RUN(ioapic_has_24_masked_pins);
    RUN(ioapic_status_bits_are_read_only);
    RUN(edge_pin_fires_once_for_each_rise);
    RUN(masked_edge_is_lost);
    RUN(level_pin_fires_again_after_eoi_while_it_is_high);
    RUN(masked_level_fires_when_it_is_unmasked);
    RUN_IF(smp_count > 1, level_pin_reaches_another_cpu_and_takes_its_eoi);
    RUN(pit_counts_at_its_rate);
    RUN(pit_ticks_through_the_ioapic);
    RUN(pit_wakes_the_cpu_through_extint);
    RUN(extint_goes_past_the_apics_priorities);
    RUN(masked_lint0_holds_back_the_pic);
    return check_status();
}

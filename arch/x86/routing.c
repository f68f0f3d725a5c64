#include "arch/x86/routing.h"

#include "arch/x86/instructions.h"
#include "arch/x86/interrupts.h"
#include "arch/x86/madt.h"
#include "arch/x86/paging.h"
#include "arch/x86/percpu.h"
#include "hv/x86/apic.h"

#define PIC_MASTER     0x20
#define PIC_SLAVE      0xa0
#define PIC_LINES      8
#define PIC_CASCADE    2
#define ICW1_WITH_ICW4 0x11
#define ICW4_8086      0x01
#define OCW1_MASK_ALL  0xff

#define IOAPICVER           1
#define IOAPICVER_MAX_ENTRY BITS(23, 16)
#define IOREDTBL(pin)       (0x10 + 2 * (pin))

struct ioapic_window {
    uint32_t ioregsel, reserved[3], iowin;
};

static const struct acpi_table *madt;

/* Its vectors move too, so that a spurious interrupt does not look like an exception. */
static void disable_pic(uint16_t port, uint8_t first_vector, uint8_t icw3)
{
    outb(port, ICW1_WITH_ICW4);
    outb(port + 1, first_vector);
    outb(port + 1, icw3);
    outb(port + 1, ICW4_8086);
    outb(port + 1, OCW1_MASK_ALL);
}

static uint32_t read_register(volatile struct ioapic_window *window, unsigned index)
{
    window->ioregsel = index;
    return window->iowin;
}

static void write_register(volatile struct ioapic_window *window, unsigned index, uint32_t value)
{
    window->ioregsel = index;
    window->iowin = value;
}

/* Returns its number of pins: 0 if the firmware lists one that is not there. */
static unsigned open_ioapic(struct madt_ioapic ioapic, volatile struct ioapic_window **window)
{
    *window = paging_map_device(ioapic.address, sizeof(**window));

    uint32_t version = *window ? read_register(*window, IOAPICVER) : UINT32_MAX;

    return version == UINT32_MAX ? 0 : field_get(version, IOAPICVER_MAX_ENTRY) + 1;
}

static void mask_pins(struct madt_ioapic ioapic)
{
    volatile struct ioapic_window *window;

    for (unsigned pin = open_ioapic(ioapic, &window); pin-- > 0;) {
        /* A pin that raises SMIs belongs to the firmware. */
        if (field_get(read_register(window, IOREDTBL(pin)), APIC_DELIVERY_MODE) != APIC_SMI)
            write_register(window, IOREDTBL(pin), APIC_MASKED);
    }
}

void routing_init(const struct acpi_table *table)
{
    struct madt_ioapic ioapic;

    madt = table;
    disable_pic(PIC_MASTER, VECTOR_PIC, BIT(PIC_CASCADE));
    disable_pic(PIC_SLAVE, VECTOR_PIC + PIC_LINES, PIC_CASCADE);
    for (unsigned i = 0; madt_ioapic(madt, i, &ioapic); i++)
        mask_pins(ioapic);
}

bool routing_connect_isa(uint8_t irq, uint8_t vector)
{
    struct madt_line line = madt_isa_line(madt, irq);
    uint32_t destination = percpu_of(0)->apic_id;
    struct madt_ioapic ioapic;

    for (unsigned i = 0; destination < XAPIC_BROADCAST && madt_ioapic(madt, i, &ioapic); i++) {
        volatile struct ioapic_window *window;
        uint32_t pin = line.gsi - ioapic.first_gsi;

        if (pin >= open_ioapic(ioapic, &window))
            continue;
        write_register(window, IOREDTBL(pin) + 1, field_make(destination, XAPIC_ID));
        write_register(window, IOREDTBL(pin),
                       vector | (line.active_low ? APIC_ACTIVE_LOW : 0) |
                           (line.level ? APIC_LEVEL : 0));
        return true;
    }
    return false;
}

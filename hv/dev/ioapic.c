#include "hv/dev/ioapic.h"

/* Offsets in the page. */
#define IOREGSEL 0x00
#define IOWIN    0x10
#define IOEOI    0x40

/* Registers behind the window. Each redirection entry takes two. */
#define IOAPICID  0x00
#define IOAPICVER 0x01
#define IOAPICARB 0x02
#define IOREDTBL  0x10

#define ID_FIELD          BITS(27, 24)
#define VERSION           0x20
#define VERSION_MAX_ENTRY BITS(23, 16)

#define ENTRY_REMOTE_IRR  BIT(14)
#define ENTRY_DESTINATION BITS(63, 56)
#define ENTRY_WRITABLE                                                                             \
    (APIC_VECTOR | APIC_DELIVERY_MODE | APIC_LOGICAL | APIC_ACTIVE_LOW | APIC_LEVEL |              \
     APIC_MASKED | ENTRY_DESTINATION)

#define VALID_MODES                                                                                \
    (BIT(APIC_FIXED) | BIT(APIC_LOWEST_PRIORITY) | BIT(APIC_SMI) | BIT(APIC_NMI) |                 \
     BIT(APIC_INIT) | BIT(APIC_EXTINT))

static const struct state_field ioapic_fields[] = {
    STATE_INTEGERS(struct ioapic, entries),  STATE_INTEGERS(struct ioapic, repeats),
    STATE_INTEGER(struct ioapic, asserted),  STATE_INTEGER(struct ioapic, paused),
    STATE_INTEGER(struct ioapic, pause_end), STATE_INTEGER(struct ioapic, id),
    STATE_INTEGER(struct ioapic, select),
};
const struct state_table ioapic_state = STATE_TABLE("ioapic", ioapic_fields);

/* The other delivery modes get no EOI, and are edge-triggered whatever the entry says. */
static bool is_level_triggered(uint64_t entry)
{
    return entry & APIC_LEVEL && field_get(entry, APIC_DELIVERY_MODE) <= APIC_LOWEST_PRIORITY;
}

bool ioapic_awaits_edge(const struct ioapic *ioapic, unsigned pin)
{
    uint64_t entry = ioapic->entries[pin];

    return !(entry & (APIC_MASKED | ENTRY_REMOTE_IRR)) &&
           VALID_MODES & BIT(field_get(entry, APIC_DELIVERY_MODE));
}

static void send(struct ioapic *ioapic, unsigned pin)
{
    if (!ioapic_awaits_edge(ioapic, pin))
        return;

    uint64_t entry = ioapic->entries[pin];
    uint32_t destination = field_get(entry, ENTRY_DESTINATION);
    struct apic_message message = {
        .destination = destination == XAPIC_BROADCAST ? X2APIC_BROADCAST : destination,
        .vector = field_get(entry, APIC_VECTOR),
        .mode = field_get(entry, APIC_DELIVERY_MODE),
        .logical = entry & APIC_LOGICAL,
        .level = is_level_triggered(entry),
    };

    if (ioapic->deliver(ioapic, message) && message.level)
        ioapic->entries[pin] |= ENTRY_REMOTE_IRR;
}

static void sample_level(struct ioapic *ioapic, unsigned pin)
{
    if (is_level_triggered(ioapic->entries[pin]) && ioapic->asserted & ~ioapic->paused & BIT(pin))
        send(ioapic, pin);
}

void ioapic_set_pin(struct ioapic *ioapic, unsigned pin, bool asserted)
{
    if (!asserted) {
        ioapic->asserted &= ~BIT(pin);
        ioapic->paused &= ~BIT(pin);
        ioapic->repeats[pin] = 0;
    } else if (!(ioapic->asserted & BIT(pin))) {
        ioapic->asserted |= BIT(pin);
        send(ioapic, pin);
    }
}

static void repeat(struct ioapic *ioapic, unsigned pin, uint64_t now)
{
    if (ioapic->repeats[pin] < IOAPIC_STORM_REPEATS) {
        ioapic->repeats[pin]++;
        sample_level(ioapic, pin);
        return;
    }
    if (!ioapic->paused)
        ioapic->pause_end = now + IOAPIC_STORM_PAUSE;
    ioapic->paused |= BIT(pin);
}

void ioapic_end_of_interrupt(struct ioapic *ioapic, uint8_t vector, uint64_t now)
{
    for (unsigned pin = 0; pin < PLATFORM_IOAPIC_PINS; pin++) {
        if ((ioapic->entries[pin] & (ENTRY_REMOTE_IRR | APIC_VECTOR)) !=
            (ENTRY_REMOTE_IRR | vector))
            continue;
        ioapic->entries[pin] &= ~ENTRY_REMOTE_IRR;
        if (ioapic->asserted & BIT(pin))
            repeat(ioapic, pin, now);
    }
}

uint64_t ioapic_deadline(const struct ioapic *ioapic)
{
    return ioapic->paused ? ioapic->pause_end : NEVER;
}

void ioapic_poll(struct ioapic *ioapic, uint64_t now)
{
    uint32_t paused = ioapic->paused;

    if (now < ioapic_deadline(ioapic))
        return;
    ioapic->paused = 0;
    for (unsigned pin = 0; pin < PLATFORM_IOAPIC_PINS; pin++) {
        if (paused & BIT(pin))
            sample_level(ioapic, pin);
    }
}

static bool selects_entry(const struct ioapic *ioapic)
{
    return ioapic->select >= IOREDTBL && ioapic->select < IOREDTBL + 2 * PLATFORM_IOAPIC_PINS;
}

static unsigned selected_pin(const struct ioapic *ioapic)
{
    return (ioapic->select - IOREDTBL) / 2;
}

static uint64_t selected_half(const struct ioapic *ioapic)
{
    return ioapic->select % 2 ? BITS(63, 32) : BITS(31, 0);
}

static uint32_t read_window(const struct ioapic *ioapic)
{
    if (selects_entry(ioapic))
        return field_get(ioapic->entries[selected_pin(ioapic)], selected_half(ioapic));
    if (ioapic->select == IOAPICID || ioapic->select == IOAPICARB)
        return field_make(ioapic->id, ID_FIELD);
    if (ioapic->select == IOAPICVER)
        return field_make(PLATFORM_IOAPIC_PINS - 1, VERSION_MAX_ENTRY) | VERSION;
    return 0;
}

static void write_entry(struct ioapic *ioapic, uint32_t value)
{
    unsigned pin = selected_pin(ioapic);
    uint64_t half = selected_half(ioapic), changed = half & ENTRY_WRITABLE;
    uint64_t entry = (ioapic->entries[pin] & ~changed) | (field_make(value, half) & changed);

    /* Systems that know no EOI register clear remote IRR by going to edge and back. */
    if (!is_level_triggered(entry))
        entry &= ~ENTRY_REMOTE_IRR;
    ioapic->entries[pin] = entry;
    sample_level(ioapic, pin);
}

uint32_t ioapic_read(const struct ioapic *ioapic, unsigned offset)
{
    if (offset == IOREGSEL)
        return ioapic->select;
    return offset == IOWIN ? read_window(ioapic) : 0;
}

void ioapic_write(struct ioapic *ioapic, unsigned offset, uint32_t value, uint64_t now)
{
    if (offset == IOREGSEL)
        ioapic->select = value;
    else if (offset == IOEOI)
        ioapic_end_of_interrupt(ioapic, field_get(value, APIC_VECTOR), now);
    else if (offset == IOWIN && selects_entry(ioapic))
        write_entry(ioapic, value);
    else if (offset == IOWIN && ioapic->select == IOAPICID)
        ioapic->id = field_get(value, ID_FIELD);
}

void ioapic_init(struct ioapic *ioapic, ioapic_deliver *deliver)
{
    *ioapic = (struct ioapic){.deliver = deliver, .id = PLATFORM_IOAPIC_ID};
    for (unsigned pin = 0; pin < PLATFORM_IOAPIC_PINS; pin++)
        ioapic->entries[pin] = APIC_MASKED;
}

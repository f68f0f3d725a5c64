/* An I/O APIC: the 82093AA, with the EOI register of version 0x20.
 *
 * The owner serializes all calls, and looks at ioapic_deadline() after a write or an EOI. `now` is
 * the VM's clock. */
#pragma once

#include "hv/lib/state.h"
#include "hv/platform.h"
#include "hv/x86/apic.h"

#define IOAPIC_SIZE PAGE_SIZE

/* A level-triggered pin that is still asserted after this many EOIs in a row is not being
 * serviced. Until it falls, it is sent again only after a pause. */
#define IOAPIC_STORM_REPEATS 100
#define IOAPIC_STORM_PAUSE   NS_PER_MS

struct ioapic;

/* Returns whether a local APIC accepted. Must not call back. */
typedef bool ioapic_deliver(struct ioapic *ioapic, struct apic_message message);

struct ioapic {
    ioapic_deliver *deliver;
    uint64_t entries[PLATFORM_IOAPIC_PINS];
    uint8_t repeats[PLATFORM_IOAPIC_PINS];
    uint32_t asserted, paused; /* a bit for each pin */
    uint64_t pause_end;
    uint8_t id, select;
};

extern const struct state_table ioapic_state;

void ioapic_init(struct ioapic *ioapic, ioapic_deliver *deliver);

/* `offset` is a multiple of four. */
uint32_t ioapic_read(const struct ioapic *ioapic, unsigned offset);
void ioapic_write(struct ioapic *ioapic, unsigned offset, uint32_t value, uint64_t now);

/* Whatever polarity the guest has chosen for the pin. */
void ioapic_set_pin(struct ioapic *ioapic, unsigned pin, bool asserted);

/* False if a rise of the pin would send nothing. */
bool ioapic_awaits_edge(const struct ioapic *ioapic, unsigned pin);

void ioapic_end_of_interrupt(struct ioapic *ioapic, uint8_t vector, uint64_t now);

/* When ioapic_poll() next has something to do. */
uint64_t ioapic_deadline(const struct ioapic *ioapic);
void ioapic_poll(struct ioapic *ioapic, uint64_t now);

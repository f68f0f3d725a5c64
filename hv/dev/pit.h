/* The 8254 interval timer, and port 0x61, which has counter 2's gate and output.
 *
 * Nothing ticks: counts and outputs are computed from `now`, the VM's clock. The owner serializes
 * all calls, and looks at pit_deadline() after a write. */
#pragma once

#include "hv/lib/state.h"

#define PIT_HZ       1193182
#define PIT_COUNTERS 3
#define PIT_PORTS    4

/* Interrupts are at least this far apart. Those that come sooner are delayed, and merge. */
#define PIT_MIN_PERIOD (100 * NS_PER_US)

/* Times are in ticks of PIT_HZ. */
struct pit_counter {
    uint64_t started;   /* when `initial` was, or will be, loaded */
    uint64_t suspended; /* when the gate stopped the count, or NEVER */
    uint64_t reload;    /* when `count` replaces `initial` in a periodic mode, or NEVER */
    uint16_t count;     /* as last written */
    uint16_t initial;   /* what the counter runs down from, or shows while it is not `counting` */
    uint16_t latch;
    uint8_t control;
    uint8_t has_count;  /* one has been written since the control word */
    uint8_t null_count; /* and it has yet to become `initial` */
    uint8_t counting;
    uint8_t low_byte, writing_high, reading_high;
    uint8_t count_latched, status_latched, status;
};

struct pit {
    struct pit_counter counters[PIT_COUNTERS];
    uint64_t next_rise;   /* of counter 0's output, in nanoseconds; past if it is still owed */
    uint64_t quiet_until; /* PIT_MIN_PERIOD after the last interrupt */
    uint8_t port_b;
};

extern const struct state_table pit_state;

void pit_init(struct pit *pit);

/* `offset` is below PIT_PORTS. */
uint8_t pit_read(struct pit *pit, unsigned offset, uint64_t now);
void pit_write(struct pit *pit, unsigned offset, uint8_t value, uint64_t now);
uint8_t pit_read_port_b(struct pit *pit, uint64_t now);
void pit_write_port_b(struct pit *pit, uint8_t value, uint64_t now);

/* When pit_take_interrupt() next returns true. */
static inline uint64_t pit_deadline(const struct pit *pit)
{
    return MAX(pit->next_rise, pit->quiet_until);
}

/* Whether counter 0's output has risen, however often, since this last returned true. */
bool pit_take_interrupt(struct pit *pit, uint64_t now);

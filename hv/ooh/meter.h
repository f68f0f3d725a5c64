/* The host's own use of the CPU's log: counts the pages that a VM writes. The VM's job calls, while
 * the VM runs or is paused. */
#pragma once

#include "hv/mem/watch.h"

/* Zeroed, it is off. */
struct meter {
    bool on;
    uint64_t pages; /* between the last two readings */

    enum {
        METER_GATHER,
        METER_SWEEP,
        METER_FLUSH
    } phase;
    uint64_t cursor, generation;
    bool starved;
};

/* One step of a reading, which also turns the meter on, or of turning it off. STATUS_BUSY until
 * done. After STATUS_NO_MEMORY it is off. */
[[nodiscard]] enum status meter_step(struct meter *meter, struct stage2 *memory, bool on);

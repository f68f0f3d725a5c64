/*
 * The parts of a guest's state that the steady guest watches. `load` gives a part new values, all
 * derived from a stamp, and `check` expects to find those. Both run with interrupts off.
 */
#pragma once

#include "tests/guests/runtime/guest.h"

struct part {
    void (*load)(uint64_t stamp);
    void (*check)(uint64_t stamp);
    bool boot_cpu_only;
};

extern const struct part state_parts[];
extern const size_t state_part_count;

/* Once on each CPU. */
void state_prepare_cpu(uint64_t seed);

/* The TSC's rate, and waiting by it. */
#pragma once

#include "hv/lib/base.h"

/* On the boot CPU, before any of the waits. `pm_timer` is the ACPI timer's port, or 0. */
void tsc_init(uint16_t pm_timer);

/* Its steps. Each returns a rate in Hz, or 0 if it has none. Measuring takes 50 ms, against the PM
 * timer, or against the 8254 if that is absent or dead. */
uint64_t tsc_measure(uint16_t pm_timer);
uint64_t tsc_choose_rate(uint64_t claimed, uint64_t measured);

/* Another counter's value, and the TSC at that moment. */
struct tsc_sample {
    uint64_t tsc;
    uint32_t count;
};

struct tsc_sample tsc_sample(uint32_t (*read_counter)(void));

/* The TSC's value in `ns` nanoseconds. */
uint64_t tsc_after(uint64_t ns);
void tsc_delay(uint64_t ns);

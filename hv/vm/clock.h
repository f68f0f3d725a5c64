/* A VM's one clock, from which its TSCs and all its timers derive. It counts host ticks, and stops
 * while the vCPUs do. Only the VM's job starts and stops it, while no vCPU runs. */
#pragma once

#include "hv/host.h"
#include "hv/lib/scale.h"
#include "hv/lib/state.h"

struct vm_clock {
    uint64_t hz;
    uint64_t stopped_at;

    /* clock_start() derives the rest. */
    uint64_t offset; /* from host time; wraps */
    struct scale to_ns, to_apic_bus, from_apic_bus;
};

extern const struct state_table clock_state;

void clock_init(struct vm_clock *clock);
void clock_start(struct vm_clock *clock);
void clock_stop(struct vm_clock *clock);

/* These two are for a running clock. */
static inline uint64_t clock_now(const struct vm_clock *clock)
{
    return host_now() + clock->offset;
}

/* The host's time when the clock shows `ticks`, which is not before it was started. */
static inline uint64_t clock_to_host(const struct vm_clock *clock, uint64_t ticks)
{
    return ticks > INT64_MAX ? NEVER : ticks - clock->offset;
}

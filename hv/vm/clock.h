/* A VM's one clock, from which its TSCs and all its timers derive. It counts host ticks, and stops
 * while the vCPUs do. Only the VM's job starts and stops it, while no vCPU runs. */
#pragma once

#include "hv/host.h"
#include "hv/lib/scale.h"
#include "hv/lib/state.h"

struct vm_clock {
    uint64_t hz;
    uint64_t stopped_at;

    /* For calibration.c, which holds the clock at `stopped_at` while the only vCPU runs. */
    bool may_hold;
    uint32_t steps_left;

    /* clock_start() derives the rest. */
    uint64_t offset; /* from host time; wraps */
    struct scale to_ns, to_apic_bus, from_apic_bus;
};

extern const struct state_table clock_state;

void clock_init(struct vm_clock *clock);
void clock_start(struct vm_clock *clock);
void clock_stop(struct vm_clock *clock);

static inline bool clock_is_held(const struct vm_clock *clock)
{
    return clock->steps_left;
}

/* These two are for a clock that has been started. */
static inline uint64_t clock_now(const struct vm_clock *clock)
{
    return unlikely(clock_is_held(clock)) ? clock->stopped_at : host_now() + clock->offset;
}

/* The host's time when the clock shows `ticks`, which is not before it was started. */
static inline uint64_t clock_to_host(const struct vm_clock *clock, uint64_t ticks)
{
    return ticks > INT64_MAX ? NEVER : ticks - clock->offset;
}

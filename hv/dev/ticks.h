/* Exact conversions between nanoseconds and the ticks of a crystal. With a constant `hz` the
 * compiler turns the divisions into multiplications. */
#pragma once

#include "hv/lib/base.h"

/* How many ticks have passed at `time`. */
static inline uint64_t ticks_at(uint64_t time, uint64_t hz)
{
    return time / NS_PER_SECOND * hz + time % NS_PER_SECOND * hz / NS_PER_SECOND;
}

/* The first time at which ticks_at() gives `tick`. */
static inline uint64_t time_of_tick(uint64_t tick, uint64_t hz)
{
    if (tick == NEVER)
        return NEVER;
    return tick / hz * NS_PER_SECOND + (tick % hz * NS_PER_SECOND + hz - 1) / hz;
}

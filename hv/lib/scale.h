/* Converts counts between two clocks with one multiplication. */
#pragma once

#include "hv/lib/base.h"

#define SCALE_SHIFT 48

/* A ratio below 65,536, in fixed point. */
struct scale {
    uint64_t factor;
};

/* Both rates are below 2^47. Rounds down. */
struct scale scale_between(uint64_t from_hz, uint64_t to_hz);

/* Rounds down, and gives NEVER where the result does not fit. */
static inline uint64_t scale_apply(struct scale scale, uint64_t count)
{
    unsigned __int128 result = ((unsigned __int128)count * scale.factor) >> SCALE_SHIFT;

    return result >> 64 ? NEVER : (uint64_t)result;
}

/* The least count that scale_apply() takes to `result` or beyond: a deadline is never early. */
uint64_t scale_invert(struct scale scale, uint64_t result);

/* The byte lanes of a 32-bit register that an access of `size` bytes at `address` covers. */
#pragma once

#include "hv/lib/base.h"

#define LANES 4

/* `size` is from 1 to 8. */
static inline uint64_t all_ones(unsigned size)
{
    return BITS(8 * size - 1, 0);
}

/* Whether the access lies within one register. The two below need that. */
static inline bool lanes_fit(uint64_t address, unsigned size)
{
    return address % LANES + size <= LANES;
}

static inline uint32_t lanes_get(uint32_t word, uint64_t address, unsigned size)
{
    return word >> 8 * (address % LANES) & all_ones(size);
}

static inline uint32_t lanes_set(uint32_t word, uint64_t address, unsigned size, uint32_t value)
{
    uint64_t mask = all_ones(size) << 8 * (address % LANES);

    return (word & ~mask) | field_make(value, mask);
}

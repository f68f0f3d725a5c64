/* A queue of bytes. One producer and one consumer need no lock; more of either bring their own. */
#pragma once

#include "hv/lib/base.h"

struct ring {
    uint8_t *bytes;
    uint32_t size;                  /* a power of two */
    _Atomic uint32_t written, read; /* run freely and wrap */
};

#define RING_OVER(array) ((struct ring){.bytes = (array), .size = sizeof(array)})

static inline uint32_t ring_used(const struct ring *ring)
{
    return ring->written - ring->read;
}

static inline uint32_t ring_room(const struct ring *ring)
{
    return ring->size - ring_used(ring);
}

[[nodiscard]] static inline bool ring_put(struct ring *ring, uint8_t byte)
{
    uint32_t at = ring->written;

    if (ring_room(ring) == 0)
        return false;
    ring->bytes[at & (ring->size - 1)] = byte;
    ring->written = at + 1;
    return true;
}

[[nodiscard]] static inline bool ring_get(struct ring *ring, uint8_t *byte)
{
    uint32_t at = ring->read;

    if (ring_used(ring) == 0)
        return false;
    *byte = ring->bytes[at & (ring->size - 1)];
    ring->read = at + 1;
    return true;
}

/* What the tests of hv/mem share. */
#pragma once

#include "hv/platform.h"
#include "tests/unit/fake/host.h"
#include "tests/unit/fake/memory.h"
#include "tests/unit/unit.h"

#define POISON 0x5452414e534f4d21

static inline uint64_t *word_at(hpa_t start, uint64_t offset)
{
    return hpa_to_pointer(hpa(start.raw + offset));
}

/* Takes every free page of the heap, and returns them as a chain for release_heap(). */
static inline void **exhaust_heap(void)
{
    void **chain = NULL;

    for (size_t size = FRAME_SIZE; size >= PAGE_SIZE; size /= 8) {
        for (void **block; (block = heap_alloc(size, 0, NULL)); chain = block) {
            block[0] = chain;
            block[1] = (void *)size;
        }
    }
    return chain;
}

static inline void release_heap(void **chain)
{
    for (void **next; chain; chain = next) {
        next = chain[0];
        heap_free(chain, (size_t)chain[1], NULL);
    }
}

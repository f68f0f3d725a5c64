/* SPDX-License-Identifier: MIT */
#include "memory.h"

#include <stdatomic.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#define AREA_SIZE (UINT64_C(1) << 40)

/*
 * Left to itself, Linux would put the pages in a hole that the program has just made in a tracked
 * range, or merge them with a neighbour, all of which then counts as soft-dirty. So ask for a place
 * far from the program's mappings, and as random as its stack.
 */
static void *next_hint(size_t size)
{
    static atomic_uint_least64_t used;
    uint64_t offset = atomic_fetch_add(&used, size + 2 * TRANSOM_PAGE_SIZE) % AREA_SIZE;

    return (void *)((getauxval(AT_RANDOM) / 2 + offset) & -TRANSOM_PAGE_SIZE);
}

void *transom_allocate(size_t size)
{
    void *memory =
        mmap(next_hint(size), size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    return memory == MAP_FAILED ? NULL : memory;
}

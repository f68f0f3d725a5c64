/* A set of physical addresses, for the time before there is a heap. Zeroed, it is empty.
 * A set that runs out of room loses addresses and never gains any, which is safe for free RAM. */
#pragma once

#include "hv/lib/base.h"

#define RANGES_LIMIT    BIT(47) /* what a one-to-one map with four levels can reach */
#define RANGES_CAPACITY 512

struct ranges {
    unsigned count;
    struct address_range {
        uint64_t start, end;
    } at[RANGES_CAPACITY]; /* in order; none is empty, and no two touch */
};

void ranges_add(struct ranges *set, uint64_t start, uint64_t end);

/* Removes every page that holds a byte of the range. */
void ranges_remove_pages(struct ranges *set, uint64_t start, uint64_t end);

bool ranges_overlap(const struct ranges *set, uint64_t start, uint64_t end);
uint64_t ranges_size(const struct ranges *set);

/* SPDX-License-Identifier: MIT */
#include "pagemap.h"

#include <stdbool.h>
#include <sys/param.h>

/* The index of the first range that ends after the address. */
static size_t first_after(struct changes changes, uint64_t address)
{
    size_t low = 0, high = changes.count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (changes.ranges[middle].end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

void pagemap_mark_entries(struct changes changes, uint64_t address, uint64_t *entries, size_t count)
{
    uint64_t end = address + count * PAGEMAP_PAGE_SIZE;

    for (size_t i = 0; i < count; i++)
        entries[i] &= ~PAGEMAP_SOFT_DIRTY;
    for (size_t next = first_after(changes, address);
         next < changes.count && changes.ranges[next].start < end; next++) {
        size_t first = (MAX(changes.ranges[next].start, address) - address) / PAGEMAP_PAGE_SIZE;
        size_t limit = (MIN(changes.ranges[next].end, end) - address) / PAGEMAP_PAGE_SIZE;

        for (size_t i = first; i < limit; i++)
            entries[i] |= PAGEMAP_SOFT_DIRTY;
    }
}

/* The longest start of the region that has either all changed or not at all. */
static struct scan_region first_piece(struct changes changes, struct scan_region region)
{
    size_t next = first_after(changes, region.start);

    region.categories &= ~SCAN_SOFT_DIRTY;
    if (next == changes.count)
        return region;

    struct transom_range range = changes.ranges[next];
    bool changed = range.start <= region.start;

    region.end = MIN(region.end, changed ? range.end : range.start);
    region.categories |= changed ? SCAN_SOFT_DIRTY : 0;
    return region;
}

size_t pagemap_mark_regions(struct changes changes, const struct scan_region *found, size_t count,
                            struct scan_request *request)
{
    struct scan_region *vector = (struct scan_region *)request->vec;
    size_t used = 0;

    for (size_t i = 0; i < count; i++) {
        for (struct scan_region rest = found[i]; rest.start < rest.end; used++) {
            if (used == request->vec_len) {
                request->walk_end = rest.start;
                return used;
            }
            vector[used] = first_piece(changes, rest);
            rest.start = vector[used].end;
        }
    }
    return used;
}

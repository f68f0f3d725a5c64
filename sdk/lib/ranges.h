/* SPDX-License-Identifier: MIT */
/*
 * A growing list of address ranges, in memory straight from mmap, so that it is safe to use with
 * the world stopped. It has no lock. "Normal" means sorted, with no two ranges touching.
 */
#ifndef TRANSOM_LIB_RANGES_H
#define TRANSOM_LIB_RANGES_H

#include <stdbool.h>
#include <transom/track.h>

struct range_list {
    struct transom_range *items;
    size_t count, capacity;
    bool widened; /* memory ran out, so the list covers more than was added */
};

/* Returns 0 or transom_fail(). */
int transom_ranges_init(struct range_list *list);

/* Also takes a list that is all zero. */
void transom_ranges_free(struct range_list *list);

void transom_ranges_clear(struct range_list *list);

/* Makes room for `more` items, for a caller that fills them in itself. It may move them all. */
bool transom_ranges_reserve(struct range_list *list, size_t more);

/* Never fails: a list that cannot grow becomes one range that covers everything in it. */
void transom_ranges_add(struct range_list *list, uint64_t start, uint64_t end);

void transom_ranges_add_all(struct range_list *list, const struct range_list *from);

/* Adds what is in `from` but not in `without`. Both must be normal. */
void transom_ranges_add_difference(struct range_list *list, const struct range_list *from,
                                   const struct range_list *without);

/* Makes the list normal. That takes one pass if it is in order already. */
void transom_ranges_normalize(struct range_list *list);

/* Drops what lies outside the bounds from a normal list. */
void transom_ranges_clip(struct range_list *list, uint64_t start, uint64_t end);

/* Whether a normal list has all of a range. */
bool transom_ranges_cover(const struct range_list *list, uint64_t start, uint64_t end);

void transom_ranges_swap(struct range_list *a, struct range_list *b);

#endif

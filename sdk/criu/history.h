/* SPDX-License-Identifier: MIT */
/* The last collection that reported each page. It needs at most one entry for each page that has
 * ever changed, however many collections there are. */
#pragma once

#include <stdbool.h>
#include <transom/track.h>

struct history_entry {
    uint64_t start, end;
    uint64_t collection;
};

/* All zero is an empty history. The entries are sorted and disjoint, and come from malloc. */
struct history {
    struct history_entry *entries;
    size_t count;
};

/* The ranges are sorted and disjoint. False if there is no memory; the history is then unchanged.
 */
bool history_add(struct history *history, const struct transom_range *ranges, size_t count,
                 uint64_t collection);

/* Writes what later collections have reported, sorted and merged, and returns the number of ranges.
 * `ranges` has room for history->count. */
size_t history_since(const struct history *history, uint64_t collection,
                     struct transom_range *ranges);

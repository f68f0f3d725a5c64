/* SPDX-License-Identifier: MIT */
#include "history.h"

#include <stdlib.h>
#include <sys/param.h>

/* Appends what lies between `from` and `to` of the old entries. `next` is the first of them that
 * may reach beyond `from`; returns the same for `to`. */
static size_t carry_over(struct history *merged, const struct history *old, size_t next,
                         uint64_t from, uint64_t to)
{
    for (; next < old->count && old->entries[next].start < to; next++) {
        const struct history_entry *entry = &old->entries[next];
        struct history_entry part = {MAX(entry->start, from), MIN(entry->end, to),
                                     entry->collection};

        if (part.start < part.end)
            merged->entries[merged->count++] = part;
        if (entry->end > to)
            break;
    }
    return next;
}

bool history_add(struct history *history, const struct transom_range *ranges, size_t count,
                 uint64_t collection)
{
    if (count == 0)
        return true;

    /* Each range adds itself, and may cut an old entry in two. */
    size_t most = history->count + 2 * count;
    struct history merged = {.entries = reallocarray(NULL, most, sizeof(*merged.entries))};
    uint64_t done = 0;
    size_t next = 0;

    if (!merged.entries)
        return false;
    for (size_t i = 0; i < count; i++) {
        next = carry_over(&merged, history, next, done, ranges[i].start);
        merged.entries[merged.count++] =
            (struct history_entry){ranges[i].start, ranges[i].end, collection};
        done = ranges[i].end;
    }
    carry_over(&merged, history, next, done, UINT64_MAX);
    free(history->entries);
    *history = merged;
    return true;
}

size_t history_since(const struct history *history, uint64_t collection,
                     struct transom_range *ranges)
{
    size_t count = 0;

    for (size_t i = 0; i < history->count; i++) {
        const struct history_entry *entry = &history->entries[i];

        if (entry->collection <= collection)
            continue;
        if (count > 0 && ranges[count - 1].end == entry->start)
            ranges[count - 1].end = entry->end;
        else
            ranges[count++] = (struct transom_range){entry->start, entry->end};
    }
    return count;
}

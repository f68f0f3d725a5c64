#include "arch/x86/ranges.h"

#include "hv/lib/addr.h"
#include "hv/lib/string.h"

static uint64_t size_of(struct address_range range)
{
    return range.end > range.start ? range.end - range.start : 0;
}

static void erase(struct ranges *set, unsigned index)
{
    set->count--;
    memmove(&set->at[index], &set->at[index + 1], (set->count - index) * sizeof(set->at[0]));
}

static unsigned smallest(const struct ranges *set)
{
    unsigned found = 0;

    for (unsigned i = 1; i < set->count; i++) {
        if (size_of(set->at[i]) < size_of(set->at[found]))
            found = i;
    }
    return found;
}

/* `range` touches no other. A full set gives up its smallest range. */
static void insert(struct ranges *set, struct address_range range)
{
    if (!size_of(range))
        return;
    if (set->count == RANGES_CAPACITY) {
        unsigned victim = smallest(set);

        if (size_of(range) <= size_of(set->at[victim]))
            return;
        erase(set, victim);
    }

    unsigned index = set->count++;

    for (; index > 0 && set->at[index - 1].start > range.start; index--)
        set->at[index] = set->at[index - 1];
    set->at[index] = range;
}

/* Takes out every range that overlaps or touches `range`, and returns the span of them all. */
static struct address_range absorb(struct ranges *set, struct address_range range)
{
    for (unsigned i = set->count; i-- > 0;) {
        if (set->at[i].start > range.end || set->at[i].end < range.start)
            continue;
        range.start = MIN(range.start, set->at[i].start);
        range.end = MAX(range.end, set->at[i].end);
        erase(set, i);
    }
    return range;
}

void ranges_add(struct ranges *set, uint64_t start, uint64_t end)
{
    if (start < end)
        insert(set, absorb(set, (struct address_range){start, end}));
}

void ranges_remove_pages(struct ranges *set, uint64_t start, uint64_t end)
{
    if (start >= end)
        return;

    struct address_range hole = {align_down(start, PAGE_SIZE), align_up(end, PAGE_SIZE)};
    struct address_range span = absorb(set, hole);

    insert(set, (struct address_range){span.start, hole.start});
    insert(set, (struct address_range){hole.end, span.end});
}

bool ranges_overlap(const struct ranges *set, uint64_t start, uint64_t end)
{
    for (unsigned i = 0; i < set->count; i++) {
        if (MAX(start, set->at[i].start) < MIN(end, set->at[i].end))
            return true;
    }
    return false;
}

uint64_t ranges_size(const struct ranges *set)
{
    uint64_t size = 0;

    for (unsigned i = 0; i < set->count; i++)
        size += size_of(set->at[i]);
    return size;
}

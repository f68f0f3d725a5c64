/* SPDX-License-Identifier: MIT */
#include "ranges.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "error.h"
#include "memory.h"

#define FIRST_CAPACITY 1024

/* The second half is for sorting, which thus cannot run out of memory. */
static size_t mapping_size(size_t capacity)
{
    return 2 * capacity * sizeof(struct transom_range);
}

int transom_ranges_init(struct range_list *list)
{
    void *items = transom_allocate(mapping_size(FIRST_CAPACITY));

    if (!items)
        return transom_fail(errno, "cannot allocate a list of ranges: %m");
    *list = (struct range_list){.items = items, .capacity = FIRST_CAPACITY};
    return 0;
}

void transom_ranges_free(struct range_list *list)
{
    if (list->items)
        munmap(list->items, mapping_size(list->capacity));
    *list = (struct range_list){0};
}

void transom_ranges_clear(struct range_list *list)
{
    list->count = 0;
    list->widened = false;
}

/* Not mremap, which refuses a mapping that userfaultfd's registration has split in two. */
bool transom_ranges_reserve(struct range_list *list, size_t more)
{
    if (more <= list->capacity - list->count)
        return true;

    size_t capacity = list->capacity;

    while (capacity - list->count < more)
        capacity *= 2;

    void *items = transom_allocate(mapping_size(capacity));

    if (!items)
        return false;
    memcpy(items, list->items, list->count * sizeof(*list->items));
    munmap(list->items, mapping_size(list->capacity));
    list->items = items;
    list->capacity = capacity;
    return true;
}

static void collapse(struct range_list *list)
{
    struct transom_range *hull = list->items;

    for (size_t i = 1; i < list->count; i++) {
        hull->start = MIN(hull->start, list->items[i].start);
        hull->end = MAX(hull->end, list->items[i].end);
    }
    list->count = 1;
    list->widened = true;
}

void transom_ranges_add(struct range_list *list, uint64_t start, uint64_t end)
{
    if (start >= end)
        return;
    if (list->count && list->items[list->count - 1].end == start) {
        list->items[list->count - 1].end = end;
        return;
    }
    if (list->count == list->capacity && !transom_ranges_reserve(list, 1))
        collapse(list);
    list->items[list->count++] = (struct transom_range){start, end};
}

void transom_ranges_add_all(struct range_list *list, const struct range_list *from)
{
    for (size_t i = 0; i < from->count; i++)
        transom_ranges_add(list, from->items[i].start, from->items[i].end);
}

void transom_ranges_add_difference(struct range_list *list, const struct range_list *from,
                                   const struct range_list *without)
{
    const struct transom_range *cut = without->items, *last_cut = cut + without->count;

    for (size_t i = 0; i < from->count; i++) {
        uint64_t start = from->items[i].start, end = from->items[i].end;

        for (; cut < last_cut && cut->start < end; cut++) {
            transom_ranges_add(list, start, cut->start);
            start = MAX(start, cut->end);
            if (cut->end > end)
                break;
        }
        transom_ranges_add(list, start, end);
    }
}

/* The end of the ascending run that begins at `first`. */
static size_t run_end(const struct transom_range *items, size_t first, size_t count)
{
    size_t next = first + 1;

    while (next < count && items[next - 1].start <= items[next].start)
        next++;
    return MIN(next, count);
}

/* Merges each pair of ascending runs into one, and returns how many that leaves. */
static size_t merge_runs(struct transom_range *to, const struct transom_range *from, size_t count)
{
    size_t runs = 0;

    for (size_t left = 0; left < count; runs++) {
        size_t middle = run_end(from, left, count), end = run_end(from, middle, count);

        for (size_t right = middle; left < middle || right < end;) {
            bool take_left =
                right == end || (left < middle && from[left].start <= from[right].start);

            *to++ = from[take_left ? left++ : right++];
        }
        left = end;
    }
    return runs;
}

/* Returns the half of the mapping that has the result. The C library's qsort calls malloc. */
static const struct transom_range *sort(struct range_list *list)
{
    struct transom_range *halves[] = {list->items, list->items + list->capacity};
    bool sorted = run_end(list->items, 0, list->count) == list->count;
    unsigned current = 0;

    for (; !sorted; current ^= 1)
        sorted = merge_runs(halves[current ^ 1], halves[current], list->count) == 1;
    return halves[current];
}

void transom_ranges_normalize(struct range_list *list)
{
    if (list->count < 2)
        return;

    const struct transom_range *next = sort(list), *end = next + list->count;
    struct transom_range *last = list->items;

    for (*last = *next++; next < end; next++) {
        if (next->start > last->end)
            *++last = *next;
        else
            last->end = MAX(last->end, next->end);
    }
    list->count = last - list->items + 1;
}

/* The index of the first range that ends above the address. */
static size_t find(const struct range_list *list, uint64_t address)
{
    size_t low = 0, high = list->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (list->items[middle].end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

void transom_ranges_clip(struct range_list *list, uint64_t start, uint64_t end)
{
    struct transom_range *items = list->items;
    size_t first = find(list, start);

    while (list->count > first && items[list->count - 1].start >= end)
        list->count--;
    list->count -= first;
    if (!list->count)
        return;
    if (first)
        memmove(items, items + first, list->count * sizeof(*items));
    items[0].start = MAX(items[0].start, start);
    items[list->count - 1].end = MIN(items[list->count - 1].end, end);
}

bool transom_ranges_cover(const struct range_list *list, uint64_t start, uint64_t end)
{
    size_t i = find(list, start);

    return i < list->count && list->items[i].start <= start && end <= list->items[i].end;
}

void transom_ranges_swap(struct range_list *a, struct range_list *b)
{
    struct range_list old_a = *a;

    *a = *b;
    *b = old_a;
}

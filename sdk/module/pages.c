/* SPDX-License-Identifier: MIT OR GPL-2.0 */
#include "pages.h"

#include <linux/log2.h>
#include <linux/sched.h>

#include "log.h"
#include "memory.h"

#define DIRECTORY_LEAVES PTRS_PER_PMD
#define ENTRIES_PER_STEP 256

/* The allocator rounds a leaf up, and it may need a directory to itself. */
#define LEAF_CHARGE (roundup_pow_of_two(sizeof(struct leaf)) + PAGE_SIZE)

static_assert(REPORT_RESERVE >= WINDOW_PAGES / 2, "every other page of a leaf may be marked");

/* The bitmaps let a collection pass over 64 leaves at a time. */
struct directory {
    struct quota *quota;
    struct list_head node;
    unsigned long base;
    DECLARE_BITMAP(present, DIRECTORY_LEAVES);
    DECLARE_BITMAP(settled, DIRECTORY_LEAVES); /* has no holes */
    DECLARE_BITMAP(dirty, DIRECTORY_LEAVES);
    struct leaf **leaves; /* apart, because they fill a page exactly */
};

void pages_init(struct pages *pages)
{
    xa_init_flags(&pages->directories, XA_FLAGS_ACCOUNT);
    INIT_LIST_HEAD(&pages->list);
}

static struct directory *find_directory(struct pages *pages, unsigned long address)
{
    if (!pages->recent || pages->recent->base != (address & PUD_MASK))
        pages->recent = xa_load(&pages->directories, address >> PUD_SHIFT);
    return pages->recent;
}

static struct directory *add_directory(struct pages *pages, unsigned long address)
{
    struct directory *directory = memory_alloc(1, sizeof(*directory));

    if (!directory)
        return NULL;
    directory->quota = pages->quota;
    directory->base = address & PUD_MASK;
    directory->leaves = memory_alloc(DIRECTORY_LEAVES, sizeof(void *));
    if (directory->leaves &&
        xa_insert(&pages->directories, address >> PUD_SHIFT, directory, MEMORY_GFP) == 0) {
        list_add_tail(&directory->node, &pages->list);
        return directory;
    }
    kvfree(directory->leaves);
    kvfree(directory);
    return NULL;
}

static void remove_directory(struct pages *pages, struct directory *directory)
{
    xa_erase(&pages->directories, directory->base >> PUD_SHIFT);
    list_del(&directory->node);
    pages->recent = NULL;
    kvfree(directory->leaves);
    kvfree(directory);
}

static unsigned long slot_address(const struct directory *directory, unsigned long slot)
{
    return directory->base + slot * PMD_SIZE;
}

struct leaf *pages_leaf(struct pages *pages, unsigned long address)
{
    struct directory *directory = find_directory(pages, address);

    return directory ? directory->leaves[pmd_index(address)] : NULL;
}

struct leaf *pages_add_leaf(struct pages *pages, unsigned long address)
{
    struct directory *directory;
    struct leaf *leaf;

    if (!quota_charge(pages->quota, LEAF_CHARGE))
        return NULL;
    directory = find_directory(pages, address) ?: add_directory(pages, address);
    leaf = directory ? memory_alloc(1, sizeof(*leaf)) : NULL;
    if (!leaf) {
        quota_refund(pages->quota, LEAF_CHARGE);
        return NULL;
    }
    leaf->directory = directory;
    leaf->slot = pmd_index(address);
    directory->leaves[leaf->slot] = leaf;
    __set_bit(leaf->slot, directory->present);
    return leaf;
}

static void remove_leaf(struct leaf *leaf)
{
    for (unsigned int i = 0; leaf->used && i < WINDOW_PAGES; i++)
        frames_move(&leaf->links[i], FRAME_NONE);
    leaf->directory->leaves[leaf->slot] = NULL;
    __clear_bit(leaf->slot, leaf->directory->present);
    quota_refund(leaf->directory->quota, LEAF_CHARGE);
    kvfree(leaf);
}

void pages_destroy(struct pages *pages)
{
    struct directory *directory, *next;
    unsigned long slot;

    list_for_each_entry_safe(directory, next, &pages->list, node) {
        for_each_set_bit(slot, directory->present, DIRECTORY_LEAVES) {
            remove_leaf(directory->leaves[slot]);
            cond_resched();
        }
        remove_directory(pages, directory);
    }
    xa_destroy(&pages->directories);
}

/* The directory of an address, or else the next one before the end. */
static struct directory *next_directory(struct pages *pages, unsigned long start, unsigned long end)
{
    unsigned long index = start >> PUD_SHIFT;

    if (!pages->recent || pages->recent->base != (start & PUD_MASK))
        pages->recent = xa_find(&pages->directories, &index, (end - 1) >> PUD_SHIFT, XA_PRESENT);
    return pages->recent;
}

unsigned long pages_next_leaf(struct pages *pages, unsigned long start, unsigned long end)
{
    while (start < end) {
        struct directory *directory = next_directory(pages, start, end);
        unsigned long slot;

        if (!directory)
            break;
        start = max(start, directory->base);
        slot = find_next_bit(directory->present, DIRECTORY_LEAVES, pmd_index(start));
        start = max(start, slot_address(directory, slot));
        if (slot < DIRECTORY_LEAVES)
            return min(start, end);
    }
    return end;
}

unsigned long pages_skip_settled(struct pages *pages, unsigned long start, unsigned long end)
{
    unsigned long slot = DIRECTORY_LEAVES;

    while (start < end && slot == DIRECTORY_LEAVES) {
        struct directory *directory = find_directory(pages, start);

        if (!directory)
            break;
        slot = find_next_zero_bit(directory->settled, DIRECTORY_LEAVES, pmd_index(start));
        start = max(start, slot_address(directory, slot));
    }
    return min(start, end);
}

static __always_inline void mark(struct leaf *leaf, unsigned long index)
{
    __set_bit(index, leaf->dirty);
    leaf->dirty_words |= BIT(BIT_WORD(index));
    __set_bit(leaf->slot, leaf->directory->dirty);
}

static __always_inline void mark_link(struct link *link)
{
    mark(container_of(link - link->index, struct leaf, links[0]), link->index);
}

static void change_frame(struct leaf *leaf, unsigned int index, frame_t frame)
{
    struct link *link = &leaf->links[index];

    leaf->used += (frame != FRAME_NONE) - (link->frame != FRAME_NONE);
    link->index = index;
    frames_move(link, frame);
    mark(leaf, index);
    __assign_bit(index, leaf->known.unknown, link->frame == FRAME_UNKNOWN);
    /* As a hole it is looked at, and so marked, in every collection until it can be watched. */
    if (link->frame == FRAME_UNKNOWN)
        __clear_bit(index, leaf->known.settled);
}

/* A frame that stays was watched all the while, so the log tells whether it has been written. */
static __always_inline void set_frame(struct leaf *leaf, unsigned int index, frame_t frame)
{
    if (frame != leaf->links[index].frame || frame == FRAME_UNKNOWN)
        change_frame(leaf, index, frame);
}

static void note_holes(struct leaf *leaf)
{
    __assign_bit(leaf->slot, leaf->directory->settled,
                 bitmap_full(leaf->known.settled, WINDOW_PAGES));
}

void leaf_set_window(struct leaf *leaf, const struct window *window, const struct sample *sample)
{
    bitmap_clear(leaf->known.settled, window->first, window->end - window->first);
    bitmap_or(leaf->known.settled, leaf->known.settled, sample->mapped, WINDOW_PAGES);
    for (unsigned int i = window->first, end = window->end; i < end; i++)
        set_frame(leaf, i, sample->frames[i]);
    note_holes(leaf);
}

void leaf_set_mapped(struct leaf *leaf, const struct sample *sample)
{
    for (unsigned int word = 0; word < WINDOW_WORDS; word++) {
        leaf->known.settled[word] |= sample->mapped[word];
        for (unsigned long bits = sample->mapped[word]; bits; bits &= bits - 1) {
            unsigned int i = word * BITS_PER_LONG + __ffs(bits);

            set_frame(leaf, i, sample->frames[i]);
        }
    }
    note_holes(leaf);
}

void pages_forget(struct pages *pages, unsigned long start, unsigned long end)
{
    while ((start = pages_next_leaf(pages, start, end)) < end) {
        struct window window = window_at(start, end);
        struct leaf *leaf = pages_leaf(pages, start);

        bitmap_clear(leaf->known.settled, window.first, window.end - window.first);
        for (unsigned int i = window.first; i < window.end; i++)
            set_frame(leaf, i, FRAME_NONE);
        note_holes(leaf);
        start = window_address(&window, window.end);
        cond_resched();
    }
}

static void report_window_holes(const struct leaf *leaf, const struct window *window,
                                struct report *report)
{
    unsigned int first, end = window->first;

    while ((first = find_next_zero_bit(leaf->known.settled, window->end, end)) < window->end) {
        end = find_next_bit(leaf->known.settled, window->end, first);
        report_add(report, window_address(window, first), window_address(window, end));
    }
}

void pages_report_holes(struct pages *pages, unsigned long start, unsigned long end,
                        struct report *report)
{
    while ((start = pages_skip_settled(pages, start, end)) < end) {
        struct window window = window_at(start, end);
        unsigned long next = pages_next_leaf(pages, start, end);

        if (next > start) {
            report_add(report, start, next);
            start = next;
        } else {
            report_window_holes(pages_leaf(pages, start), &window, report);
            start = window_address(&window, window.end);
        }
    }
}

static void mark_entries(const u64 *entry, const u64 *end)
{
    const struct frame_table table = frame_table;
    struct link *link;

    for (; entry < end; entry++) {
        for (link = frames_first_link(&table, PHYS_PFN(*entry)); link;
             link = frames_next_link(link))
            mark_link(link);
    }
}

void pages_mark_written(void)
{
    struct log_batch batch;

    if (!log_collect(&batch)) {
        frames_watch_again(mark_link);
        log_flush();
        return;
    }
    for (unsigned int i = 0; i < ARRAY_SIZE(batch.parts); i++) {
        const u64 *end = batch.parts[i].end;

        for (const u64 *entry = batch.parts[i].start; entry < end; entry += ENTRIES_PER_STEP) {
            mark_entries(entry, min(entry + ENTRIES_PER_STEP, end));
            cond_resched();
        }
    }
}

/* Takes a word that is not 0, and returns the end of the ranges that it has stored. */
static __always_inline struct transom_ioctl_range *
store_runs(unsigned long bits, unsigned long base, struct transom_ioctl_range *to)
{
    /* Each bit of this is where a run starts or ends, but for an end beyond the word. */
    unsigned long edges = bits ^ (bits << 1);

    do {
        to->start = base + PFN_PHYS(__ffs(edges));
        edges &= edges - 1;
        to->end = base + PFN_PHYS(edges ? __ffs(edges) : BITS_PER_LONG);
        edges &= edges - 1;
        to++;
    } while (edges);
    return to;
}

static void harvest_leaf(struct leaf *leaf, unsigned long base, struct report *report)
{
    struct transom_ioctl_range *to = report_reserve(report);

    for (unsigned long words = leaf->dirty_words; words; words &= words - 1) {
        unsigned long word = __ffs(words);

        to = store_runs(leaf->dirty[word], base + PFN_PHYS(word * BITS_PER_LONG), to);
        leaf->dirty[word] = 0;
    }
    report->count = to - report->ranges;
    leaf->dirty_words = 0;
    if (!leaf->used)
        remove_leaf(leaf);
}

static void harvest_directory(struct directory *directory, struct report *report)
{
    for (unsigned int word = 0; word < ARRAY_SIZE(directory->dirty); word++) {
        for (unsigned long bits = directory->dirty[word]; bits; bits &= bits - 1) {
            unsigned long slot = word * BITS_PER_LONG + __ffs(bits);

            harvest_leaf(directory->leaves[slot], slot_address(directory, slot), report);
        }
        directory->dirty[word] = 0;
    }
}

void pages_harvest(struct pages *pages, struct report *report)
{
    struct directory *directory, *next;

    list_for_each_entry_safe(directory, next, &pages->list, node) {
        harvest_directory(directory, report);
        if (bitmap_empty(directory->present, DIRECTORY_LEAVES))
            remove_directory(pages, directory);
    }
}

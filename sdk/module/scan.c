/* SPDX-License-Identifier: MIT OR GPL-2.0 */
#include "scan.h"

#include <asm/tlbflush.h>
#include <linux/sched.h>
#include <linux/smp.h>

#include "pagecache.h"
#include "tables.h"

enum depth {
    ALL_PAGES,  /* any entry may have changed */
    ONLY_HOLES, /* no notifier has fired, so only the holes can have */
};

static struct leaf *add_leaf(struct scan *scan, struct area *area, const struct window *window)
{
    struct leaf *leaf = pages_add_leaf(scan->pages, window->base);

    if (!leaf) {
        report_add(scan->report, window_address(window, window->first),
                   window_address(window, window->end));
        area->incomplete = true;
    }
    return leaf;
}

static void read_window(struct scan *scan, struct area *area, const struct window *window,
                        struct leaf *leaf)
{
    frame_t *frames = &scan->sample->frames[window->first];
    size_t size = (window->end - window->first) * sizeof(*frames);

    memset(frames, FRAME_NONE, size);
    if (area->kind == AREA_MEMORY_FILE)
        pagecache_read(area->vma, window, scan->sample);
    scan->saw_page_leave |= tables_read(area->vma, window, scan->sample);
    if (!leaf && memchr_inv(frames, FRAME_NONE, size))
        leaf = add_leaf(scan, area, window);
    if (leaf)
        leaf_set_window(leaf, window, scan->sample);
}

/* A first touch fires no notifier. Nor does a page that comes back from swap or migration, or
 * one that userfaultfd moves here, which may be swapped out. */
static void read_holes(struct scan *scan, struct area *area, const struct window *window,
                       struct leaf *leaf)
{
    static const struct knowledge nothing;

    if (leaf && find_next_zero_bit(leaf->known.settled, window->end, window->first) == window->end)
        return;
    /* The file's own pages come and go with no trace in this process. */
    if (area->kind == AREA_MEMORY_FILE) {
        read_window(scan, area, window, leaf);
        return;
    }
    if (!tables_read_new(area->vma, window, leaf ? &leaf->known : &nothing, scan->sample))
        return;
    if (!leaf)
        leaf = add_leaf(scan, area, window);
    if (leaf)
        leaf_set_mapped(leaf, scan->sample);
}

/* The first address at which the tracker or the kernel has anything. */
static unsigned long next_used(struct scan *scan, const struct area *area, unsigned long start,
                               unsigned long end)
{
    end = pages_next_leaf(scan->pages, start, end);
    if (start < end)
        end = tables_next_used(area->vma, start, end);
    return area->kind == AREA_MEMORY_FILE ? pagecache_next_used(area->vma, start, end) : end;
}

static void read_range(struct scan *scan, struct area *area, unsigned long start, unsigned long end,
                       enum depth depth)
{
    while (start < end) {
        struct window window;
        struct leaf *leaf;

        if (depth == ONLY_HOLES)
            start = pages_skip_settled(scan->pages, start, end);
        start = next_used(scan, area, start, end);
        if (start == end)
            return;
        window = window_at(start, end);
        leaf = pages_leaf(scan->pages, start);
        if (depth == ALL_PAGES)
            read_window(scan, area, &window, leaf);
        else
            read_holes(scan, area, &window, leaf);
        start = window_address(&window, window.end);
        cond_resched();
    }
}

/* Over a range that has one area, or none, in each of the two lists. */
static void compare_piece(struct scan *scan, const struct area *old, struct area *new,
                          unsigned long start, unsigned long end)
{
    if (old && new &&area_continues(old, new)) {
        read_range(scan, new, start, end, ONLY_HOLES);
        if (area_file_changed(old, new))
            pages_report_holes(scan->pages, start, end, scan->report);
        return;
    }
    report_add(scan->report, start, end);
    if (new &&new->kind != AREA_OPAQUE)
        read_range(scan, new, start, end, ALL_PAGES);
    else
        pages_forget(scan->pages, start, end);
}

/* Returns the area that has an address, or NULL, and lowers `end` to where that changes. */
static struct area *area_at(const struct areas *areas, size_t *cursor, unsigned long address,
                            unsigned long *end)
{
    struct area *area;

    while (*cursor < areas->count && areas->items[*cursor].end <= address)
        ++*cursor;
    if (*cursor == areas->count)
        return NULL;
    area = &areas->items[*cursor];
    *end = min(*end, area->start <= address ? area->end : area->start);
    return area->start <= address ? area : NULL;
}

static void compare_areas(struct scan *scan)
{
    size_t old_cursor = 0, new_cursor = 0;

    for (unsigned long start = 0, end; start != ULONG_MAX; start = end) {
        struct area *old, *new;

        end = ULONG_MAX;
        old = area_at(scan->old_areas, &old_cursor, start, &end);
        new = area_at(scan->areas, &new_cursor, start, &end);
        if (old || new)
            compare_piece(scan, old, new, start, end);
    }
}

/*
 * A page can have had other content for a while, which someone has read, and be as it was again:
 * written and dropped, it is back at zeros, at its file's frame or at KSM's. Only a frame that
 * takes the page's writes itself cannot be left and returned to without a trace in the log.
 */
static bool takes_writes(const struct area *area, frame_t frame)
{
    struct folio *folio;

    if (frame < FRAME_FIRST)
        return false;
    folio = pfn_folio(frame);
    return (area->vma->vm_flags & VM_SHARED) || (folio_test_anon(folio) && !folio_test_ksm(folio));
}

static void report_cleared(struct scan *scan, const struct area *area, unsigned long start,
                           unsigned long end)
{
    while (start < end) {
        unsigned long next = pages_next_leaf(scan->pages, start, end);
        struct window window = window_at(start, end);
        const struct leaf *leaf = pages_leaf(scan->pages, start);

        if (!leaf) {
            report_add(scan->report, start, next);
            start = next;
            continue;
        }
        for (unsigned int i = window.first; i < window.end; i++, start += PAGE_SIZE) {
            if (!takes_writes(area, leaf->links[i].frame))
                report_add(scan->report, start, start + PAGE_SIZE);
        }
        cond_resched();
    }
}

static void follow_change(struct scan *scan, const struct change *change)
{
    struct area *area;

    areas_for_each_in(area, scan->areas, change->start, change->end) {
        unsigned long start = max(area->start, change->start), end = min(area->end, change->end);

        if (area->kind == AREA_OPAQUE)
            continue;
        read_range(scan, area, start, end, ALL_PAGES);
        if (change->kind == CHANGE_CLEARED)
            report_cleared(scan, area, start, end);
        /* Mapped anew, then, though perhaps just as it was. */
        if (change->kind == CHANGE_UNMAPPED)
            report_add(scan->report, start, end);
    }
}

static void flush_own_tlb(void *unused __always_unused)
{
    __flush_tlb_all();
}

void scan_run(struct scan *scan)
{
    for (size_t i = 0; i < scan->changes->count; i++)
        follow_change(scan, &scan->changes->items[i]);
    for (unsigned int kind = 0; kind < CHANGE_KINDS; kind++)
        follow_change(scan, &scan->changes->rest[kind]);
    compare_areas(scan);

    /* Reclaim and migration put off their TLB flush until after the notifier. Without this, a
     * thread could still write to a frame that is about to be no longer watched. */
    if (scan->saw_page_leave)
        on_each_cpu(flush_own_tlb, NULL, true);
}

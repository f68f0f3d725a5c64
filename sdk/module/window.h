/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* Addresses are worked through in windows: pages that share a page table. */
#ifndef TRANSOM_WINDOW_H
#define TRANSOM_WINDOW_H

#include <linux/bitmap.h>
#include <linux/mm.h>

#include "frames.h"

#define WINDOW_PAGES PTRS_PER_PTE
#define WINDOW_WORDS BITS_TO_LONGS(WINDOW_PAGES)

struct window {
    unsigned long base;      /* aligned to PMD_SIZE */
    unsigned int first, end; /* pages from there */
};

/* What a tracker knows of a window's pages. */
struct knowledge {
    /* The target's page table has the page's frame, so that cannot change without an MMU notifier.
     * Every other page is a hole, which can. */
    DECLARE_BITMAP(settled, WINDOW_PAGES);
    DECLARE_BITMAP(unknown, WINDOW_PAGES); /* the holes that have FRAME_UNKNOWN */
};

/* What was found behind a window's pages. */
struct sample {
    frame_t frames[WINDOW_PAGES];
    DECLARE_BITMAP(mapped, WINDOW_PAGES); /* the page table has an entry for it */
};

/* The first window of a range. */
static inline struct window window_at(unsigned long start, unsigned long end)
{
    unsigned long base = start & PMD_MASK;

    return (struct window){base, PHYS_PFN(start - base), PHYS_PFN(min(end - base, PMD_SIZE))};
}

static inline unsigned long window_address(const struct window *window, unsigned int index)
{
    return window->base + PFN_PHYS(index);
}

#endif

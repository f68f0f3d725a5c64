/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * One tracker's table from a page's address to its frame, as of the last collection, and the pages
 * that have changed since. A page without a leaf has FRAME_NONE. log_lock guards all of it, since
 * any tracker's collection marks the pages of all.
 */
#ifndef TRANSOM_PAGES_H
#define TRANSOM_PAGES_H

#include <linux/xarray.h>

#include "quota.h"
#include "report.h"
#include "window.h"

struct directory;

struct leaf {
    struct directory *directory;
    unsigned int slot; /* in it */
    unsigned int used; /* pages with something else than FRAME_NONE */

    struct knowledge known;

    unsigned long dirty_words; /* one bit for each of these */
    DECLARE_BITMAP(dirty, WINDOW_PAGES);

    struct link links[WINDOW_PAGES];
};

struct pages {
    struct quota *quota; /* the tracker's, which pays for the leaves */
    struct xarray directories;
    struct list_head list; /* of the same, which is far quicker to go through */
    struct directory *recent;
};

void pages_init(struct pages *pages);
void pages_destroy(struct pages *pages);

/* Both return NULL if there is none. A leaf lives until a harvest finds it empty. */
struct leaf *pages_leaf(struct pages *pages, unsigned long address);
struct leaf *pages_add_leaf(struct pages *pages, unsigned long address);

/* The first address in a range that has a leaf, or else its end. */
unsigned long pages_next_leaf(struct pages *pages, unsigned long start, unsigned long end);

/* The first address in a range whose leaf has holes or does not exist, or else its end. */
unsigned long pages_skip_settled(struct pages *pages, unsigned long start, unsigned long end);

/* These record frames, and mark each page whose frame is another than before, or is unknown. */
void leaf_set_window(struct leaf *leaf, const struct window *window, const struct sample *sample);
void leaf_set_mapped(struct leaf *leaf, const struct sample *sample);
void pages_forget(struct pages *pages, unsigned long start, unsigned long end);

void pages_report_holes(struct pages *pages, unsigned long start, unsigned long end,
                        struct report *report);

/* Collects the log, and marks what has been written in the pages of every tracker. */
void pages_mark_written(void);

/* Reports the marked pages, and clears the marks. */
void pages_harvest(struct pages *pages, struct report *report);

#endif

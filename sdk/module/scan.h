/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * Brings a tracker's pages up to date with its target's mappings, and finds every change that the
 * log cannot show. It comes before the log's collection, which then watches the new frames.
 */
#ifndef TRANSOM_SCAN_H
#define TRANSOM_SCAN_H

#include "areas.h"
#include "changes.h"
#include "pages.h"

struct scan {
    const struct areas *old_areas, *areas;
    const struct change_list *changes;
    struct pages *pages;
    struct report *report;
    struct sample *sample; /* room to work in */
    bool saw_page_leave;   /* for swap or migration; false at first */
};

/* Needs the target's mmap_lock, held since the areas were read, and log_lock. */
void scan_run(struct scan *scan);

#endif

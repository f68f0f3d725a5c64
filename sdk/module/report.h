/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* The ranges that a collection has found, in any order. The tracker's mutex guards a report. */
#ifndef TRANSOM_REPORT_H
#define TRANSOM_REPORT_H

#include <linux/compiler.h>
#include <linux/types.h>

#include "transom_ioctl.h"

struct report {
    struct transom_ioctl_range *ranges;
    size_t count, capacity;
};

int report_init(struct report *report);
void report_destroy(struct report *report);

/* Leaves one range that covers them all. */
void report_collapse(struct report *report);

/* Grows a full report or, without the memory for that, collapses it. */
void report_make_room(struct report *report);

static inline void report_add(struct report *report, unsigned long start, unsigned long end)
{
    if (report->count && report->ranges[report->count - 1].end == start) {
        report->ranges[report->count - 1].end = end;
        return;
    }
    if (unlikely(report->count == report->capacity))
        report_make_room(report);
    report->ranges[report->count++] = (struct transom_ioctl_range){start, end};
}

#endif

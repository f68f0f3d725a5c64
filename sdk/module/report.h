/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* The ranges that a collection has found, in any order. The tracker's mutex guards a report. */
#ifndef TRANSOM_REPORT_H
#define TRANSOM_REPORT_H

#include <linux/compiler.h>
#include <linux/types.h>

#include "transom_ioctl.h"

#define REPORT_RESERVE 256

struct report {
    struct transom_ioctl_range *ranges;
    size_t count, capacity;
};

int report_init(struct report *report);
void report_destroy(struct report *report);

/* Leaves one range that covers them all. */
void report_collapse(struct report *report);

/* Grows the report or, without the memory for that, collapses it. */
void report_make_room(struct report *report);

/* Returns room for REPORT_RESERVE more ranges. The caller adds those that it stores to the count.
 */
static inline struct transom_ioctl_range *report_reserve(struct report *report)
{
    if (unlikely(report->capacity - report->count < REPORT_RESERVE))
        report_make_room(report);
    return &report->ranges[report->count];
}

void report_add(struct report *report, unsigned long start, unsigned long end);

#endif

/* SPDX-License-Identifier: MIT OR GPL-2.0 */
#include "report.h"

#include <linux/minmax.h>
#include <linux/string.h>

#include "memory.h"

#define FIRST_CAPACITY (4 * REPORT_RESERVE)

int report_init(struct report *report)
{
    report->ranges = memory_alloc(FIRST_CAPACITY, sizeof(*report->ranges));
    report->capacity = FIRST_CAPACITY;
    return report->ranges ? 0 : -ENOMEM;
}

void report_destroy(struct report *report)
{
    kvfree(report->ranges);
}

void report_collapse(struct report *report)
{
    struct transom_ioctl_range *hull = report->ranges;

    for (; report->count > 1; report->count--) {
        hull->start = min(hull->start, report->ranges[report->count - 1].start);
        hull->end = max(hull->end, report->ranges[report->count - 1].end);
    }
}

void report_make_room(struct report *report)
{
    struct transom_ioctl_range *larger = memory_alloc(2 * report->capacity, sizeof(*larger));

    if (!larger) {
        report_collapse(report);
        return;
    }
    memcpy(larger, report->ranges, report->count * sizeof(*larger));
    kvfree(report->ranges);
    report->ranges = larger;
    report->capacity *= 2;
}

void report_add(struct report *report, unsigned long start, unsigned long end)
{
    if (report->count && report->ranges[report->count - 1].end == start) {
        report->ranges[report->count - 1].end = end;
        return;
    }
    *report_reserve(report) = (struct transom_ioctl_range){start, end};
    report->count++;
}

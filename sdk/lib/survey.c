/* SPDX-License-Identifier: MIT */
#include "survey.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/sysinfo.h>

#include "proc.h"

#define ALWAYS_WATCHED (UINT64_C(16) << 30)

/* A mapping far beyond the machine's memory is a reservation. Watching one takes 8 bytes a page. */
static uint64_t largest_watched(void)
{
    struct sysinfo info = {0};

    sysinfo(&info);
    return MAX(ALWAYS_WATCHED, (info.totalram + info.totalswap) * info.mem_unit);
}

static int init_layout(struct layout *layout)
{
    return transom_ranges_init(&layout->mapped) < 0 ? -1 : transom_ranges_init(&layout->watched);
}

static void free_layout(struct layout *layout)
{
    transom_ranges_free(&layout->mapped);
    transom_ranges_free(&layout->watched);
}

int transom_survey_open(struct survey *survey, pid_t pid)
{
    survey->largest_watched = largest_watched();
    survey->mappings.file = -1;
    survey->pagemap.file = transom_proc_open(pid, "pagemap", O_RDONLY);
    if (survey->pagemap.file < 0 || transom_mappings_open(&survey->mappings, pid) < 0 ||
        init_layout(&survey->last) < 0 || init_layout(&survey->next) < 0)
        return -1;
    return transom_ranges_init(&survey->pending);
}

void transom_survey_close(struct survey *survey)
{
    transom_ranges_free(&survey->pending);
    free_layout(&survey->last);
    free_layout(&survey->next);
    transom_mappings_close(&survey->mappings);
    transom_proc_close(survey->pagemap.file);
}

static int walk(struct survey *survey, struct transom_tracker *tracker, survey_watcher *watch)
{
    struct layout *next = &survey->next;
    struct mapping mapping;
    int found;

    transom_ranges_clear(&next->mapped);
    transom_ranges_clear(&next->watched);
    transom_mappings_begin(&survey->mappings, tracker->start, tracker->end);
    while ((found = transom_mappings_next(&survey->mappings, &mapping)) > 0) {
        transom_ranges_add(&next->mapped, mapping.start, mapping.end);
        if (mapping.is_own && mapping.end - mapping.start <= survey->largest_watched &&
            watch(tracker, mapping.start, mapping.end))
            transom_ranges_add(&next->watched, mapping.start, mapping.end);
    }
    if (next->watched.widened)
        transom_ranges_clear(&next->watched);
    return found;
}

int transom_survey_run(struct survey *survey, struct transom_tracker *tracker,
                       survey_watcher *watch)
{
    struct layout last = survey->last;

    if (walk(survey, tracker, watch) < 0)
        return -1;
    /* Memory that is still there now has been there all along, so the walk saw all of it. */
    if (transom_pagemap_read_one(&survey->pagemap, 0) < 0)
        return transom_proc_fail(tracker->pid, "pagemap");
    transom_ranges_add_difference(&survey->pending, &last.mapped, &survey->next.watched);
    transom_ranges_add_difference(&survey->pending, &survey->next.mapped, &last.watched);
    survey->last = survey->next;
    survey->next = last;
    return 0;
}

void transom_survey_deliver(struct survey *survey, struct transom_tracker *tracker)
{
    if (tracker->report.count < survey->pending.count)
        transom_ranges_swap(&tracker->report, &survey->pending);
    transom_ranges_add_all(&tracker->report, &survey->pending);
    transom_ranges_clear(&survey->pending);
}

/* SPDX-License-Identifier: MIT */
/*
 * What pagemap-scan and soft-dirty have in common. Their bits in the page tables say nothing of
 * mappings that come and go, or of pages that others can write. A survey compares the mappings with
 * those of the last one, and reports all that the method has not watched on both occasions.
 *
 * The registry's lock guards a survey, since siblings add to each other's `pending`.
 */
#ifndef TRANSOM_LIB_SURVEY_H
#define TRANSOM_LIB_SURVEY_H

#include "mappings.h"
#include "method.h"
#include "pagemap.h"

struct layout {
    struct range_list mapped, watched; /* both normal */
};

struct survey {
    struct range_list pending; /* found, and not yet handed to the tracker's user */
    struct layout last, next;
    uint64_t largest_watched;
    struct mappings mappings;
    struct pagemap pagemap;
};

/* Looks for changes in a private anonymous mapping. Returns false if it cannot vouch for it. */
typedef bool survey_watcher(struct transom_tracker *tracker, uint64_t start, uint64_t end);

/* Returns 0 or transom_fail(). Either way, transom_survey_close may follow. */
int transom_survey_open(struct survey *survey, pid_t pid);
void transom_survey_close(struct survey *survey);

/* Returns 0 or transom_fail(). */
int transom_survey_run(struct survey *survey, struct transom_tracker *tracker,
                       survey_watcher *watch);

/* Moves what is pending to the tracker's report. */
void transom_survey_deliver(struct survey *survey, struct transom_tracker *tracker);

#endif

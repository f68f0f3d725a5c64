/* SPDX-License-Identifier: MIT */
/*
 * pagemap-scan: userfaultfd's asynchronous write-protection. The kernel lifts a page's protection
 * at its first write, and PAGEMAP_SCAN finds and protects such pages in one atomic step.
 *
 * A mapping can have only one userfaultfd, so siblings share it, and whoever scans a page tells the
 * others. Empty pages are protected too, by markers; MADV_DONTNEED removes a page's marker with the
 * page, which then counts as written. The registry's lock guards everything.
 */
#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#include "proc.h"
#include "registry.h"
#include "survey.h"
#include "uffd.h"

#define PAGE_TABLE_SPAN (512 * TRANSOM_PAGE_SIZE)

struct state {
    int uffd;
    struct survey survey;
};

/* Exactly these masks select the kernel's fast path, in which an empty entry counts as written. */
static const struct scan_query written_pages = {
    .flags = SCAN_WP_MATCHING | SCAN_CHECK_WPASYNC,
    .all_of = CATEGORY_WRITTEN,
    .returned = CATEGORY_WRITTEN,
};

static const struct scan_query empty_pages = {
    .flags = SCAN_WP_MATCHING | SCAN_CHECK_WPASYNC,
    .inverted = CATEGORY_PRESENT | CATEGORY_SWAPPED,
    .all_of = CATEGORY_PRESENT | CATEGORY_SWAPPED,
};

/* Reports the pages that match, and protects them. Fails in a mapping that is not registered. */
static bool harvest(struct transom_tracker *tracker, const struct scan_query *query, uint64_t start,
                    uint64_t end)
{
    struct pagemap *pagemap = &((struct state *)tracker->state)->survey.pagemap;

    while (start < end) {
        ssize_t count = transom_pagemap_scan(pagemap, query, &start, end);

        if (count < 0)
            return false;
        for (ssize_t i = 0; i < count; i++)
            transom_ranges_add(&tracker->report, pagemap->regions[i].start,
                               pagemap->regions[i].end);
    }
    return true;
}

/* An entry that is still protected shows that the page table has been there all along. */
static bool harvest_if_table_lost(struct transom_tracker *tracker, uint64_t start, uint64_t end)
{
    struct pagemap *pagemap = &((struct state *)tracker->state)->survey.pagemap;

    if (transom_pagemap_read_one(pagemap, start) < 0)
        return false;
    if (pagemap->entries[0] & ENTRY_UFFD_WP)
        return true;
    return harvest(tracker, &empty_pages, start, end) &&
           harvest(tracker, &written_pages, start, end);
}

/*
 * MADV_DONTNEED of a huge page leaves no page table, and not every kernel counts such a hole as
 * written. The slow path costs several times as much as the fast one, so only a table where nothing
 * was found gets a second look.
 */
static bool harvest_mapping(struct transom_tracker *tracker, uint64_t start, uint64_t end)
{
    const struct range_list *report = &tracker->report;
    size_t i = report->count ? report->count - 1 : 0;

    if (!harvest(tracker, &written_pages, start, end))
        return false;

    size_t found = report->count;

    for (uint64_t next; start < end && !report->widened; start = next) {
        next = MIN((start | (PAGE_TABLE_SPAN - 1)) + 1, end);
        while (i < found && report->items[i].end <= start)
            i++;
        if ((i == found || report->items[i].start >= next) &&
            !harvest_if_table_lost(tracker, start, next))
            return false;
    }
    return !report->widened;
}

static bool enlist(const struct state *state, uint64_t start, uint64_t end)
{
    return transom_uffd_register(state->uffd, start, end, UFFDIO_REGISTER_MODE_WP) == 0;
}

/* A scan cannot tell whose userfaultfd a mapping has. Registering again fails if it is another's.
 */
static bool is_enlisted(struct state *state, uint64_t start, uint64_t end)
{
    static const struct scan_query check = {.flags = SCAN_CHECK_WPASYNC};
    uint64_t address = start;

    if (transom_ranges_cover(&state->survey.last.watched, start, end))
        return true;
    return transom_pagemap_scan(&state->survey.pagemap, &check, &address,
                                start + TRANSOM_PAGE_SIZE) >= 0 &&
           enlist(state, start, end);
}

static bool watch(struct transom_tracker *tracker, uint64_t start, uint64_t end)
{
    struct state *state = tracker->state;

    if (is_enlisted(state, start, end) && harvest_mapping(tracker, start, end))
        return true;
    /* It is new, or mremap has moved it here, with protection bits that mean nothing. */
    transom_ranges_add(&tracker->report, start, end);
    return enlist(state, start, end) && transom_uffd_protect(state->uffd, start, end, true) == 0;
}

static int collect_locked(struct transom_tracker *tracker)
{
    struct survey *survey = &((struct state *)tracker->state)->survey;
    int result = transom_survey_run(survey, tracker, watch);

    for_each_sibling(sibling, tracker) {
        struct range_list *pending = &((struct state *)sibling->state)->survey.pending;

        if (!transom_trackers_overlap(tracker, sibling))
            continue;
        transom_ranges_add_all(pending, &tracker->report);
        transom_ranges_normalize(pending);
        transom_ranges_clip(pending, sibling->start, sibling->end);
    }
    transom_survey_deliver(survey, tracker);
    return result;
}

static int open_locked(struct transom_tracker *tracker)
{
    struct state *state = tracker->state;
    const struct transom_tracker *sibling = transom_registry_sibling(tracker, NULL);

    state->uffd = sibling ? fcntl(((struct state *)sibling->state)->uffd, F_DUPFD_CLOEXEC, 0)
                          : transom_uffd_open(UFFD_FEATURE_WP_ASYNC | UFFD_FEATURE_WP_UNPOPULATED);
    if (state->uffd < 0)
        return transom_uffd_fail(tracker->method->name, "6.7");
    if (transom_survey_open(&state->survey, tracker->pid) < 0 || collect_locked(tracker) < 0) {
        transom_survey_close(&state->survey);
        transom_proc_close(state->uffd);
        return -1;
    }
    transom_registry_add(tracker);
    return 0;
}

/* Closing the descriptor is not enough, as a sibling or a child may have a copy. */
static void unregister_unshared(struct transom_tracker *tracker)
{
    struct state *state = tracker->state;
    struct range_list *shared = &state->survey.pending, *unshared = &tracker->report;

    transom_ranges_clear(shared);
    transom_ranges_clear(unshared);
    for_each_sibling(sibling, tracker)
        transom_ranges_add(shared, sibling->start, sibling->end);
    transom_ranges_normalize(shared);
    transom_ranges_add_difference(unshared, &state->survey.last.watched, shared);
    for (size_t i = 0; i < unshared->count; i++)
        transom_uffd_unregister(state->uffd, unshared->items[i].start, unshared->items[i].end);
}

static int close_locked(struct transom_tracker *tracker)
{
    struct state *state = tracker->state;

    transom_registry_remove(tracker);
    if (tracker->opener == getpid())
        unregister_unshared(tracker);
    transom_survey_close(&state->survey);
    transom_proc_close(state->uffd);
    return 0;
}

static int scan_open(struct transom_tracker *tracker)
{
    if (tracker->pid != tracker->opener)
        return transom_fail(EOPNOTSUPP, "pagemap-scan can track only the calling process");
    return transom_registry_run(open_locked, tracker);
}

static int scan_collect(struct transom_tracker *tracker)
{
    return transom_registry_run(collect_locked, tracker);
}

static void scan_close(struct transom_tracker *tracker, [[maybe_unused]] bool inherited)
{
    transom_registry_run(close_locked, tracker);
}

const struct transom_method transom_method_pagemap_scan = {
    .name = "pagemap-scan",
    .state_size = sizeof(struct state),
    .open = scan_open,
    .collect = scan_collect,
    .close = scan_close,
};

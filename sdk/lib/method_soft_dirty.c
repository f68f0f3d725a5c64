/* SPDX-License-Identifier: MIT */
/*
 * soft-dirty: read the bits in pagemap, then clear them through clear_refs.
 *
 * That leaves three gaps. Clearing is for the whole process, so the bits are first read for every
 * sibling. An emptied page has no bit, so each tracker remembers which pages held data. A first
 * write between the reading and the clearing leaves no bit, but it is a page fault, so everything
 * is reported if the target has taken one meanwhile. The registry's lock guards everything.
 */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "proc.h"
#include "registry.h"
#include "survey.h"

#define CLEAR_SOFT_DIRTY "4"

/* Fields of /proc/PID/stat, as proc(5) counts them. */
#define STAT_COMM   2
#define STAT_MINFLT 10
#define STAT_MAJFLT 12

struct state {
    int clear_refs, stat;
    bool can_scan;
    struct range_list data, next_data; /* normal: the pages that may be other than zero */
    struct survey survey;
};

static const struct scan_query used_pages = {
    .any_of = CATEGORY_PRESENT | CATEGORY_SWAPPED | CATEGORY_SOFT_DIRTY,
    .returned = CATEGORY_PRESENT | CATEGORY_SWAPPED | CATEGORY_SOFT_DIRTY | CATEGORY_PFNZERO,
};

static void note_region(struct state *state, const struct scan_region *region)
{
    if (region->categories & CATEGORY_SOFT_DIRTY)
        transom_ranges_add(&state->survey.pending, region->start, region->end);
    if (region->categories & (CATEGORY_PRESENT | CATEGORY_SWAPPED) &&
        !(region->categories & CATEGORY_PFNZERO))
        transom_ranges_add(&state->next_data, region->start, region->end);
}

static bool watch_by_scan(struct transom_tracker *tracker, uint64_t start, uint64_t end)
{
    struct state *state = tracker->state;
    struct pagemap *pagemap = &state->survey.pagemap;

    while (start < end) {
        ssize_t count = transom_pagemap_scan(pagemap, &used_pages, &start, end);

        if (count < 0)
            return false;
        for (ssize_t i = 0; i < count; i++)
            note_region(state, &pagemap->regions[i]);
    }
    return true;
}

/*
 * An entry does not tell a page that is shared since fork from the zero page, which a read maps
 * after MADV_DONTNEED. So a shared page that may have held data has to be reported every time.
 */
static void note_shared(struct state *state, uint64_t start, uint64_t end)
{
    for (uint64_t page = start; page < end; page += TRANSOM_PAGE_SIZE) {
        if (transom_ranges_cover(&state->data, page, page + TRANSOM_PAGE_SIZE) ||
            !transom_ranges_cover(&state->survey.last.watched, page, page + TRANSOM_PAGE_SIZE)) {
            transom_ranges_add(&state->survey.pending, page, page + TRANSOM_PAGE_SIZE);
            transom_ranges_add(&state->next_data, page, page + TRANSOM_PAGE_SIZE);
        }
    }
}

static void note_entries(struct state *state, uint64_t start, uint64_t end, uint64_t entry)
{
    if (entry == ENTRY_PRESENT) {
        note_shared(state, start, end);
        return;
    }
    if (entry & ENTRY_SOFT_DIRTY)
        transom_ranges_add(&state->survey.pending, start, end);
    if (entry & (ENTRY_PRESENT | ENTRY_SWAPPED))
        transom_ranges_add(&state->next_data, start, end);
}

static bool watch_by_reading(struct transom_tracker *tracker, uint64_t start, uint64_t end)
{
    const uint64_t mask = ENTRY_PRESENT | ENTRY_SWAPPED | ENTRY_EXCLUSIVE | ENTRY_SOFT_DIRTY;
    struct state *state = tracker->state;
    const uint64_t *entries = state->survey.pagemap.entries;

    while (start < end) {
        uint64_t base = start;
        ssize_t count = transom_pagemap_read(&state->survey.pagemap, &start, end);

        if (count < 0)
            return false;
        for (ssize_t first = 0, next = 0; first < count; first = next) {
            while (next < count && !((entries[next] ^ entries[first]) & mask))
                next++;
            note_entries(state, base + first * TRANSOM_PAGE_SIZE, base + next * TRANSOM_PAGE_SIZE,
                         entries[first] & mask);
        }
    }
    return true;
}

static int read_bits(struct transom_tracker *tracker)
{
    struct state *state = tracker->state;
    struct survey *survey = &state->survey;

    transom_ranges_clear(&state->next_data);
    if (transom_survey_run(survey, tracker, state->can_scan ? watch_by_scan : watch_by_reading) < 0)
        return -1;
    if (state->next_data.widened)
        transom_ranges_add_all(&survey->pending, &state->data);
    else
        transom_ranges_add_difference(&survey->pending, &state->data, &state->next_data);
    transom_ranges_swap(&state->data, &state->next_data);
    transom_ranges_normalize(&survey->pending);
    return 0;
}

/* For a tracker whose bits have been cleared unread. */
static void assume_the_worst(struct transom_tracker *tracker)
{
    struct state *state = tracker->state;

    transom_ranges_clear(&state->data);
    transom_ranges_add_all(&state->data, &state->survey.last.mapped);
    transom_ranges_add_all(&state->survey.pending, &state->data);
    /* Otherwise the next report would take every untouched page for an emptied one. */
    if (read_bits(tracker) < 0) {
        transom_ranges_clear(&state->survey.pending);
        transom_ranges_add(&state->survey.pending, tracker->start, tracker->end);
    }
}

static long faults_of(int who)
{
    struct rusage usage = {0};

    getrusage(who, &usage);
    return usage.ru_minflt + usage.ru_majflt;
}

static long faults_of_other_threads(void)
{
    long own, all;

    do {
        own = faults_of(RUSAGE_THREAD);
        all = faults_of(RUSAGE_SELF);
    } while (own != faults_of(RUSAGE_THREAD));
    return all - own;
}

static long faults_in_stat(int stat)
{
    char text[512];
    ssize_t length = pread(stat, text, sizeof(text), 0);
    const char *at = length > 0 ? memrchr(text, ')', length) : NULL;
    long faults = 0, value = 0;

    for (unsigned field = STAT_COMM; at && ++at < text + length;) {
        if (*at != ' ') {
            value = field >= STAT_MINFLT ? value * 10 + (*at - '0') : 0;
            continue;
        }
        if (field == STAT_MINFLT)
            faults = value;
        if (field++ == STAT_MAJFLT)
            return faults + value;
        value = 0;
    }
    return -1;
}

/* Those of the collecting thread do not count: it writes only to the library's memory. */
static long faults_of_target(const struct transom_tracker *tracker)
{
    const struct state *state = tracker->state;

    return tracker->pid == tracker->opener ? faults_of_other_threads()
                                           : faults_in_stat(state->stat);
}

static int collect_locked(struct transom_tracker *tracker)
{
    struct state *state = tracker->state;
    long faults = faults_of_target(tracker);

    if (read_bits(tracker) < 0)
        return -1;
    for_each_sibling(sibling, tracker) {
        if (read_bits(sibling) < 0)
            assume_the_worst(sibling);
    }
    if (pwrite(state->clear_refs, CLEAR_SOFT_DIRTY, strlen(CLEAR_SOFT_DIRTY), 0) < 0)
        return transom_proc_fail(tracker->pid, "clear_refs");
    if (faults < 0 || faults != faults_of_target(tracker)) {
        assume_the_worst(tracker);
        for_each_sibling(sibling, tracker)
            assume_the_worst(sibling);
    }
    transom_survey_deliver(&state->survey, tracker);
    return 0;
}

/* A kernel without soft-dirty takes the order to clear, and never sets a bit, as on a new page. */
static int probe_kernel(struct state *state)
{
    struct pagemap *pagemap = &state->survey.pagemap;
    char *page = transom_allocate(TRANSOM_PAGE_SIZE);
    uint64_t address = (uintptr_t)page;
    int result = 0;

    if (!page)
        return transom_fail(errno, "cannot allocate a page: %m");
    *(volatile char *)page = 1;
    pagemap->file = transom_proc_open(getpid(), "pagemap", O_RDONLY);
    if (pagemap->file < 0)
        result = -1;
    else if (transom_pagemap_read_one(pagemap, address) < 0 ||
             !(pagemap->entries[0] & ENTRY_SOFT_DIRTY))
        result = transom_fail(ENODEV, "soft-dirty needs a kernel with CONFIG_MEM_SOFT_DIRTY");
    else
        state->can_scan =
            transom_pagemap_scan(pagemap, &used_pages, &address, address + TRANSOM_PAGE_SIZE) > 0;
    transom_proc_close(pagemap->file);
    munmap(page, TRANSOM_PAGE_SIZE);
    return result;
}

static int open_state(struct state *state, pid_t pid)
{
    state->clear_refs = state->stat = -1;
    if (transom_survey_open(&state->survey, pid) < 0 || transom_ranges_init(&state->data) < 0 ||
        transom_ranges_init(&state->next_data) < 0)
        return -1;
    state->clear_refs = transom_proc_open(pid, "clear_refs", O_WRONLY);
    if (state->clear_refs < 0)
        return -1;
    state->stat = transom_proc_open(pid, "stat", O_RDONLY);
    return state->stat < 0 ? -1 : 0;
}

static int close_locked(struct transom_tracker *tracker)
{
    struct state *state = tracker->state;

    transom_registry_remove(tracker);
    transom_proc_close(state->stat);
    transom_proc_close(state->clear_refs);
    transom_ranges_free(&state->next_data);
    transom_ranges_free(&state->data);
    transom_survey_close(&state->survey);
    return 0;
}

static int open_locked(struct transom_tracker *tracker)
{
    if (probe_kernel(tracker->state) < 0)
        return -1;
    if (open_state(tracker->state, tracker->pid) < 0 || collect_locked(tracker) < 0) {
        close_locked(tracker);
        return -1;
    }
    transom_registry_add(tracker);
    return 0;
}

static int soft_dirty_open(struct transom_tracker *tracker)
{
    return transom_registry_run(open_locked, tracker);
}

static int soft_dirty_collect(struct transom_tracker *tracker)
{
    return transom_registry_run(collect_locked, tracker);
}

static void soft_dirty_close(struct transom_tracker *tracker, [[maybe_unused]] bool inherited)
{
    transom_registry_run(close_locked, tracker);
}

const struct transom_method transom_method_soft_dirty = {
    .name = "soft-dirty",
    .state_size = sizeof(struct state),
    .open = soft_dirty_open,
    .collect = soft_dirty_collect,
    .close = soft_dirty_close,
};

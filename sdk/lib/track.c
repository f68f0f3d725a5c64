/* SPDX-License-Identifier: MIT */
/* The public calls: checks of the arguments, the choice of a method, and the form of a report. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "method.h"

#define METHOD_VARIABLE "TRANSOM_TRACK_METHOD"
#define KNOWN_FLAGS     TRANSOM_TRACK_NO_FALLBACK

#define FOUR_LEVEL_LIMIT ((UINT64_C(1) << 47) - TRANSOM_PAGE_SIZE)
#define FIVE_LEVEL_LIMIT ((UINT64_C(1) << 56) - TRANSOM_PAGE_SIZE)

/* Best first. The automatic choice stops short of those that a program would notice. */
static const struct transom_method *const methods[] = {
    &transom_method_transom,     &transom_method_pagemap_scan, &transom_method_soft_dirty,
    &transom_method_userfaultfd, &transom_method_mprotect,
};
#define METHOD_COUNT      (sizeof(methods) / sizeof(methods[0]))
#define AUTOMATIC_METHODS 3

/* Linux heeds a hint above 47 bits only if it runs with five levels of page tables. */
static uint64_t address_limit(void)
{
    void *hint = (void *)(FIVE_LEVEL_LIMIT / 2);
    void *page = mmap(hint, TRANSOM_PAGE_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (page == MAP_FAILED)
        return FOUR_LEVEL_LIMIT;
    munmap(page, TRANSOM_PAGE_SIZE);
    return (uintptr_t)page > FOUR_LEVEL_LIMIT ? FIVE_LEVEL_LIMIT : FOUR_LEVEL_LIMIT;
}

static int set_range(struct transom_tracker *request, uint64_t start, uint64_t length)
{
    uint64_t limit = address_limit();

    if (length == 0) {
        request->whole = true;
        request->end = limit;
        return 0;
    }
    if (start >= limit || length > limit - start)
        return transom_fail(EINVAL, "the range of 0x%lx bytes at 0x%lx is not within user space",
                            length, start);
    request->start = start & -TRANSOM_PAGE_SIZE;
    request->end = (start + length + TRANSOM_PAGE_SIZE - 1) & -TRANSOM_PAGE_SIZE;
    return 0;
}

static int set_target(struct transom_tracker *request, pid_t pid)
{
    if (pid < 0)
        return transom_fail(EINVAL, "%d is not a pid; use 0 for the calling process", pid);
    /* Unlike kill, this does not take the id of a thread for that of its process. */
    if (pid > 0 && tgkill(pid, pid, 0) < 0 && errno == ESRCH)
        return transom_fail(ESRCH, "there is no process %d", pid);
    request->opener = getpid();
    request->pid = pid ? pid : request->opener;
    return 0;
}

static void release(struct transom_tracker *tracker)
{
    int error = errno;

    transom_ranges_free(&tracker->report);
    munmap(tracker, sizeof(*tracker) + tracker->method->state_size);
    errno = error;
}

static struct transom_tracker *open_with(const struct transom_method *method,
                                         const struct transom_tracker *request)
{
    struct transom_tracker *tracker = transom_allocate(sizeof(*tracker) + method->state_size);

    if (!tracker) {
        transom_fail(errno, "cannot allocate a tracker: %m");
        return NULL;
    }
    *tracker = *request;
    tracker->method = method;
    tracker->state = tracker + 1;
    if (transom_ranges_init(&tracker->report) < 0 || method->open(tracker) < 0) {
        release(tracker);
        return NULL;
    }
    return tracker;
}

static struct transom_tracker *open_best(const struct transom_tracker *request, unsigned flags)
{
    if (flags & TRANSOM_TRACK_NO_FALLBACK)
        return open_with(&transom_method_transom, request);
    for (size_t i = 0; i < AUTOMATIC_METHODS; i++) {
        struct transom_tracker *tracker = open_with(methods[i], request);

        if (tracker || (errno != ENODEV && errno != EOPNOTSUPP))
            return tracker;
    }
    transom_fail(ENODEV, "neither Transom nor the kernel can track process %d: %s", request->pid,
                 transom_track_error());
    return NULL;
}

static const struct transom_method *forced_method(const char *name, unsigned flags)
{
    for (size_t i = 0; i < METHOD_COUNT; i++) {
        if (strcmp(name, methods[i]->name) != 0)
            continue;
        if (methods[i] == &transom_method_transom || !(flags & TRANSOM_TRACK_NO_FALLBACK))
            return methods[i];
        transom_fail(ENODEV, METHOD_VARIABLE " asks for %s, but the program allows no fallback",
                     name);
        return NULL;
    }
    transom_fail(EINVAL,
                 METHOD_VARIABLE " must be transom, pagemap-scan, soft-dirty, userfaultfd or "
                                 "mprotect, not \"%s\"",
                 name);
    return NULL;
}

struct transom_tracker *transom_track_open(pid_t pid, void *start, size_t length, unsigned flags)
{
    struct transom_tracker request = {0};
    const char *name = secure_getenv(METHOD_VARIABLE);

    if (flags & ~KNOWN_FLAGS) {
        transom_fail(EINVAL, "unknown flags 0x%x", flags & ~KNOWN_FLAGS);
        return NULL;
    }
    if (set_target(&request, pid) < 0 || set_range(&request, (uintptr_t)start, length) < 0)
        return NULL;
    if (!name || !*name)
        return open_best(&request, flags);

    const struct transom_method *method = forced_method(name, flags);

    return method ? open_with(method, &request) : NULL;
}

ssize_t transom_track_collect(struct transom_tracker *tracker, const struct transom_range **ranges)
{
    if (!tracker || !ranges)
        return transom_fail(EINVAL, "a collection needs a tracker and a place for its result");
    if (tracker->opener != getpid())
        return transom_fail(ECHILD, "the tracker belongs to process %d; open another after fork",
                            tracker->opener);

    struct range_list *report = &tracker->report;

    transom_ranges_clear(report);
    if (tracker->method->collect(tracker) < 0) {
        tracker->failed = true;
        return -1;
    }
    if (tracker->failed)
        transom_ranges_add(report, tracker->start, tracker->end);
    tracker->failed = false;
    transom_ranges_normalize(report);
    transom_ranges_clip(report, tracker->start, tracker->end);
    *ranges = report->items;
    return report->count;
}

void transom_track_close(struct transom_tracker *tracker)
{
    int error = errno;

    if (!tracker)
        return;
    tracker->method->close(tracker, tracker->opener != getpid());
    release(tracker);
    errno = error;
}

const char *transom_track_method(const struct transom_tracker *tracker)
{
    return tracker ? tracker->method->name : "none";
}

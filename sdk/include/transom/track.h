/* SPDX-License-Identifier: MIT */
/* Tells which pages of a process have changed. See transom_track_open(3). */
#ifndef TRANSOM_TRACK_H
#define TRANSOM_TRACK_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Page-aligned, with the end excluded. */
struct transom_range {
    uint64_t start, end;
};

struct transom_tracker;

/* Fail with ENODEV, rather than use one of the kernel's methods. */
#define TRANSOM_TRACK_NO_FALLBACK (1U << 0)

/* pid 0 is the caller; length 0 is the whole address space, and any other range is rounded outwards
 * to pages. NULL and errno on failure.
 * Off Transom it uses the kernel's best method, unless flags has TRANSOM_TRACK_NO_FALLBACK. */
struct transom_tracker *transom_track_open(pid_t pid, void *start, size_t length, unsigned flags);

/* Every page whose content may have changed since the last call, or since the tracker was opened,
 * sorted and merged. That includes pages that have been mapped or unmapped meanwhile.
 * Returns the number of ranges, or -1. They stay valid until the next call.
 * Safe with the world stopped: it calls no malloc, and no stopped thread can hold its lock. */
ssize_t transom_track_collect(struct transom_tracker *tracker, const struct transom_range **ranges);

/* This is all that a child can do with a tracker that it has inherited through fork. */
void transom_track_close(struct transom_tracker *tracker);

/* The name that TRANSOM_TRACK_METHOD has for the method in use: "transom", "pagemap-scan",
 * "soft-dirty", "userfaultfd" or "mprotect". */
const char *transom_track_method(const struct transom_tracker *tracker);

/* Why the calling thread's last call failed, in a sentence. */
const char *transom_track_error(void);

#ifdef __cplusplus
}
#endif

#endif

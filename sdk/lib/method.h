/* SPDX-License-Identifier: MIT */
/*
 * What a tracking method implements, and what it may use.
 *
 * track.c checks the arguments, owns the tracker and its state, and sorts, merges and clips what a
 * method reports. The caller sees to it that one tracker is used by one thread at a time.
 */
#ifndef TRANSOM_LIB_METHOD_H
#define TRANSOM_LIB_METHOD_H

#include <stdbool.h>
#include <transom/track.h>

#include "error.h"
#include "memory.h"
#include "ranges.h"

struct transom_tracker {
    const struct transom_method *method;
    void *state; /* the method's: state_size bytes, zero at first */

    pid_t pid;           /* the target; never 0 */
    pid_t opener;        /* the process to which the tracker belongs */
    uint64_t start, end; /* page-aligned and not empty */
    bool whole;          /* start and end span every address that a process can have */

    struct range_list report;     /* a method adds to this, in any order and with overlaps */
    bool failed;                  /* the last collection did, and may have dropped pages */
    struct transom_tracker *next; /* for registry.c */
};

struct transom_method {
    const char *name;
    size_t state_size;

    /* Returns 0, or transom_fail() with nothing left to undo. ENODEV (not on this system) and
     * EOPNOTSUPP (not for this process or range) let the automatic choice try the next method. */
    int (*open)(struct transom_tracker *tracker);

    /* Fills tracker->report, which is empty. Returns 0 or transom_fail(). Other threads may be
     * stopped anywhere: no malloc, no stdio, and no lock but that of registry.h. */
    int (*collect)(struct transom_tracker *tracker);

    /* `inherited` is true in a child of the opener. It must then release only its own copies of
     * descriptors and memory, and leave the opener's tracking alone. */
    void (*close)(struct transom_tracker *tracker, bool inherited);
};

extern const struct transom_method transom_method_transom;
extern const struct transom_method transom_method_pagemap_scan;
extern const struct transom_method transom_method_soft_dirty;
extern const struct transom_method transom_method_userfaultfd;
extern const struct transom_method transom_method_mprotect;

#endif

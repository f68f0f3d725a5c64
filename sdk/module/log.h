/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * The VM's one log of written frames, which all trackers share. It is open while it has users.
 *
 * log_lock guards the log, the table of frames.h and every tracker's pages.h. It nests inside a
 * target's mmap_lock, so that a slow target holds up only its own trackers. Nobody may touch user
 * memory or drop a reference to an address space while holding it.
 */
#ifndef TRANSOM_MODULE_LOG_H
#define TRANSOM_MODULE_LOG_H

#include <linux/mutex.h>
#include <linux/types.h>

extern struct mutex log_lock;

/* The entries of one collection, which are guest-physical addresses. The ring may wrap in them. */
struct log_batch {
    struct {
        const u64 *start, *end;
    } parts[2];
};

/* All but these two need log_lock held. */
int log_init(void);
void log_exit(void);

int log_get(void);
void log_put(void);

/* Requests are queued, and take effect at the next log_flush() or log_collect(). */
void log_watch(unsigned long frame);
void log_unwatch(unsigned long frame);
void log_flush(void);

/* Makes one hypercall. The batch is valid until the next. Returns false if any watched frame may
 * have been written without an entry: the caller must then watch them all again. */
bool log_collect(struct log_batch *batch);

#endif

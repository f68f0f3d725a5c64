/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * The ranges in which a target's page tables have changed, as MMU notifiers tell.
 *
 * Notifiers run in reclaim too, where they may neither allocate nor wait for a collection. So they
 * only fill a list of fixed size, under its own spinlock, and a collection swaps it for another.
 */
#ifndef TRANSOM_CHANGES_H
#define TRANSOM_CHANGES_H

#include <linux/mmu_notifier.h>
#include <linux/spinlock.h>

#define MOST_CHANGES 678 /* a list then fits 16 KiB */

enum change_kind {
    CHANGE_PROTECTED, /* the pages have kept their content */
    CHANGE_CLEARED,   /* they may have been dropped, moved or replaced */
    CHANGE_UNMAPPED,
    CHANGE_KINDS,
};

struct change {
    unsigned long start, end;
    enum change_kind kind;
};

struct change_list {
    size_t count;
    /* For each kind, covers what did not fit and what is still changing. They may be empty. */
    struct change rest[CHANGE_KINDS];
    struct change items[MOST_CHANGES];
};

struct changes {
    unsigned long start, end; /* what lies outside is ignored */
    spinlock_t lock;          /* guards all below, but for what `taken` points to */
    struct change_list *filling, *taken;
    unsigned int unfinished;
    struct change unfinished_hulls[CHANGE_KINDS];
};

int changes_init(struct changes *changes, unsigned long start, unsigned long end);
void changes_destroy(struct changes *changes);

void changes_begin(struct changes *changes, const struct mmu_notifier_range *range);
void changes_finish(struct changes *changes, const struct mmu_notifier_range *range);

/* Covers every entry changed since the last call. It is valid until the next. */
const struct change_list *changes_take(struct changes *changes);

#endif

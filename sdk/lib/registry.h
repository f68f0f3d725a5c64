/* SPDX-License-Identifier: MIT */
/*
 * The trackers of this process that use one of the kernel's methods, and the one lock that guards
 * that list and all of their state.
 *
 * The lock is held only with every signal blocked. A thread that a signal has stopped therefore
 * never holds it, and a collection may wait for it with the world stopped.
 */
#ifndef TRANSOM_LIB_REGISTRY_H
#define TRANSOM_LIB_REGISTRY_H

#include "method.h"

/* Blocks signals, and calls the function with the lock held. Returns its result and its errno. */
int transom_registry_run(int (*function)(struct transom_tracker *),
                         struct transom_tracker *tracker);

/* For callers whose signals are blocked already. */
void transom_registry_lock(void);
void transom_registry_unlock(void);

/* Whether the calling thread writes to the range while it holds the lock, as it must do now. */
bool transom_registry_lives_in(uint64_t start, uint64_t end);

/* The rest needs the lock. After fork, the list still has the parent's trackers. */
void transom_registry_add(struct transom_tracker *tracker);
void transom_registry_remove(struct transom_tracker *tracker);
struct transom_tracker *transom_registry_first(void);

/* Siblings use the same bits in the kernel: they have one opener, target and method.
 * Returns the one that follows `after`, or the first if that is NULL. */
struct transom_tracker *transom_registry_sibling(const struct transom_tracker *tracker,
                                                 const struct transom_tracker *after);

#define for_each_sibling(sibling, tracker)                                                         \
    for (struct transom_tracker * (sibling) = NULL;                                                \
         ((sibling) = transom_registry_sibling(tracker, sibling));)

static inline bool transom_trackers_overlap(const struct transom_tracker *a,
                                            const struct transom_tracker *b)
{
    return a->start < b->end && b->start < a->end;
}

#endif

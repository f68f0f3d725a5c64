/* SPDX-License-Identifier: MIT OR GPL-2.0 */
#include "changes.h"

#include <linux/minmax.h>
#include <linux/mm.h>

#include "memory.h"

int changes_init(struct changes *changes, unsigned long start, unsigned long end)
{
    changes->start = start;
    changes->end = end;
    spin_lock_init(&changes->lock);
    changes->filling = memory_alloc(1, sizeof(*changes->filling));
    changes->taken = memory_alloc(1, sizeof(*changes->taken));
    return changes->filling && changes->taken ? 0 : -ENOMEM;
}

void changes_destroy(struct changes *changes)
{
    kvfree(changes->filling);
    kvfree(changes->taken);
}

static bool is_empty(const struct change *change)
{
    return change->start >= change->end;
}

static void widen(struct change *hull, const struct change *change)
{
    if (is_empty(change))
        return;
    hull->start = is_empty(hull) ? change->start : min(hull->start, change->start);
    hull->end = max(hull->end, change->end);
    hull->kind = change->kind;
}

static enum change_kind kind_of(enum mmu_notifier_event event)
{
    if (event == MMU_NOTIFY_UNMAP)
        return CHANGE_UNMAPPED;
    return event == MMU_NOTIFY_PROTECTION_VMA ? CHANGE_PROTECTED : CHANGE_CLEARED;
}

static struct change change_of(const struct changes *changes,
                               const struct mmu_notifier_range *range)
{
    /* These only take away the right to write, as fork and clear_refs do, and move no page. */
    if (range->event == MMU_NOTIFY_PROTECTION_PAGE || range->event == MMU_NOTIFY_SOFT_DIRTY)
        return (struct change){0};
    return (struct change){
        .start = max(range->start & PAGE_MASK, changes->start),
        .end = PAGE_ALIGN(min(range->end, changes->end)),
        .kind = kind_of(range->event),
    };
}

static void append(struct change_list *list, const struct change *change)
{
    struct change *last = list->count ? &list->items[list->count - 1] : NULL;

    if (last && last->kind == change->kind && change->start <= last->end &&
        last->start <= change->end)
        widen(last, change);
    else if (list->count < MOST_CHANGES)
        list->items[list->count++] = *change;
    else
        widen(&list->rest[change->kind], change);
}

void changes_begin(struct changes *changes, const struct mmu_notifier_range *range)
{
    struct change change = change_of(changes, range);

    spin_lock(&changes->lock);
    changes->unfinished++;
    widen(&changes->unfinished_hulls[change.kind], &change);
    spin_unlock(&changes->lock);
}

void changes_finish(struct changes *changes, const struct mmu_notifier_range *range)
{
    struct change change = change_of(changes, range);

    spin_lock(&changes->lock);
    if (!is_empty(&change))
        append(changes->filling, &change);
    /* An invalidation may have begun before the notifier was registered. */
    if (changes->unfinished && --changes->unfinished == 0)
        memset(changes->unfinished_hulls, 0, sizeof(changes->unfinished_hulls));
    spin_unlock(&changes->lock);
}

const struct change_list *changes_take(struct changes *changes)
{
    changes->taken->count = 0;
    memset(changes->taken->rest, 0, sizeof(changes->taken->rest));

    spin_lock(&changes->lock);
    swap(changes->filling, changes->taken);
    /* The target can use a new entry before the kernel has come to say that it is finished. */
    for (unsigned int kind = 0; kind < CHANGE_KINDS; kind++)
        widen(&changes->taken->rest[kind], &changes->unfinished_hulls[kind]);
    spin_unlock(&changes->lock);
    return changes->taken;
}

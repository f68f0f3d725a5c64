/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * A tracker does not keep its target's memory alive. It uses the log from its creation until the
 * address space ends or the tracker does, whichever comes first.
 *
 * Locks nest in this order: the tracker's mutex, the target's mmap_lock, log_lock.
 */
#include "tracker.h"

#include <linux/moduleparam.h>
#include <linux/sched/mm.h>
#include <linux/uaccess.h>

#include "hypervisor.h"
#include "log.h"
#include "memory.h"
#include "scan.h"
#include "target.h"

struct tracker {
    struct mm_struct *mm; /* the notifier's registration keeps the structure */
    struct mmu_notifier notifier;
    struct changes changes;

    /* Under log_lock. */
    bool uses_log;
    struct pages pages;

    struct mutex mutex; /* guards all below */
    struct areas areas, old_areas;
    struct report report;
    bool delivered;
    struct sample sample;
};

static atomic_t trackers;
module_param_cb(trackers, &param_ops_int, &trackers.counter, 0444);
MODULE_PARM_DESC(trackers, "Trackers that are open");

static struct tracker *tracker_of(struct mmu_notifier *notifier)
{
    return container_of(notifier, struct tracker, notifier);
}

static int on_invalidate_start(struct mmu_notifier *notifier,
                               const struct mmu_notifier_range *range)
{
    changes_begin(&tracker_of(notifier)->changes, range);
    return 0;
}

static void on_invalidate_end(struct mmu_notifier *notifier, const struct mmu_notifier_range *range)
{
    changes_finish(&tracker_of(notifier)->changes, range);
}

/* The target's exit and the tracker's end may both come here, also at the same time. */
static void on_release(struct mmu_notifier *notifier, struct mm_struct *mm __always_unused)
{
    struct tracker *tracker = tracker_of(notifier);

    mutex_lock(&log_lock);
    if (tracker->uses_log) {
        pages_destroy(&tracker->pages);
        log_put();
        tracker->uses_log = false;
    }
    mutex_unlock(&log_lock);
}

static const struct mmu_notifier_ops notifier_ops = {
    .invalidate_range_start = on_invalidate_start,
    .invalidate_range_end = on_invalidate_end,
    .release = on_release,
};

/* Adds to the report. The caller keeps the address space alive. */
static int find_changes(struct tracker *tracker)
{
    struct scan scan = {
        .old_areas = &tracker->old_areas,
        .areas = &tracker->areas,
        .pages = &tracker->pages,
        .report = &tracker->report,
        .sample = &tracker->sample,
    };

    if (mmap_read_lock_killable(tracker->mm))
        return -EINTR;
    if (mutex_lock_killable(&log_lock)) {
        mmap_read_unlock(tracker->mm);
        return -EINTR;
    }
    scan.changes = changes_take(&tracker->changes);
    swap(tracker->areas, tracker->old_areas);
    areas_read(&tracker->areas, tracker->mm, tracker->changes.start, tracker->changes.end);
    scan_run(&scan);
    mmap_read_unlock(tracker->mm);

    pages_mark_written();
    pages_harvest(&tracker->pages, &tracker->report);
    mutex_unlock(&log_lock);

    if (hypervisor_is_gone()) {
        const struct area *area;

        areas_for_each_in(area, &tracker->areas, 0, ULONG_MAX)
            report_add(&tracker->report, area->start, area->end);
    }
    return 0;
}

static int collect(struct tracker *tracker)
{
    int error;

    if (!mmget_not_zero(tracker->mm))
        return -ESRCH;
    if (tracker->delivered)
        tracker->report.count = 0;
    else
        report_collapse(&tracker->report);
    tracker->delivered = false;
    error = find_changes(tracker);
    mmput(tracker->mm);
    return error;
}

static long deliver(struct tracker *tracker, const struct transom_ioctl_report *to)
{
    const struct report *report = &tracker->report;

    if (report->count > to->capacity)
        return report->count;
    if (copy_to_user(u64_to_user_ptr(to->ranges), report->ranges,
                     report->count * sizeof(*report->ranges)))
        return -EFAULT;
    tracker->delivered = true;
    return report->count;
}

long tracker_collect(struct tracker *tracker, const struct transom_ioctl_report *to)
{
    long result;

    if (mutex_lock_killable(&tracker->mutex))
        return -EINTR;
    result = collect(tracker) ?: deliver(tracker, to);
    mutex_unlock(&tracker->mutex);
    return result;
}

long tracker_repeat(struct tracker *tracker, const struct transom_ioctl_report *to)
{
    long result;

    if (mutex_lock_killable(&tracker->mutex))
        return -EINTR;
    result = deliver(tracker, to);
    mutex_unlock(&tracker->mutex);
    return result;
}

static int start(struct tracker *tracker, struct mm_struct *mm)
{
    int error = mmu_notifier_register(&tracker->notifier, mm);

    if (error)
        return error;
    tracker->mm = mm;

    mutex_lock(&log_lock);
    tracker->pages.quota = quota_get();
    error = tracker->pages.quota ? log_get() : -ENOMEM;
    tracker->uses_log = !error;
    mutex_unlock(&log_lock);

    /* To the first collection everything is new. It is made here, and its report dropped. */
    if (!error)
        error = find_changes(tracker);
    tracker->report.count = 0;
    return error;
}

static struct tracker *create(struct mm_struct *mm, unsigned long from, unsigned long to)
{
    struct tracker *tracker = memory_alloc(1, sizeof(*tracker));
    int error;

    if (!tracker)
        return ERR_PTR(-ENOMEM);
    atomic_inc(&trackers);
    tracker->notifier.ops = &notifier_ops;
    mutex_init(&tracker->mutex);
    pages_init(&tracker->pages);
    if (changes_init(&tracker->changes, from, to) || areas_init(&tracker->areas) ||
        areas_init(&tracker->old_areas) || report_init(&tracker->report))
        error = -ENOMEM;
    else
        error = start(tracker, mm);
    if (!error)
        return tracker;
    tracker_destroy(tracker);
    return ERR_PTR(error);
}

struct tracker *tracker_create(const struct transom_ioctl_track *request)
{
    struct tracker *tracker;
    struct mm_struct *mm;

    if (request->flags)
        return ERR_PTR(-EINVAL);
    if (!PAGE_ALIGNED(request->start | request->end) || request->start >= request->end ||
        request->end > TASK_SIZE_MAX)
        return ERR_PTR(-ERANGE);
    mm = target_get(request->pid, request->mem_fd);
    if (IS_ERR(mm))
        return ERR_CAST(mm);
    tracker = create(mm, request->start, request->end);
    mmput(mm);
    return tracker;
}

void tracker_destroy(struct tracker *tracker)
{
    if (tracker->mm)
        mmu_notifier_unregister(&tracker->notifier, tracker->mm);
    if (tracker->pages.quota) {
        mutex_lock(&log_lock);
        quota_put(tracker->pages.quota);
        mutex_unlock(&log_lock);
    }
    report_destroy(&tracker->report);
    areas_destroy(&tracker->old_areas);
    areas_destroy(&tracker->areas);
    changes_destroy(&tracker->changes);
    kvfree(tracker);
    atomic_dec(&trackers);
}

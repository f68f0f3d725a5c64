/* SPDX-License-Identifier: MIT */
#include "feed.h"

#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <transom/track.h>
#include <unistd.h>

/* libgc indexes its dirty bits by a block's address modulo this, or modulo a fraction of it. */
#define DIRTY_TABLE_SPAN ((uint64_t)LIBGC_BLOCK_SIZE << 21)

/* Lies in a page that is wiped in every child, whether or not the fork handlers run.
 * A child that used its parent's tracker would take the parent's pages, and miss its own. */
struct feed {
    bool opened; /* this process has asked for a tracker */
    struct transom_tracker *tracker;
    bool unbroken; /* the tracker's next report will reach back to libgc's last marking */
    bool warned;
};

static struct feed *feed;
static unsigned tracker_flags;
static struct transom_tracker *inheritable; /* feed->tracker, where a child can still see it */

/* Later, the child may have given the numbers of the tracker's descriptors to other files. */
static void close_tracker(void)
{
    if (inheritable)
        transom_track_close(inheritable);
    inheritable = NULL;
}

/* All of the address space, because libgc grows its heap wherever mmap finds room. */
static void open_tracker(void)
{
    inheritable = transom_track_open(0, NULL, 0, tracker_flags);
    *feed = (struct feed){.opened = true, .tracker = inheritable};
}

static bool prepare_for_forks(void)
{
    void *page =
        mmap(NULL, sizeof(*feed), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (page == MAP_FAILED)
        return false;

    int error = madvise(page, sizeof(*feed), MADV_WIPEONFORK) != 0
                    ? errno
                    : pthread_atfork(NULL, NULL, close_tracker);

    if (error) {
        munmap(page, sizeof(*feed));
        errno = error;
        return false;
    }
    feed = page;
    return true;
}

const char *feed_open(unsigned flags)
{
    if (!feed && !prepare_for_forks())
        return "cannot set up the page that tells a child of fork from its parent";
    tracker_flags = flags;
    open_tracker();
    return feed->tracker ? NULL : transom_track_error();
}

void feed_close(void)
{
    close_tracker();
    feed->tracker = NULL;
}

/* Without stdio, whose lock a stopped thread may hold. */
static void warn_once(const char *reason)
{
    static const char before[] = "transom-gc: libgc must rescan its whole heap: ";
    const struct iovec parts[] = {
        {(void *)before, strlen(before)}, {(void *)reason, strlen(reason)}, {"\n", 1}};

    if (!feed->warned)
        writev(STDERR_FILENO, parts, sizeof(parts) / sizeof(*parts));
    feed->warned = true;
}

void feed_prepare(void)
{
    if (feed->opened)
        return;
    open_tracker();
    if (!feed->tracker)
        warn_once(transom_track_error());
}

/* Only the heap's bits count: with manual dirty bits, libgc scans its roots in full. */
static void dirty_range(const struct libgc *gc, struct transom_range range)
{
    uint64_t lowest = (uintptr_t)*gc->least_plausible_heap_addr & -(uint64_t)LIBGC_BLOCK_SIZE;
    uint64_t highest = (uintptr_t)*gc->greatest_plausible_heap_addr;
    uint64_t start = range.start > lowest ? range.start : lowest;
    uint64_t end = range.end < highest ? range.end : highest;

    if (start < end && end - start > DIRTY_TABLE_SPAN)
        end = start + DIRTY_TABLE_SPAN;
    for (uint64_t block = start; block < end; block += LIBGC_BLOCK_SIZE)
        gc->end_stubborn_change((const void *)block);
}

void feed_dirty_bits(const struct libgc *gc)
{
    const struct transom_range *ranges = NULL;
    ssize_t count = feed->tracker ? transom_track_collect(feed->tracker, &ranges) : -1;

    if (count < 0 && feed->tracker)
        warn_once(transom_track_error());
    if (count < 0 || !feed->unbroken) {
        dirty_range(gc, (struct transom_range){0, UINT64_MAX});
    } else {
        for (ssize_t i = 0; i < count; i++)
            dirty_range(gc, ranges[i]);
    }
    feed->unbroken = count >= 0;
}

const char *feed_method(void)
{
    return feed && feed->tracker ? transom_track_method(feed->tracker) : NULL;
}

/* SPDX-License-Identifier: MIT */
/* Switches libgc to manual dirty bits, and keeps the feed in its one slot for a callback.
 *
 * libgc reads its dirty bits at the start of each marking with the world stopped, just after
 * GC_EVENT_MARK_START. docs/gc.md goes through the other cases. */
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <transom/gc.h>

#include "feed.h"
#include "libgc.h"
#include "refill.h"

#define ERROR_SIZE 512

static const struct libgc *_Atomic hooked; /* set while libgc calls on_event */
static _Atomic GC_on_collection_event_proc program_callback;
static char error_text[ERROR_SIZE];

static void on_event(GC_EventType event)
{
    GC_on_collection_event_proc callback = program_callback;
    const struct libgc *gc = hooked;

    /* First, because it may write to the heap. */
    if (callback)
        callback(event);

    int saved_errno = errno;

    if (event == GC_EVENT_PRE_STOP_WORLD)
        feed_prepare();
    else if (event == GC_EVENT_MARK_START)
        feed_dirty_bits(gc);
    errno = saved_errno;
}

static void *store_callback(void *callback)
{
    program_callback = (GC_on_collection_event_proc)callback;
    return NULL;
}

void GC_set_on_collection_event(GC_on_collection_event_proc callback)
{
    const struct libgc *gc = hooked;

    /* Under the lock, as in libgc: once this returns, the old callback is no longer running. */
    if (gc)
        gc->call_with_alloc_lock(store_callback, (void *)callback);
    else
        libgc_require()->set_on_collection_event(callback);
}

GC_on_collection_event_proc GC_get_on_collection_event(void)
{
    return hooked ? program_callback : libgc_require()->get_on_collection_event();
}

static int fail(int error, const char *reason)
{
    snprintf(error_text, sizeof(error_text), "%s", reason);
    errno = error;
    return -1;
}

static bool switch_to_manual_bits(const struct libgc *gc)
{
    int was_allowed = gc->get_manual_vdb_allowed();

    program_callback = gc->get_on_collection_event();
    hooked = gc;
    gc->set_on_collection_event(on_event);
    gc->set_manual_vdb_allowed(1);
    /* If GC_enable_incremental is initializing libgc, the mode counts as on, and is chosen here. */
    gc->init();
    gc->enable_incremental();
    if (gc->is_incremental_mode())
        return true;

    gc->set_manual_vdb_allowed(was_allowed);
    gc->set_on_collection_event(program_callback);
    hooked = NULL;
    return false;
}

int transom_gc_enable(unsigned flags)
{
    const struct libgc *gc = libgc_find();

    if (hooked)
        return 0;
    if (!gc)
        return fail(ENOTSUP, "the program has not loaded libgc as a shared library");
    if (!gc->supported)
        return fail(ENOTSUP, "the program's libgc is not version 8.2");
    if (!libgc_is_interposed())
        return fail(ENOTSUP, "libgc comes before the adapter: link -ltransom-gc before -lgc");
    if (gc->is_init_called() && gc->is_incremental_mode())
        return fail(EBUSY, "libgc already collects incrementally, from dirty bits of its own");

    const char *reason = feed_open(flags);

    if (reason)
        return fail(errno, reason);
    if (!switch_to_manual_bits(gc)) {
        feed_close();
        return fail(EPERM, "libgc refuses to collect incrementally, "
                           "because GC_DISABLE_INCREMENTAL is set or it is looking for leaks");
    }
    refill_enable(gc);
    return 0;
}

const char *transom_gc_method(void)
{
    return feed_method();
}

const char *transom_gc_error(void)
{
    return error_text;
}

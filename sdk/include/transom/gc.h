/* SPDX-License-Identifier: MIT */
/* Makes libgc collect incrementally from a tracker. See transom_gc_enable(3). */
#ifndef TRANSOM_GC_H
#define TRANSOM_GC_H

#include <transom/track.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Call this in place of GC_enable_incremental(). The flags are those of transom_track_open().
 * Returns 0, or -1 and errno, in which case libgc goes on as before.
 * Link with -ltransom-gc before -lgc. */
int transom_gc_enable(unsigned flags);

/* As transom_track_method(), or NULL if this process has no tracker for libgc. */
const char *transom_gc_method(void);

/* Why transom_gc_enable() last failed, in a sentence. */
const char *transom_gc_error(void);

#ifdef __cplusplus
}
#endif

#endif

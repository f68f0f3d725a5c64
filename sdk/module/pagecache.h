/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * Finds the frames of a file that lives in memory, whether or not the target has them mapped. It
 * allocates no page and starts no I/O. The caller holds mmap_lock, and keeps within the VMA.
 */
#ifndef TRANSOM_PAGECACHE_H
#define TRANSOM_PAGECACHE_H

#include "window.h"

/* The first address in a range at which the file has something, or else its end. */
unsigned long pagecache_next_used(struct vm_area_struct *vma, unsigned long start,
                                  unsigned long end);

/* Sets the frame of each page that the file has. One that is swapped out is FRAME_UNKNOWN. */
void pagecache_read(struct vm_area_struct *vma, const struct window *window, struct sample *sample);

#endif

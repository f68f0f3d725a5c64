/* SPDX-License-Identifier: MIT */
/* Keeps libgc's allocator as quick with manual dirty bits as it is without.
 *
 * With manual dirty bits, libgc's GC_generic_malloc_many returns one object at a time, because it
 * does not dirty the links of a list. Every allocation then takes the global lock, which costs
 * more than any tracking. A tracker sees those links written, so the adapter's function of that
 * name returns a block's worth, as libgc's does in its other modes. For the same reason the
 * allocator need not dirty the thread's list, with an atomic operation, for each object. */
#pragma once

#include "libgc.h"

/* Until this is called, requests go to libgc's own functions. */
void refill_enable(const struct libgc *gc);

/* SPDX-License-Identifier: MIT */
/* Owns the tracker, and copies what it reports into libgc's manual dirty bits.
 * Once libgc calls the feed, libgc's allocation lock guards it. */
#pragma once

#include "libgc.h"

/* NULL, or the reason for the failure and errno. */
[[nodiscard]] const char *feed_open(unsigned flags);
void feed_close(void);

/* Before the world stops. Gives a child of fork a tracker of its own. */
void feed_prepare(void);

/* With the world stopped. Dirties every block that may have changed since the last call. */
void feed_dirty_bits(const struct libgc *gc);

const char *feed_method(void);

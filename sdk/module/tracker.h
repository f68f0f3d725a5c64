/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* Tells which pages in a range of one address space have changed. Any thread may call these. */
#ifndef TRANSOM_TRACKER_H
#define TRANSOM_TRACKER_H

#include "transom_ioctl.h"

struct tracker;

/* Returns an error pointer if it fails. */
struct tracker *tracker_create(const struct transom_ioctl_track *request);
void tracker_destroy(struct tracker *tracker);

/* As TRANSOM_IOCTL_COLLECT and TRANSOM_IOCTL_REPEAT. */
long tracker_collect(struct tracker *tracker, const struct transom_ioctl_report *to);
long tracker_repeat(struct tracker *tracker, const struct transom_ioctl_report *to);

#endif

/* SPDX-License-Identifier: MIT */
/* The process that CRIU is dumping. CRIU has one thread, and takes one process at a time, so
 * nothing here is locked. `images` is the folder that CRIU dumps into. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "pagemap.h"

/* What has changed since the parent image: all memory, if that is not known for any reason.
 * Valid until the next call of either function. */
struct changes target_collect(int images, pid_t pid);

/* CRIU has taken the process's pages, and wants the next dump to start from them.
 * False if the last collection was not for this process. */
bool target_finish(int images, pid_t pid);

/* SPDX-License-Identifier: MIT */
/* The file in a folder of images that says which collection each process's pages were chosen by.
 * A mark that is missing or too old only makes the next dump larger. */
#pragma once

#include <sys/types.h>

#include "protocol.h"

/* The process's mark in the parent of the folder `images`; all zero if there is none. */
struct mark marks_of_parent(int images, pid_t pid);

/* The file is written when this process exits with status 0: only then do the images exist. */
void marks_add(int images, pid_t pid, struct mark mark, const char *method);

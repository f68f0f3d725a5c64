/* SPDX-License-Identifier: MIT */
/* The files of a target in /proc. Those about memory stay with the image that it ran when opened.
 */
#ifndef TRANSOM_LIB_PROC_H
#define TRANSOM_LIB_PROC_H

#include <sys/types.h>

/* Returns a descriptor, or transom_fail(). */
int transom_proc_open(pid_t pid, const char *name, int flags);

/* transom_fail() with errno, for a file that is open. */
int transom_proc_fail(pid_t pid, const char *name);

/* Closes a descriptor, unless it is negative, and keeps errno. */
void transom_proc_close(int file);

#endif

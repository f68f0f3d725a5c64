/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* Which address spaces a caller may work on. */
#ifndef TRANSOM_TARGET_H
#define TRANSOM_TARGET_H

#include <linux/mm_types.h>

/* Returns the address space of a process, for mmput(), or an error pointer. One that is not the
 * caller's own takes a descriptor of its /proc/PID/mem. */
struct mm_struct *target_get(pid_t pid, int mem_fd);

#endif

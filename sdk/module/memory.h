/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* Memory that a tracker needs. It is charged to the calling process, and freed with kvfree(). */
#ifndef TRANSOM_MEMORY_H
#define TRANSOM_MEMORY_H

#include <linux/slab.h>

/* Fails rather than kill a process: every caller can do without, by reporting more. */
#define MEMORY_GFP (GFP_KERNEL_ACCOUNT | __GFP_RETRY_MAYFAIL | __GFP_NOWARN)

/* Returns a zeroed array, or NULL. */
void *memory_alloc(size_t count, size_t size);

#endif

/* SPDX-License-Identifier: MIT OR GPL-2.0 */
#include "memory.h"

#include <linux/atomic.h>
#include <linux/moduleparam.h>

/* Debian's kernels are built without fault injection. */
static atomic_t failing_allocations;
module_param_cb(failing_allocations, &param_ops_int, &failing_allocations.counter, 0644);
MODULE_PARM_DESC(failing_allocations, "For tests: how many of the next allocations fail");

void *memory_alloc(size_t count, size_t size)
{
    if (atomic_dec_if_positive(&failing_allocations) >= 0)
        return NULL;
    /* Beyond this kvcalloc() warns. */
    if (array_size(count, size) > INT_MAX)
        return NULL;
    return kvcalloc(count, size, MEMORY_GFP);
}

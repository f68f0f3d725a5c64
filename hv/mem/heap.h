/* The hypervisor's own memory, in pages. Any CPU may call, but no hot exit path does. */
#pragma once

#include "hv/lib/addr.h"

/* What one owner holds, such as a VM. Zeroed, it holds nothing. */
struct account {
    _Atomic uint64_t bytes;
};

/* Zeroed, page-aligned and physically contiguous; at most FRAME_SIZE. `node` is a preference, and
 * `account` may be NULL. Returns NULL when there is no memory. */
[[nodiscard]] void *heap_alloc(size_t size, unsigned node, struct account *account);

/* Takes the size and account that heap_alloc() was given. NULL is allowed. */
void heap_free(void *pointer, size_t size, struct account *account);

struct heap_usage {
    uint64_t used; /* handed out */
    uint64_t held; /* kept from the VMs: that, free pages in its frames, and all bookkeeping */
};

struct heap_usage heap_usage(void);

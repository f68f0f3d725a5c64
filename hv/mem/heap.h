/* The hypervisor's own memory, in pages. Any CPU may call, but no hot exit path does.
 *
 * It uses the leftovers of the RAM ranges first, then takes frames, and returns those that fall
 * empty. One lock guards it, which nests inside a stage2's. */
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

/* No VM can use a leftover, so only the pages taken from it count. */
struct heap_usage {
    uint64_t used; /* handed out */
    uint64_t held; /* kept from the VMs: that, free pages in its frames, and all bookkeeping */
};

struct heap_usage heap_usage(void);

/* The heap's parts of frames_add(), frames_poison() and frames_reset(). heap_add() gives it a range
 * that lies within one frame, for good. */
void heap_add(hpa_t start, hpa_t end, unsigned node);
void heap_poison(uint64_t value);
void heap_reset(void);

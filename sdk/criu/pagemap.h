/* SPDX-License-Identifier: MIT */
/* Replaces the soft-dirty bits in the answers of /proc/PID/pagemap. Linux's
 * Documentation/admin-guide/mm/pagemap.rst has both formats. */
#pragma once

#include <sys/ioctl.h>
#include <transom/track.h>

#define PAGEMAP_PAGE_SIZE  4096
#define PAGEMAP_SOFT_DIRTY (1ULL << 55)

/* The ioctl of Linux 6.7, which Debian 12's headers lack. */
struct scan_region {
    uint64_t start, end;
    uint64_t categories;
};

struct scan_request {
    uint64_t size, flags;
    uint64_t start, end, walk_end;
    uint64_t vec, vec_len;
    uint64_t max_pages;
    uint64_t category_inverted, category_mask, category_anyof_mask, return_mask;
};

#define SCAN_IOCTL      _IOWR('f', 16, struct scan_request)
#define SCAN_SOFT_DIRTY (1ULL << 7)

/* Sorted and disjoint. */
struct changes {
    const struct transom_range *ranges;
    size_t count;
};

/* `entries` are those of `count` pages from `address` on. */
void pagemap_mark_entries(struct changes changes, uint64_t address, uint64_t *entries,
                          size_t count);

/* Cuts the kernel's regions where the changes start and end, into the request's vector, and returns
 * how many that makes. If they do not fit, it moves walk_end back to the first that is left out. */
size_t pagemap_mark_regions(struct changes changes, const struct scan_region *found, size_t count,
                            struct scan_request *request);

/* SPDX-License-Identifier: MIT */
/* /proc/PID/pagemap: its entries and its ioctl. See admin-guide/mm/pagemap.rst in Linux. */
#ifndef TRANSOM_LIB_PAGEMAP_H
#define TRANSOM_LIB_PAGEMAP_H

#include <stdint.h>
#include <sys/types.h>

#define ENTRY_SOFT_DIRTY (UINT64_C(1) << 55)
#define ENTRY_EXCLUSIVE  (UINT64_C(1) << 56)
#define ENTRY_UFFD_WP    (UINT64_C(1) << 57)
#define ENTRY_SWAPPED    (UINT64_C(1) << 62)
#define ENTRY_PRESENT    (UINT64_C(1) << 63)

/* PAGEMAP_SCAN of Linux 6.7, under other names than those of headers that have it. */
#define SCAN_WP_MATCHING   (1 << 0)
#define SCAN_CHECK_WPASYNC (1 << 1)

#define CATEGORY_WRITTEN    (1 << 1)
#define CATEGORY_PRESENT    (1 << 3)
#define CATEGORY_SWAPPED    (1 << 4)
#define CATEGORY_PFNZERO    (1 << 5)
#define CATEGORY_SOFT_DIRTY (1 << 7) /* Linux 6.8 */

struct scan_query {
    uint64_t flags;
    uint64_t inverted, all_of, any_of, returned; /* sets of categories */
};

struct scan_region {
    uint64_t start, end, categories;
};

#define PAGEMAP_REGIONS 512 /* what the kernel gathers in one walk */
#define PAGEMAP_ENTRIES 4096

struct pagemap {
    int file;
    union {
        struct scan_region regions[PAGEMAP_REGIONS];
        uint64_t entries[PAGEMAP_ENTRIES];
    };
};

/* Both calls fill the buffer from *address on, move *address past what they have seen, and return
 * the number of items; or -1 and errno, with no message. A read gives ESRCH once the memory of the
 * process is gone; a scan then finds nothing. */
ssize_t transom_pagemap_read(struct pagemap *pagemap, uint64_t *address, uint64_t end);
ssize_t transom_pagemap_scan(struct pagemap *pagemap, const struct scan_query *query,
                             uint64_t *address, uint64_t end);

/* Reads one page's entry into entries[0]. Returns 1, or -1 and errno. */
ssize_t transom_pagemap_read_one(struct pagemap *pagemap, uint64_t address);

#endif

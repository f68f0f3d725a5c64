/* SPDX-License-Identifier: MIT */
#include "pagemap.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "memory.h"

struct scan_argument {
    uint64_t size, flags, start, end, walk_end, vec, vec_len, max_pages;
    uint64_t category_inverted, category_mask, category_anyof_mask, return_mask;
};

#define SCAN _IOWR('f', 16, struct scan_argument)

ssize_t transom_pagemap_read(struct pagemap *pagemap, uint64_t *address, uint64_t end)
{
    const size_t entry_size = sizeof(pagemap->entries[0]);
    size_t count = MIN((end - *address) / TRANSOM_PAGE_SIZE, PAGEMAP_ENTRIES);
    ssize_t size = pread(pagemap->file, pagemap->entries, count * entry_size,
                         *address / TRANSOM_PAGE_SIZE * entry_size);

    if (size == 0)
        errno = ESRCH;
    if (size <= 0)
        return -1;
    *address += size / entry_size * TRANSOM_PAGE_SIZE;
    return size / entry_size;
}

ssize_t transom_pagemap_read_one(struct pagemap *pagemap, uint64_t address)
{
    return transom_pagemap_read(pagemap, &address, address + TRANSOM_PAGE_SIZE);
}

ssize_t transom_pagemap_scan(struct pagemap *pagemap, const struct scan_query *query,
                             uint64_t *address, uint64_t end)
{
    struct scan_argument argument = {
        .size = sizeof(argument),
        .flags = query->flags,
        .start = *address,
        .end = end,
        .vec = (uintptr_t)pagemap->regions,
        .vec_len = PAGEMAP_REGIONS,
        .category_inverted = query->inverted,
        .category_mask = query->all_of,
        .category_anyof_mask = query->any_of,
        .return_mask = query->returned,
    };
    int count = ioctl(pagemap->file, SCAN, &argument);

    if (count >= 0)
        *address = argument.walk_end;
    return count;
}

/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * A copy of a target's VMAs within the tracked range. No MMU notifier tells of a new or grown
 * mapping, so each collection compares its copy with the last. The tracker's mutex guards them.
 */
#ifndef TRANSOM_AREAS_H
#define TRANSOM_AREAS_H

#include <linux/mm_types.h>
#include <linux/time64.h>

/* By what lies behind a page that has no entry in the page table. */
enum area_kind {
    AREA_ANONYMOUS,   /* zeros */
    AREA_MEMORY_FILE, /* what the page cache has, or else zeros */
    AREA_FILE,        /* data that is known to be unchanged only while the whole file is */
    AREA_OPAQUE,      /* a device's memory or the like, which is always reported */
};

struct area {
    unsigned long start, end;
    struct vm_area_struct *vma; /* valid only while mmap_lock is still held */
    enum area_kind kind;
    bool incomplete; /* memory ran out, so the tracker does not know all its frames */

    /* What is mapped, if it is a file. No reference is held, so these are only ever compared. */
    const struct address_space *mapping;
    unsigned long inode_number;
    unsigned long offset; /* in pages, of address 0 */

    /* For AREA_FILE. */
    struct timespec64 change_time;
    bool busy; /* the file may change while its change_time does not */
};

struct areas {
    struct area *items; /* in order */
    size_t count, capacity;
};

int areas_init(struct areas *areas);
void areas_destroy(struct areas *areas);

/* Needs mmap_lock. Without memory for the copy, it makes all of the range one opaque area. */
void areas_read(struct areas *areas, struct mm_struct *mm, unsigned long start, unsigned long end);

/* The first area that ends above an address, or else the end of the array. */
struct area *areas_find(const struct areas *areas, unsigned long address);

#define areas_for_each_in(each, areas, from, to)                                                   \
    for ((each) = areas_find(areas, from);                                                         \
         (each) < (areas)->items + (areas)->count && (each)->start < (to); (each)++)

/* Whether the frames recorded for an old area still stand where a new one overlaps it. */
bool area_continues(const struct area *old, const struct area *new);

/* For such a pair, whether the pages that are not mapped may have changed with their file. */
bool area_file_changed(const struct area *old, const struct area *new);

#endif

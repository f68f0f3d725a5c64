/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * Reads a target's page tables, for which modules get no walker. It changes nothing and causes no
 * fault. The caller holds mmap_lock, and keeps within the VMA: others' tables may be being freed.
 */
#ifndef TRANSOM_TABLES_H
#define TRANSOM_TABLES_H

#include "window.h"

/* The first address in a range that has a page table or a huge page, or else its end. */
unsigned long tables_next_used(struct vm_area_struct *vma, unsigned long start, unsigned long end);

/* Sets sample->mapped, and the frame of each page whose entry is not empty. Returns whether there
 * is an entry for swap or migration. */
bool tables_read(struct vm_area_struct *vma, const struct window *window, struct sample *sample);

/* The same for only those holes that have got a frame or, unless they were unknown already, another
 * entry. That is much quicker if there are few. Returns whether there are any. */
bool tables_read_new(struct vm_area_struct *vma, const struct window *window,
                     const struct knowledge *known, struct sample *sample);

#endif

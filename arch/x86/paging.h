/* The host's page tables, which all CPUs share. Only the boot CPU changes them, at boot.
 *
 * The lower half maps RAM, the image, firmware's tables and devices one to one, and nothing else.
 * The upper half holds the stacks. Only the image's code is executable, and it is not writable. */
#pragma once

#include "arch/x86/ranges.h"
#include "hv/mem/page_table.h"

/* Maps `ram`, but for page 0, and the image, and switches to the new tables. The first page that
 * `allocator` gives must lie below 4 GiB, where 32-bit code can name it. */
void paging_init(const struct ranges *ram, struct page_allocator *allocator);

/* For a range that no CPU has used before: nothing is flushed. Panics when out of memory. */
void paging_map(uint64_t address, hpa_t target, uint64_t size, unsigned flags);

/* Both return NULL for a range that the CPU cannot address, and leave mapped pages as they are. */
const void *paging_map_firmware(uint64_t address, uint64_t size);
volatile void *paging_map_device(uint64_t address, uint64_t size);

const struct page_table *paging_table(void);

/* Overwrites the image's code, while no other CPU can be running the bytes that change. */
void paging_patch_text(void *at, const void *bytes, size_t size);

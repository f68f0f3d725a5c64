#include "tests/guests/runtime/paging.h"

#define MAPPED_GIB      8
#define DEVICE_GIB      3
#define LARGE_PAGE_SIZE (2 * MIB)
#define WINDOW_ADDRESS  (MAPPED_GIB * GIB)

ALIGNED(PAGE_SIZE) uint64_t paging_root[PAGING_ENTRIES];
ALIGNED(PAGE_SIZE) volatile uint64_t paging_window[PAGING_ENTRIES];
static ALIGNED(PAGE_SIZE) uint64_t pdpt[PAGING_ENTRIES];
static ALIGNED(PAGE_SIZE) uint64_t directories[MAPPED_GIB + 1][PAGING_ENTRIES];

void paging_init(void)
{
    for (unsigned gib = 0; gib < MAPPED_GIB; gib++) {
        uint64_t flags = PTE_ALL | PTE_LARGE | (gib == DEVICE_GIB ? PTE_PCD : 0);

        for (unsigned i = 0; i < PAGING_ENTRIES; i++)
            directories[gib][i] = (gib * GIB + i * LARGE_PAGE_SIZE) | flags;
    }
    directories[MAPPED_GIB][0] = (uintptr_t)paging_window | PTE_ALL;
    for (unsigned gib = 0; gib < ARRAY_SIZE(directories); gib++)
        pdpt[gib] = (uintptr_t)directories[gib] | PTE_ALL;
    __atomic_store_n(&paging_root[0], (uintptr_t)pdpt | PTE_ALL, __ATOMIC_SEQ_CST);
    write_cr3((uintptr_t)paging_root);
}

void *paging_map(unsigned slot, uint64_t entry)
{
    void *page = POINTER(WINDOW_ADDRESS + slot * PAGE_SIZE);

    paging_window[slot] = entry;
    asm volatile("invlpg (%0)" ::"r"(page) : "memory");
    return page;
}

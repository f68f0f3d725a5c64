/* The one address space of all CPUs: the first 8 GiB one to one, and a window of small pages. */
#pragma once

#include "tests/guests/runtime/x86.h"

#define PTE_PRESENT  BIT(0)
#define PTE_WRITABLE BIT(1)
#define PTE_USER     BIT(2)
#define PTE_PCD      BIT(4)
#define PTE_ACCESSED BIT(5)
#define PTE_DIRTY    BIT(6)
#define PTE_LARGE    BIT(7)
#define PTE_NX       BIT(63)
#define PTE_ALL      (PTE_PRESENT | PTE_WRITABLE | PTE_USER)

#define PAGING_ENTRIES   512
#define PAGING_ROOT_SPAN (512 * GIB)

extern uint64_t paging_root[PAGING_ENTRIES];
extern volatile uint64_t paging_window[PAGING_ENTRIES];

void paging_init(void);

/* Sets an entry of the window, flushes it on this CPU, and returns the page's address. */
void *paging_map(unsigned slot, uint64_t entry);

/* Takes the machine's RAM from the boot loader's map to hv/mem's allocators.
 * The boot CPU makes these calls in the order in which they stand here. */
#pragma once

#include "arch/x86/numa.h"
#include "hv/lib/addr.h"

/* `ram` holds whole pages, and must last. */
void memory_init(const struct ranges *ram);

/* Keeps a range that the boot loader has filled from the allocators, and has it mapped. */
void memory_keep(uint64_t start, uint64_t end);

/* Switches to the host's own page tables. */
void memory_map(void);

/* Hands all that is left to hv/mem. */
void memory_release(const struct numa *numa);

/* The image, and the page tables that were made before there was a heap. */
uint64_t memory_own_bytes(void);

/* A page of RAM below 1 MiB, which may be in use; 0 if there is none. */
hpa_t memory_low_page(void);

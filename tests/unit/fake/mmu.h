/* One processor's second-level translation. Link fake_mmu.
 *
 * It keeps every translation and every pointer to a table for as long as the manuals allow: until
 * it is flushed, or faults on an address that they cover. The emulators keep none, so only this
 * shows a missing flush. It shares no code with hv/mem, and panics at a misconfigured entry. */
#pragma once

#include "hv/mem/stage2.h"

#define FAKE_MMU_ENTRIES 4096

enum fake_access {
    FAKE_READ = 1 << 0,
    FAKE_WRITE = 1 << 1,
    FAKE_FETCH = 1 << 2,
};

struct fake_mmu_entry {
    uint64_t start, size;
    uint64_t target; /* a page or a table */
    unsigned allowed;
    bool is_table;
    bool dirty;
    uint64_t *source; /* the entry that it was made from */
};

struct fake_mmu {
    enum stage2_format format;
    hpa_t root;
    unsigned flushes;
    uint64_t largest_code_page; /* that it has fetched from */

    /* PML, for EPT. Whoever empties the log sets `logged` back. */
    bool logs_writes;
    unsigned logged;
    uint64_t log[FAKE_MMU_ENTRIES];

    unsigned count;
    struct fake_mmu_entry cache[FAKE_MMU_ENTRIES];
};

void fake_mmu_init(struct fake_mmu *mmu, enum stage2_format format, hpa_t root);
void fake_mmu_flush(struct fake_mmu *mmu);

/* Returns false for an EPT violation or a nested page fault. */
[[nodiscard]] bool fake_mmu_translate(struct fake_mmu *mmu, gpa_t address, enum fake_access access,
                                      hpa_t *result);

/* Walks the guest's page tables (Intel's manual, volume 3, "Paging"). Translating changes nothing,
 * so that an instruction can still be refused; setting the accessed and dirty bits comes after. */
#pragma once

#include "hv/emul/emulate.h"

#define WALK_MAX_LEVELS 4

/* A page fault's error code. */
#define PF_PRESENT  BIT(0)
#define PF_WRITE    BIT(1)
#define PF_USER     BIT(2)
#define PF_RESERVED BIT(3)
#define PF_FETCH    BIT(4)
#define PF_KEY      BIT(5)

enum access {
    ACCESS_READ,
    ACCESS_WRITE,
    ACCESS_FETCH
};

enum walk_result {
    WALK_DONE,
    WALK_FAULT,
    WALK_NOT_RAM, /* a table is not in RAM */
};

struct walk {
    gpa_t address;       /* after WALK_DONE */
    uint32_t error_code; /* after WALK_FAULT */

    bool write;
    uint8_t entry_size, entry_count;
    struct walk_entry {
        gpa_t address;
        uint64_t value;
    } entries[WALK_MAX_LEVELS]; /* those that have an accessed bit, from the top */
};

enum walk_result walk_translate(const struct emulate_bus *bus, uint64_t linear, enum access access,
                                struct walk *walk);

/* False if another vCPU has changed one of the entries meanwhile. */
[[nodiscard]] bool walk_mark_used(struct emulate_bus *bus, const struct walk *walk);

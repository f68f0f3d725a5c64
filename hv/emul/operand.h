/* An emulation's way to the guest's registers and memory.
 *
 * A memory operand is first located, which changes nothing, then compared with the exit, then
 * marked as used, and only then read or written. Each function that returns bool has, on failure,
 * put the outcome in the emulation's result. */
#pragma once

#include "hv/emul/decode.h"
#include "hv/emul/walk.h"

/* One call of emulate(). */
struct emulation {
    struct emulate_bus *bus;
    const struct emulate_exit *exit;
    struct instruction instruction;
    struct emulate_result result;
};

/* Wholly in RAM, or wholly in one page that is not RAM. */
struct operand {
    bool in_ram;
    unsigned size, first_size; /* they differ if it goes on in a second page */
    struct walk pages[2];
};

/* Returns false, for the caller to pass on. */
static inline bool emulation_stop(struct emulation *emulation, enum emulate_outcome outcome)
{
    emulation->result.outcome = outcome;
    return false;
}

/* As an instruction does: 32 bits are zero-extended, and smaller sizes keep the rest. */
static inline void operand_set_register(struct cpu_state *cpu, enum gpr gpr, unsigned size,
                                        uint64_t value)
{
    uint64_t kept = size < 4 ? cpu->gpr[gpr] & ~size_mask(size) : 0;

    cpu->gpr[gpr] = kept | (value & size_mask(size));
}

/* Adds to the `*count` bytes of code that are there already: at least one, and no more than the
 * page, the code segment and the longest instruction allow. */
[[nodiscard]] bool operand_fetch_code(struct emulation *emulation, uint8_t *bytes, unsigned *count);

/* The offset that the instruction's ModRM or moffs bytes give. */
uint64_t operand_offset(const struct emulation *emulation);

/* The operand has the instruction's memory size. */
[[nodiscard]] bool operand_locate(struct emulation *emulation, enum segment_index segment,
                                  uint64_t offset, enum access access, struct operand *operand);

/* These two refuse the instruction if the operand is elsewhere. */
[[nodiscard]] bool operand_require_ram(struct emulation *emulation, const struct operand *operand);
[[nodiscard]] bool operand_require_exit_page(struct emulation *emulation,
                                             const struct operand *operand);

[[nodiscard]] bool operand_mark_used(struct emulation *emulation, const struct operand *operand);
[[nodiscard]] bool operand_read(struct emulation *emulation, const struct operand *operand,
                                uint64_t *value);
[[nodiscard]] bool operand_write(struct emulation *emulation, const struct operand *operand,
                                 uint64_t value);

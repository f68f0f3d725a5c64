#include "hv/emul/mmio.h"

#include "hv/emul/alu.h"

#define HIGH_BYTE BITS(15, 8)

static uint64_t get_partner(const struct cpu_state *cpu, const struct instruction *instruction)
{
    switch (instruction->partner) {
    case PARTNER_REGISTER:
        return cpu->gpr[instruction->reg];
    case PARTNER_HIGH_BYTE:
        return field_get(cpu->gpr[instruction->reg], HIGH_BYTE);
    case PARTNER_SEGMENT:
        return cpu->segment[instruction->reg].selector;
    default:
        return instruction->immediate;
    }
}

static void set_partner(struct cpu_state *cpu, const struct instruction *instruction,
                        uint64_t value)
{
    uint64_t *gpr = &cpu->gpr[instruction->reg];

    if (instruction->partner == PARTNER_HIGH_BYTE)
        *gpr = (*gpr & ~HIGH_BYTE) | field_make(value, HIGH_BYTE);
    else
        operand_set_register(cpu, instruction->reg, instruction->register_size, value);
}

static bool has_result(enum operation operation)
{
    return operation != OP_CMP && operation != OP_TEST && operation != OP_BT;
}

/* The new value of the left operand. */
static uint64_t compute(const struct instruction *instruction, uint64_t memory, uint64_t partner,
                        uint64_t *rflags)
{
    uint64_t left = instruction->memory_first ? memory : partner;
    uint64_t right = instruction->memory_first ? partner : memory;

    if (instruction->operation == OP_MOV || instruction->operation == OP_XCHG)
        return right;
    if (instruction->operation == OP_MOVSX)
        return sign_extend(right, instruction->memory_size);
    return alu_compute(instruction->operation, instruction->memory_size, left, right, rflags);
}

void mmio_execute(struct emulation *emulation)
{
    const struct instruction *instruction = &emulation->instruction;
    struct cpu_state *cpu = emulation->bus->cpu;
    bool writes = instruction->memory_first && has_result(instruction->operation);
    bool reads = !(writes && instruction->operation == OP_MOV);
    uint64_t memory = 0, rflags = cpu->rflags;
    struct operand operand;

    if (!(emulation->exit->write ? writes : reads)) {
        emulation_stop(emulation, EMULATE_REFUSED);
        return;
    }
    if (!operand_locate(emulation, instruction->segment, operand_offset(emulation),
                        writes ? ACCESS_WRITE : ACCESS_READ, &operand) ||
        !operand_require_exit_page(emulation, &operand) || !operand_mark_used(emulation, &operand))
        return;
    if (reads && !operand_read(emulation, &operand, &memory))
        return;

    uint64_t result = compute(instruction, memory, get_partner(cpu, instruction), &rflags);

    if (writes && !operand_write(emulation, &operand, result))
        return;
    /* Registers change last, so that the instruction can run again after a busy device. */
    if (instruction->operation == OP_XCHG)
        set_partner(cpu, instruction, memory);
    else if (!writes && has_result(instruction->operation))
        set_partner(cpu, instruction, result);
    cpu->rflags = rflags;
}

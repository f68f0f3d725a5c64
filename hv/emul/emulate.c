#include "hv/emul/emulate.h"

#include "hv/emul/mmio.h"
#include "hv/emul/repeat.h"

#define MACHINE_STATUS_WORD (CR0_PE | CR0_MP | CR0_EM | CR0_TS)

static enum decode_mode mode_of(const struct cpu_state *cpu)
{
    if (cpu_is_64_bit(cpu))
        return DECODE_64_BIT;
    return cpu->segment[SEG_CS].attributes & SEGMENT_DB ? DECODE_32_BIT : DECODE_16_BIT;
}

/* Each byte is copied once. The next page is touched only if the instruction reaches into it. */
static bool fetch_and_decode(struct emulation *emulation)
{
    uint8_t bytes[DECODE_MAX_LENGTH];
    unsigned count = 0;
    enum decode_result result;

    do {
        if (!operand_fetch_code(emulation, bytes, &count))
            return false;
        result = decode(bytes, count, mode_of(emulation->bus->cpu), emulation->exit->cause,
                        &emulation->instruction);
    } while (result == DECODE_NEEDS_MORE);
    return result == DECODE_DONE || emulation_stop(emulation, EMULATE_REFUSED);
}

static bool read_source(struct emulation *emulation, uint64_t *value)
{
    const struct instruction *instruction = &emulation->instruction;
    const struct cpu_state *cpu = emulation->bus->cpu;
    struct operand operand;

    if (!instruction->in_memory) {
        *value = cpu->gpr[instruction->base] & size_mask(cpu_is_64_bit(cpu) ? 8 : 4);
        return true;
    }
    return operand_locate(emulation, instruction->segment, operand_offset(emulation), ACCESS_READ,
                          &operand) &&
           operand_require_ram(emulation, &operand) && operand_mark_used(emulation, &operand) &&
           operand_read(emulation, &operand, value);
}

static void find_control_register_value(struct emulation *emulation)
{
    const struct instruction *instruction = &emulation->instruction;
    unsigned target = instruction->operation == OP_MOV_TO_CR ? instruction->reg : 0;
    uint64_t cr0 = emulation->bus->cpu->cr0, *value = &emulation->result.value;

    if (target != emulation->exit->control_register)
        emulation_stop(emulation, EMULATE_REFUSED);
    else if (instruction->operation == OP_CLTS)
        *value = cr0 & ~CR0_TS;
    else if (read_source(emulation, value) && instruction->operation == OP_LMSW)
        /* LMSW can set PE, but not clear it. */
        *value = (cr0 & (~MACHINE_STATUS_WORD | CR0_PE)) | (*value & MACHINE_STATUS_WORD);
}

struct emulate_result emulate(struct emulate_bus *bus, const struct emulate_exit *exit)
{
    struct emulation emulation = {.bus = bus, .exit = exit, .result.outcome = EMULATE_DONE};

    if (!fetch_and_decode(&emulation))
        return emulation.result;
    emulation.result.length = emulation.instruction.length;
    switch (emulation.instruction.operation) {
    case OP_MOV ... OP_BT:
        mmio_execute(&emulation);
        break;
    case OP_STOS ... OP_OUTS:
        repeat_execute(&emulation);
        break;
    case OP_MOV_TO_CR ... OP_LMSW:
        find_control_register_value(&emulation);
        break;
    default:
        break;
    }
    return emulation.result;
}

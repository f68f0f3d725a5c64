#include "hv/emul/repeat.h"

static bool has_source(enum operation operation)
{
    return operation == OP_MOVS || operation == OP_OUTS;
}

static bool has_destination(enum operation operation)
{
    return operation != OP_OUTS;
}

static uint64_t get_counter(const struct emulation *emulation, enum gpr gpr)
{
    return emulation->bus->cpu->gpr[gpr] & size_mask(emulation->instruction.address_size);
}

static void add_to_counter(struct emulation *emulation, enum gpr gpr, int64_t amount)
{
    struct cpu_state *cpu = emulation->bus->cpu;

    operand_set_register(cpu, gpr, emulation->instruction.address_size, cpu->gpr[gpr] + amount);
}

/* Only the operand that an MMIO exit names may be outside RAM. */
static bool locate(struct emulation *emulation, enum segment_index segment, enum gpr gpr,
                   enum access access, struct operand *operand)
{
    const struct emulate_exit *exit = emulation->exit;

    if (!operand_locate(emulation, segment, get_counter(emulation, gpr), access, operand))
        return false;
    if (exit->cause == EMULATE_MMIO && exit->write == (access == ACCESS_WRITE))
        return operand_require_exit_page(emulation, operand);
    return operand_require_ram(emulation, operand);
}

static bool access_port(struct emulation *emulation, bool write, uint64_t *value)
{
    struct emulate_bus *bus = emulation->bus;

    return bus->port(bus, emulation->exit->port, emulation->exit->size, write, value) == IO_DONE ||
           emulation_stop(emulation, EMULATE_AGAIN);
}

/* A read of a device cannot be taken back, so all that can fail comes before it. */
static bool move_element(struct emulation *emulation)
{
    enum operation operation = emulation->instruction.operation;
    bool loads = has_source(operation), stores = has_destination(operation);
    uint64_t value = operation == OP_STOS ? emulation->bus->cpu->gpr[RAX] : 0;
    struct operand source, destination;

    if ((loads && !locate(emulation, emulation->instruction.segment, RSI, ACCESS_READ, &source)) ||
        (stores && !locate(emulation, SEG_ES, RDI, ACCESS_WRITE, &destination)))
        return false;
    if ((loads && !operand_mark_used(emulation, &source)) ||
        (stores && !operand_mark_used(emulation, &destination)))
        return false;
    if (loads && !operand_read(emulation, &source, &value))
        return false;
    if (operation == OP_INS && !access_port(emulation, false, &value))
        return false;
    return stores ? operand_write(emulation, &destination, value)
                  : access_port(emulation, true, &value);
}

static void advance(struct emulation *emulation)
{
    const struct instruction *instruction = &emulation->instruction;
    int64_t size = instruction->memory_size;
    int64_t step = emulation->bus->cpu->rflags & RFLAGS_DF ? -size : size;

    if (has_source(instruction->operation))
        add_to_counter(emulation, RSI, step);
    if (has_destination(instruction->operation))
        add_to_counter(emulation, RDI, step);
    if (instruction->repeat)
        add_to_counter(emulation, RCX, -1);
}

static bool agrees_with_exit(const struct emulation *emulation, uint64_t count)
{
    const struct instruction *instruction = &emulation->instruction;
    const struct emulate_exit *exit = emulation->exit;

    if (exit->cause == EMULATE_MMIO)
        return count > 0 && (exit->write || has_source(instruction->operation));
    return exit->write == (instruction->operation == OP_OUTS) &&
           exit->size == instruction->memory_size &&
           exit->port == (uint16_t)emulation->bus->cpu->gpr[RDX];
}

void repeat_execute(struct emulation *emulation)
{
    uint64_t count = emulation->instruction.repeat ? get_counter(emulation, RCX) : 1;
    uint64_t batch = emulation->bus->cpu->rflags & RFLAGS_TF ? 1 : REPEAT_BATCH;
    uint64_t done = 0;

    if (!agrees_with_exit(emulation, count)) {
        emulation_stop(emulation, EMULATE_REFUSED);
        return;
    }
    for (; done < MIN(count, batch) && move_element(emulation); done++)
        advance(emulation);
    /* Whatever stopped a later iteration, the processor meets it afresh as the first. */
    if (done > 0 && done < count) {
        emulation->result.outcome = EMULATE_AGAIN;
        emulation->result.iterated = true;
    }
}

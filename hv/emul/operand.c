#include "hv/emul/operand.h"

#define TYPE_WRITABLE    BIT(1) /* of data */
#define TYPE_READABLE    BIT(1) /* of code */
#define TYPE_EXPAND_DOWN BIT(2) /* of data */
#define TYPE_CODE        BIT(3)

static bool raise_exception(struct emulation *emulation, struct exception exception)
{
    emulation->result.exception = exception;
    return emulation_stop(emulation, EMULATE_FAULT);
}

static bool type_allows(uint32_t attributes, enum access access)
{
    if ((attributes & SEGMENT_UNUSABLE) || !(attributes & SEGMENT_P))
        return false;
    if (attributes & TYPE_CODE)
        return access == ACCESS_READ && (attributes & TYPE_READABLE);
    return access == ACCESS_READ || (attributes & TYPE_WRITABLE);
}

static bool limit_allows(const struct segment *segment, uint64_t first, uint64_t last)
{
    if ((segment->attributes & (TYPE_CODE | TYPE_EXPAND_DOWN)) != TYPE_EXPAND_DOWN)
        return last <= segment->limit;
    return first > segment->limit &&
           last <= (segment->attributes & SEGMENT_DB ? UINT32_MAX : UINT16_MAX);
}

static uint64_t linear_address(const struct cpu_state *cpu, enum segment_index index,
                               uint64_t offset)
{
    if (!cpu_is_64_bit(cpu))
        return (uint32_t)(cpu->segment[index].base + offset);
    return index == SEG_FS || index == SEG_GS ? cpu->segment[index].base + offset : offset;
}

static bool segment_allows(const struct cpu_state *cpu, enum segment_index index, uint64_t offset,
                           unsigned size, enum access access)
{
    const struct segment *segment = &cpu->segment[index];
    bool has_types = (cpu->cr0 & CR0_PE) && !(cpu->rflags & RFLAGS_VM);

    if (cpu_is_64_bit(cpu)) {
        uint64_t linear = linear_address(cpu, index, offset);

        return is_canonical(linear) && is_canonical(linear + size - 1);
    }
    if (has_types && !type_allows(segment->attributes, access))
        return false;
    return limit_allows(segment, offset, offset + size - 1);
}

static bool translate(struct emulation *emulation, uint64_t linear, enum access access,
                      struct walk *walk)
{
    enum walk_result result = walk_translate(emulation->bus, linear, access, walk);

    if (result == WALK_FAULT)
        return raise_exception(emulation, (struct exception){VECTOR_PF, walk->error_code, linear});
    return result == WALK_DONE || emulation_stop(emulation, EMULATE_REFUSED);
}

static unsigned left_in_page(uint64_t linear)
{
    return PAGE_SIZE - linear % PAGE_SIZE;
}

/* The processor has fetched here already, so the accessed bits need no setting. */
bool operand_fetch_code(struct emulation *emulation, uint8_t *bytes, unsigned *count)
{
    const struct cpu_state *cpu = emulation->bus->cpu;
    bool flat = cpu_is_64_bit(cpu);
    uint64_t offset = (flat ? cpu->rip : (uint32_t)cpu->rip) + *count;
    uint64_t linear = linear_address(cpu, SEG_CS, offset), limit = cpu->segment[SEG_CS].limit;
    uint64_t size = MIN(DECODE_MAX_LENGTH - *count, left_in_page(linear));
    struct walk walk;

    if (size == 0 || (flat ? !is_canonical(linear) : offset > limit))
        return raise_exception(emulation, (struct exception){.vector = VECTOR_GP});
    if (!flat)
        size = MIN(size, limit - offset + 1);
    if (!translate(emulation, linear, ACCESS_FETCH, &walk))
        return false;
    if (guest_read(emulation->bus->memory, walk.address, bytes + *count, size) != STATUS_OK)
        return emulation_stop(emulation, EMULATE_REFUSED);
    *count += size;
    return true;
}

uint64_t operand_offset(const struct emulation *emulation)
{
    const struct instruction *instruction = &emulation->instruction;
    const struct cpu_state *cpu = emulation->bus->cpu;
    uint64_t offset = instruction->displacement;

    if (instruction->base == DECODE_RIP)
        offset += cpu->rip + instruction->length;
    else if (instruction->base != DECODE_NO_REGISTER)
        offset += cpu->gpr[instruction->base];
    if (instruction->index != DECODE_NO_REGISTER)
        offset += cpu->gpr[instruction->index] * instruction->scale;
    return offset & size_mask(instruction->address_size);
}

static bool checks_alignment(const struct cpu_state *cpu)
{
    return (cpu->cr0 & CR0_AM) && (cpu->rflags & RFLAGS_AC) && cpu_privilege(cpu) == 3;
}

static bool is_split(const struct operand *operand)
{
    return operand->first_size < operand->size;
}

bool operand_locate(struct emulation *emulation, enum segment_index segment, uint64_t offset,
                    enum access access, struct operand *operand)
{
    const struct emulate_bus *bus = emulation->bus;
    uint64_t linear = linear_address(bus->cpu, segment, offset);
    unsigned size = emulation->instruction.memory_size;

    if (!segment_allows(bus->cpu, segment, offset, size, access))
        return raise_exception(
            emulation, (struct exception){.vector = segment == SEG_SS ? VECTOR_SS : VECTOR_GP});
    if (!is_aligned(linear, size) && checks_alignment(bus->cpu))
        return raise_exception(emulation, (struct exception){.vector = VECTOR_AC});
    if (!translate(emulation, linear, access, &operand->pages[0]))
        return false;
    operand->size = size;
    operand->first_size = MIN(size, left_in_page(linear));
    operand->in_ram = stage2_is_ram(bus->memory, operand->pages[0].address);
    if (!is_split(operand))
        return true;

    linear = linear_address(bus->cpu, segment, offset + operand->first_size);
    if (!translate(emulation, linear, access, &operand->pages[1]))
        return false;
    /* Half of an access could not be taken back if the device for the other half were busy. */
    return (operand->in_ram && stage2_is_ram(bus->memory, operand->pages[1].address)) ||
           emulation_stop(emulation, EMULATE_REFUSED);
}

bool operand_require_ram(struct emulation *emulation, const struct operand *operand)
{
    return operand->in_ram || emulation_stop(emulation, EMULATE_REFUSED);
}

bool operand_require_exit_page(struct emulation *emulation, const struct operand *operand)
{
    bool same_page =
        operand->pages[0].address.raw / PAGE_SIZE == emulation->exit->address.raw / PAGE_SIZE;

    return (same_page && !operand->in_ram) || emulation_stop(emulation, EMULATE_REFUSED);
}

bool operand_mark_used(struct emulation *emulation, const struct operand *operand)
{
    return (walk_mark_used(emulation->bus, &operand->pages[0]) &&
            (!is_split(operand) || walk_mark_used(emulation->bus, &operand->pages[1]))) ||
           emulation_stop(emulation, EMULATE_AGAIN);
}

static bool transfer(struct emulation *emulation, const struct operand *operand, bool write,
                     uint64_t *value)
{
    struct emulate_bus *bus = emulation->bus;
    uint8_t *bytes = (uint8_t *)value;

    if (!operand->in_ram)
        return bus->mmio(bus, operand->pages[0].address, operand->size, write, value) == IO_DONE ||
               emulation_stop(emulation, EMULATE_AGAIN);
    for (unsigned page = 0, done = 0; done < operand->size; page++) {
        unsigned size = page == 0 ? operand->first_size : operand->size - done;
        gpa_t address = operand->pages[page].address;
        enum status status = write ? guest_write(bus->memory, address, bytes + done, size)
                                   : guest_read(bus->memory, address, bytes + done, size);

        if (status != STATUS_OK)
            return emulation_stop(emulation, EMULATE_AGAIN);
        done += size;
    }
    return true;
}

bool operand_read(struct emulation *emulation, const struct operand *operand, uint64_t *value)
{
    *value = 0;
    if (!transfer(emulation, operand, false, value))
        return false;
    *value &= size_mask(operand->size);
    return true;
}

bool operand_write(struct emulation *emulation, const struct operand *operand, uint64_t value)
{
    value &= size_mask(operand->size);
    return transfer(emulation, operand, true, &value);
}

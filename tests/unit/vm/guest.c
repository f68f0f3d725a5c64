/* The instructions of the rig's guests. */
#include <string.h>

#include "tests/unit/vm/rig.h"

#define CODE (RIG_KERNEL + PAGE_SIZE)

#define IOAPIC_WINDOW      0x10
#define IOAPIC_REDIRECTION 0x10

/* Of the instruction in hand. Its vCPU may be gone by the time that the rig has settled. */
static enum exit_action (*exit_handler)(struct vcpu *vcpu);
static bool retired;
static struct port_exit port_access;
static struct memory_exit memory_access;

static enum exit_action handle_and_note(struct vcpu *vcpu)
{
    enum exit_action action = exit_handler(vcpu);

    retired = action == EXIT_SKIP_INSTRUCTION;
    return action;
}

bool guest_exit(struct vcpu *vcpu, enum exit_reason reason,
                enum exit_action (*handler)(struct vcpu *vcpu))
{
    exit_handler = handler;
    rig_step((struct fake_step){.vcpu = vcpu, .exit = handle_and_note, .reason = reason});
    return retired;
}

/* The upper halves of the registers must not matter. */
static void set_operands(struct vcpu *vcpu, uint32_t ecx, uint64_t edx_eax)
{
    vcpu->cpu.gpr[RCX] = BITS(63, 32) | ecx;
    vcpu->cpu.gpr[RAX] = BITS(63, 32) | edx_eax;
    vcpu->cpu.gpr[RDX] = BITS(63, 32) | edx_eax >> 32;
}

struct cpuid_result guest_cpuid(struct vcpu *vcpu, uint32_t leaf, uint32_t subleaf)
{
    const uint64_t *gpr = vcpu->cpu.gpr;

    set_operands(vcpu, subleaf, leaf);
    assert_true(guest_exit(vcpu, EXIT_CPUID, exit_cpuid));
    assert_int_equal((gpr[RAX] | gpr[RBX] | gpr[RCX] | gpr[RDX]) >> 32, 0);
    return (struct cpuid_result){gpr[RAX], gpr[RBX], gpr[RCX], gpr[RDX]};
}

bool guest_xsetbv(struct vcpu *vcpu, uint32_t index, uint64_t value)
{
    set_operands(vcpu, index, value);
    return guest_exit(vcpu, EXIT_XSETBV, exit_xsetbv);
}

static bool retires_or_takes_gp(struct vcpu *vcpu, enum exit_reason reason,
                                enum exit_action (*handler)(struct vcpu *vcpu))
{
    unsigned before = fake_backend.taken_count;
    struct fake_event *taken = &fake_backend.taken[before];

    if (guest_exit(vcpu, reason, handler))
        return true;
    assert_true(fake_backend.taken_count-- > before);
    assert_int_equal(taken->event.vector, VECTOR_GP);
    memmove(taken, taken + 1, (fake_backend.taken_count - before) * sizeof(*taken));
    return false;
}

bool guest_try_rdmsr(struct vcpu *vcpu, uint32_t index, uint64_t *value)
{
    set_operands(vcpu, index, 0);
    if (!retires_or_takes_gp(vcpu, EXIT_MSR_READ, exit_read_msr))
        return false;
    assert_int_equal((vcpu->cpu.gpr[RAX] | vcpu->cpu.gpr[RDX]) >> 32, 0);
    *value = vcpu->cpu.gpr[RDX] << 32 | vcpu->cpu.gpr[RAX];
    return true;
}

bool guest_try_wrmsr(struct vcpu *vcpu, uint32_t index, uint64_t value)
{
    set_operands(vcpu, index, value);
    return retires_or_takes_gp(vcpu, EXIT_MSR_WRITE, exit_write_msr);
}

uint64_t guest_rdmsr(struct vcpu *vcpu, uint32_t index)
{
    uint64_t value = 0;

    assert_true(guest_try_rdmsr(vcpu, index, &value));
    return value;
}

void guest_wrmsr(struct vcpu *vcpu, uint32_t index, uint64_t value)
{
    assert_true(guest_try_wrmsr(vcpu, index, value));
}

static enum exit_action handle_port(struct vcpu *vcpu)
{
    return exit_port(vcpu, port_access);
}

void guest_out(struct vcpu *vcpu, uint16_t port, unsigned size, uint32_t value)
{
    port_access = (struct port_exit){.port = port, .size = size, .write = true};
    vcpu->cpu.gpr[RAX] = value;
    assert_true(guest_exit(vcpu, EXIT_IO, handle_port));
}

uint32_t guest_in(struct vcpu *vcpu, uint16_t port, unsigned size)
{
    port_access = (struct port_exit){.port = port, .size = size};
    assert_true(guest_exit(vcpu, EXIT_IO, handle_port));
    return vcpu->cpu.gpr[RAX] & BITS(8 * size - 1, 0);
}

void guest_halt(struct vcpu *vcpu)
{
    assert_true(guest_exit(vcpu, EXIT_HALT, exit_halt));
}

static void cli(struct fake_vcpu *fake)
{
    fake->registers.rflags &= ~RFLAGS_IF;
}

static void sti_and_nop(struct fake_vcpu *fake)
{
    fake->registers.rflags |= RFLAGS_IF;
}

void guest_set_if(struct vcpu *vcpu, bool enabled)
{
    rig_step((struct fake_step){.vcpu = vcpu, .in_guest = enabled ? sti_and_nop : cli});
}

static void iret(struct fake_vcpu *fake)
{
    fake->nmi_masked = false;
}

void guest_iret(struct vcpu *vcpu)
{
    rig_step((struct fake_step){.vcpu = vcpu, .in_guest = iret});
}

static void rdtsc(struct fake_vcpu *fake)
{
    fake->vcpu.cpu.gpr[RAX] = host_now() + fake->tsc_offset;
}

uint64_t guest_tsc(struct vcpu *vcpu)
{
    rig_step((struct fake_step){.vcpu = vcpu, .in_guest = rdtsc});
    return vcpu->cpu.gpr[RAX];
}

/* Goes to flat 32-bit mode, from real mode if need be, and to a MOV between EAX and the address. */
static void jump_to_mov(struct fake_vcpu *fake)
{
    const uint32_t flat = SEGMENT_S | SEGMENT_P | SEGMENT_DB | SEGMENT_G;
    uint8_t code[5] = {memory_access.write ? 0xa3 : 0xa1};
    struct cpu_state *cpu = &fake->registers;

    memcpy(code + 1, &memory_access.address.raw, sizeof(uint32_t));
    assert_int_equal(guest_write(fake->vcpu.vm->memory, gpa(CODE), code, sizeof(code)), STATUS_OK);
    cpu->cr0 |= CR0_PE;
    cpu->segment[SEG_CS] = (struct segment){0, UINT32_MAX, flat | SEGMENT_TYPE_CODE, 8};
    cpu->segment[SEG_DS] = (struct segment){0, UINT32_MAX, flat | SEGMENT_TYPE_DATA, 16};
    cpu->rip = CODE;
}

static enum exit_action handle_mov(struct vcpu *vcpu)
{
    enum exit_action action = exit_memory(vcpu, memory_access);

    assert_int_equal(fake_of(vcpu)->registers.rip, CODE + 5);
    return action;
}

static void mov(struct vcpu *vcpu, uint32_t address, bool write)
{
    memory_access = (struct memory_exit){.address = gpa(address), .write = write};
    rig_step((struct fake_step){vcpu, jump_to_mov, handle_mov, EXIT_MMIO});
}

uint32_t guest_load(struct vcpu *vcpu, uint32_t address)
{
    mov(vcpu, address, false);
    return vcpu->cpu.gpr[RAX];
}

void guest_store(struct vcpu *vcpu, uint32_t address, uint32_t value)
{
    vcpu->cpu.gpr[RAX] = value;
    mov(vcpu, address, true);
}

uint32_t apic_read(struct vcpu *vcpu, unsigned offset)
{
    if (lapic_is_x2apic(&vcpu->lapic))
        return guest_rdmsr(vcpu, X2APIC_MSR(offset));
    return guest_load(vcpu, PLATFORM_LAPIC + offset);
}

void apic_write(struct vcpu *vcpu, unsigned offset, uint32_t value)
{
    if (lapic_is_x2apic(&vcpu->lapic))
        guest_wrmsr(vcpu, X2APIC_MSR(offset), value);
    else
        guest_store(vcpu, PLATFORM_LAPIC + offset, value);
}

void apic_send(struct vcpu *vcpu, uint32_t destination, uint32_t command)
{
    if (lapic_is_x2apic(&vcpu->lapic)) {
        guest_wrmsr(vcpu, X2APIC_MSR(APIC_ICR), (uint64_t)destination << 32 | command);
    } else {
        apic_write(vcpu, APIC_ICR_HIGH, destination << 24);
        apic_write(vcpu, APIC_ICR, command);
    }
}

void apic_enter_x2apic(struct vcpu *vcpu)
{
    guest_wrmsr(vcpu, MSR_APIC_BASE, guest_rdmsr(vcpu, MSR_APIC_BASE) | APIC_BASE_X2APIC);
}

void ioapic_route(struct vcpu *vcpu, unsigned pin, uint32_t entry)
{
    guest_store(vcpu, PLATFORM_IOAPIC, IOAPIC_REDIRECTION + 2 * pin);
    guest_store(vcpu, PLATFORM_IOAPIC + IOAPIC_WINDOW, entry);
}

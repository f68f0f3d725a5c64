/* Takes a vCPU's accesses to ports and to what is not RAM to the devices, through the instruction
 * emulator where the exit does not say enough. */
#include "hv/vm/calibration.h"

struct vcpu_bus {
    struct emulate_bus bus;
    struct vcpu *vcpu;
};

static struct vcpu *vcpu_on(struct emulate_bus *bus)
{
    return container_of(bus, struct vcpu_bus, bus)->vcpu;
}

static enum io_result access_mmio(struct emulate_bus *bus, gpa_t address, unsigned size, bool write,
                                  uint64_t *value)
{
    struct vcpu *vcpu = vcpu_on(bus);

    if (!lapic_claims(&vcpu->lapic, address))
        return board_mmio(&vcpu->vm->board, address, size, write, value);
    lapic_mmio(vcpu, address, size, write, value);
    return IO_DONE;
}

static enum io_result access_port(struct emulate_bus *bus, uint16_t port, unsigned size, bool write,
                                  uint64_t *value)
{
    return board_port(&vcpu_on(bus)->vm->board, port, size, write, value);
}

static struct emulate_result run_emulator(struct vcpu *vcpu, const struct emulate_exit *exit)
{
    const struct cpu_model *model = &vcpu->vm->model;

    backend.read_registers(vcpu);

    struct vcpu_bus world = {
        .bus.cpu = &vcpu->cpu,
        .bus.memory = vcpu->vm->memory,
        .bus.physical_address_bits = model_physical_bits(model),
        .bus.gigabyte_pages =
            model_extended(model, CPUID_EXTENDED_FEATURES)->edx & CPUID_EXT_EDX_PAGE1GB,
        .bus.pkru = vcpu->cpu.cr4 & CR4_PKE ? backend.read_pkru() : 0,
        .bus.mmio = access_mmio,
        .bus.port = access_port,
        .vcpu = vcpu,
    };
    struct emulate_result result = emulate(&world.bus, exit);

    if (result.outcome == EMULATE_FAULT)
        events_raise(vcpu, result.exception);
    if (result.outcome == EMULATE_REFUSED)
        vcpu->stats->refused++;
    return result;
}

bool exit_decode(struct vcpu *vcpu, const struct emulate_exit *exit, struct emulate_result *result)
{
    *result = run_emulator(vcpu, exit);
    return result->outcome == EMULATE_DONE;
}

static enum exit_action emulate_access(struct vcpu *vcpu, const struct emulate_exit *exit)
{
    struct emulate_result result = run_emulator(vcpu, exit);

    if (result.outcome == EMULATE_REFUSED)
        return exit_raise_ud(vcpu);
    backend.write_registers(vcpu);
    if (result.outcome == EMULATE_DONE) {
        vcpu->stats->emulated++;
        backend.skip(vcpu, result.length);
    } else if (result.outcome == EMULATE_AGAIN && result.iterated) {
        /* The iterations so far are retired, and RIP stays. */
        backend.skip(vcpu, 0);
    }
    return EXIT_RESUME;
}

enum exit_action exit_port(struct vcpu *vcpu, struct port_exit access)
{
    uint64_t *rax = &vcpu->cpu.gpr[RAX];
    uint64_t mask = BITS(8 * access.size - 1, 0), value = *rax & mask;

    calibration_see_port(vcpu, access, value);
    if (access.string)
        return emulate_access(vcpu, &(struct emulate_exit){.cause = EMULATE_STRING_IO,
                                                           .write = access.write,
                                                           .port = access.port,
                                                           .size = access.size});
    if (board_port(&vcpu->vm->board, access.port, access.size, access.write, &value) == IO_BUSY)
        return EXIT_RESUME;
    /* A write to EAX clears the upper half of RAX; one to AL or AX keeps the rest. */
    if (!access.write)
        *rax = (access.size == sizeof(uint32_t) ? 0 : *rax & ~mask) | (value & mask);
    return EXIT_SKIP_INSTRUCTION;
}

/* Only an instruction's own operand can be emulated. Gives NULL for that. */
static const char *describe_implicit_access(const struct vcpu *vcpu, struct memory_exit access)
{
    if (vcpu->events.injecting.valid)
        return "delivery of an event";
    if (access.walk)
        return "page walk";
    return access.fetch ? "instruction fetch" : NULL;
}

enum exit_action exit_memory(struct vcpu *vcpu, struct memory_exit access)
{
    enum stage2_fault fault = stage2_handle_fault(vcpu->vm->memory, access.address, access.fetch);

    if (fault != STAGE2_NOT_RAM) {
        vcpu->open_exit = &vcpu->stats->exits[EXIT_MEMORY_FAULT];
        /* RAM can always be read, so anything but a fetch wants to write. */
        if (!access.fetch || access.walk)
            write_log_see(vcpu, &access.address.raw, 1);
        vcpu_request_self(vcpu, VCPU_MEMORY);
        if (fault == STAGE2_NO_MEMORY)
            vm_crash(vcpu, "the host has no memory left for its page tables");
        return EXIT_RESUME;
    }

    const char *implicit = describe_implicit_access(vcpu, access);

    if (implicit) {
        vm_crash(vcpu, "%s at 0x%lx, which is not RAM", implicit, access.address.raw);
        return EXIT_RESUME;
    }
    return emulate_access(vcpu, &(struct emulate_exit){.cause = EMULATE_MMIO,
                                                       .write = access.write,
                                                       .address = access.address});
}

#include "hv/vm/exits.h"

static uint64_t edx_eax(const struct vcpu *vcpu)
{
    return vcpu->cpu.gpr[RDX] << 32 | (uint32_t)vcpu->cpu.gpr[RAX];
}

static uint32_t ecx(const struct vcpu *vcpu)
{
    return vcpu->cpu.gpr[RCX];
}

NOINLINE enum exit_action exit_raise_gp(struct vcpu *vcpu)
{
    events_raise(vcpu, (struct exception){.vector = VECTOR_GP});
    return EXIT_RESUME;
}

NOINLINE enum exit_action exit_raise_ud(struct vcpu *vcpu)
{
    events_raise(vcpu, (struct exception){.vector = VECTOR_UD});
    return EXIT_RESUME;
}

enum exit_action exit_cpuid(struct vcpu *vcpu)
{
    uint64_t *gpr = vcpu->cpu.gpr;
    struct cpuid_result result = model_cpuid(vcpu, gpr[RAX], gpr[RCX]);

    gpr[RAX] = result.eax;
    gpr[RBX] = result.ebx;
    gpr[RCX] = result.ecx;
    gpr[RDX] = result.edx;
    return EXIT_SKIP_INSTRUCTION;
}

enum exit_action exit_read_msr(struct vcpu *vcpu)
{
    uint64_t value;

    if (!msr_read(vcpu, ecx(vcpu), &value))
        return exit_raise_gp(vcpu);
    vcpu->cpu.gpr[RAX] = (uint32_t)value;
    vcpu->cpu.gpr[RDX] = value >> 32;
    return EXIT_SKIP_INSTRUCTION;
}

enum exit_action exit_write_msr(struct vcpu *vcpu)
{
    return msr_write(vcpu, ecx(vcpu), edx_eax(vcpu)) ? EXIT_SKIP_INSTRUCTION : exit_raise_gp(vcpu);
}

enum exit_action exit_halt(struct vcpu *vcpu)
{
    vcpu->events.activity = ACTIVITY_HALTED;
    vcpu_request_self(vcpu, VCPU_EVENT);
    return EXIT_SKIP_INSTRUCTION;
}

enum exit_action exit_xsetbv(struct vcpu *vcpu)
{
    uint64_t value = edx_eax(vcpu);

    /* SVM intercepts it before it checks the privilege level. */
    backend.read_registers(vcpu);
    if (!(vcpu->cpu.cr4 & CR4_OSXSAVE))
        return exit_raise_ud(vcpu);
    if (cpu_privilege(&vcpu->cpu) != 0 || ecx(vcpu) != 0 ||
        !model_allows_xcr0(&vcpu->vm->model, value))
        return exit_raise_gp(vcpu);
    backend.write_xcr0(value);
    return EXIT_SKIP_INSTRUCTION;
}

enum exit_action exit_window(struct vcpu *vcpu)
{
    vcpu_request_self(vcpu, VCPU_EVENT);
    return EXIT_RESUME;
}

enum exit_action exit_cache_flush(struct vcpu *)
{
    return EXIT_SKIP_INSTRUCTION;
}

enum exit_action exit_triple_fault(struct vcpu *vcpu)
{
    vm_crash(vcpu, "triple fault");
    return EXIT_RESUME;
}

enum exit_action exit_task_switch(struct vcpu *vcpu)
{
    vm_crash(vcpu, "hardware task switch, which the platform lacks");
    return EXIT_RESUME;
}

NOINLINE void exit_trace(struct vcpu *vcpu, enum exit_reason reason, uint64_t rip, uint64_t detail)
{
    if (reason == EXIT_CPUID || reason == EXIT_HYPERCALL)
        detail = (uint32_t)vcpu->cpu.gpr[RAX];
    else if (reason == EXIT_MSR_READ || reason == EXIT_MSR_WRITE)
        detail = ecx(vcpu);
    stats_trace(vcpu->stats, reason, rip, detail);
}

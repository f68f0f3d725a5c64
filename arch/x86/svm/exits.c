#include "arch/x86/interrupts.h"
#include "arch/x86/svm/svm.h"
#include "arch/x86/virt/virt.h"
#include "hv/vm/calibration.h"

/* EXITINFO1 (APM 2, 15.10.2, 15.11 and 15.25.6). */
#define IO_IN     BIT(0)
#define IO_STRING BIT(2)
#define IO_SIZE   BITS(6, 4)
#define IO_PORT   BITS(31, 16)

#define MSR_IS_WRITE BIT(0)

#define FAULT_WRITE BIT(1)
#define FAULT_FETCH BIT(4)
#define FAULT_WALK  BIT(33)

#define EXIT_CODE_INVALID UINT32_MAX /* some CPUs leave the upper half clear */
#define CR3_PCID          BITS(11, 0)

/* The host takes interrupts and NMIs through its IDT. RDTSCP runs again, with the clock going. */
static enum exit_action just_resume(struct vcpu *)
{
    return EXIT_RESUME;
}

static enum exit_action handle_machine_check(struct vcpu *)
{
    interrupt_machine_check();
}

/* The CPU has updated DR6 already. */
static enum exit_action handle_debug(struct vcpu *vcpu)
{
    struct svm_vcpu *svm = svm_of(vcpu);

    if (svm->stepping && (svm->vmcb.dr6 & DR6_BS)) {
        svm->vmcb.dr6 = svm->own_dr6;
        svm->nmi_mask = NMI_UNMASKED;
        return exit_window(vcpu);
    }
    svm->vmcb.dr7 &= ~DR7_GD;
    events_inject(vcpu, (struct event){.type = EVENT_EXCEPTION, .vector = VECTOR_DB});
    return EXIT_RESUME;
}

static enum exit_action handle_alignment_check(struct vcpu *vcpu)
{
    events_raise(vcpu, (struct exception){.vector = VECTOR_AC});
    return EXIT_RESUME;
}

static enum exit_action handle_iret(struct vcpu *vcpu)
{
    struct svm_vcpu *svm = svm_of(vcpu);

    svm->nmi_mask = NMI_MASKED_AT_IRET;
    svm->iret_rip = svm->vmcb.rip;
    return exit_window(vcpu);
}

static enum exit_action handle_vmmcall(struct vcpu *vcpu)
{
    return exit_hypercall(vcpu, vmcb_of(vcpu)->cpl);
}

static bool cr4_is_valid(const struct vcpu *vcpu, uint64_t value)
{
    const struct cpu_state *cpu = &vcpu->cpu;
    bool long_mode = cpu->efer & EFER_LMA;

    if ((value & ~model_cr4_bits(&vcpu->vm->model)) || (long_mode && !(value & CR4_PAE)))
        return false;
    return !(value & ~cpu->cr4 & CR4_PCIDE) || (long_mode && !(cpu->cr3 & CR3_PCID));
}

static bool write_cr4(struct vcpu *vcpu, uint64_t value)
{
    if (!cr4_is_valid(vcpu, value))
        return false;
    vmcb_of(vcpu)->cr4 = value | SVM_FORCED_CR4;
    vcpu_mark_stale(vcpu, STALE_TLB);
    return true;
}

static enum exit_action handle_control_register(struct vcpu *vcpu)
{
    bool cr4 = vmcb_of(vcpu)->exit_code == SVM_EXIT_CR4_WRITE;
    struct emulate_exit exit = {.cause = EMULATE_CR_WRITE, .control_register = cr4 ? 4 : 8};
    struct emulate_result decoded;

    if (!exit_decode(vcpu, &exit, &decoded))
        return EXIT_RESUME;
    if (!(cr4 ? write_cr4(vcpu, decoded.value) : lapic_write_cr8(vcpu, decoded.value)))
        return exit_raise_gp(vcpu);
    svm_skip(vcpu, decoded.length);
    return EXIT_RESUME;
}

static enum exit_action handle_io(struct vcpu *vcpu)
{
    const struct vmcb *vmcb = vmcb_of(vcpu);
    uint64_t exit = vmcb->exit_info_1;
    struct port_exit access = {.port = field_get(exit, IO_PORT),
                               .size = field_get(exit, IO_SIZE),
                               .write = !(exit & IO_IN),
                               .string = exit & IO_STRING};

    /* Every CPU gives the next RIP for this exit. */
    if (exit_port(vcpu, access) == EXIT_SKIP_INSTRUCTION)
        svm_skip(vcpu, vmcb->exit_info_2 - vmcb->rip);
    return EXIT_RESUME;
}

static enum exit_action handle_nested_page_fault(struct vcpu *vcpu)
{
    const struct vmcb *vmcb = vmcb_of(vcpu);

    return exit_memory(vcpu, (struct memory_exit){.address = gpa(vmcb->exit_info_2),
                                                  .write = vmcb->exit_info_1 & FAULT_WRITE,
                                                  .fetch = vmcb->exit_info_1 & FAULT_FETCH,
                                                  .walk = vmcb->exit_info_1 & FAULT_WALK});
}

static enum exit_action handle_unexpected(struct vcpu *vcpu)
{
    const struct vmcb *vmcb = vmcb_of(vcpu);

    if ((uint32_t)vmcb->exit_code == EXIT_CODE_INVALID)
        vm_crash(vcpu, "the CPU refused its state");
    else
        vm_crash(vcpu, "unexpected exit 0x%lx, with 0x%lx and 0x%lx", vmcb->exit_code,
                 vmcb->exit_info_1, vmcb->exit_info_2);
    return EXIT_RESUME;
}

struct exit_rule {
    enum exit_action (*handle)(struct vcpu *vcpu);
    enum exit_reason reason;
    /* For a handler that may skip the instruction: how to find its length without next-RIP. */
    bool skips;
    enum emulate_cause instruction;
};

#define SKIPS(name) true, EMULATE_SKIP_##name

/* What is listed is intercepted, some of it only at times. #DB and #AC are, since a guest could
 * loop for ever in their delivery; CR4, since the CPU has features that the platform hides. */
static const struct exit_rule rules[SVM_INTERCEPTS] = {
    [SVM_EXIT_CR4_WRITE] = {handle_control_register, .reason = EXIT_CONTROL_REGISTER},
    [SVM_EXIT_CR8_WRITE] = {handle_control_register, .reason = EXIT_CONTROL_REGISTER},
    [SVM_EXIT_DB] = {handle_debug, .reason = EXIT_EXCEPTION},
    [SVM_EXIT_AC] = {handle_alignment_check, .reason = EXIT_EXCEPTION},
    [SVM_EXIT_MC] = {handle_machine_check, .reason = EXIT_EXCEPTION},
    [SVM_EXIT_INTR] = {just_resume, .reason = EXIT_INTERRUPT},
    [SVM_EXIT_NMI] = {just_resume, .reason = EXIT_EXCEPTION},
    [SVM_EXIT_VINTR] = {exit_window, .reason = EXIT_INTERRUPT_WINDOW},
    [SVM_EXIT_RDTSC] = {calibration_read_tsc, EXIT_TSC, SKIPS(RDTSC)},
    [SVM_EXIT_RDPMC] = {exit_raise_gp, .reason = EXIT_FORBIDDEN},
    [SVM_EXIT_CPUID] = {exit_cpuid, EXIT_CPUID, SKIPS(CPUID)},
    [SVM_EXIT_IRET] = {handle_iret, .reason = EXIT_NMI_WINDOW},
    [SVM_EXIT_INVD] = {exit_cache_flush, EXIT_CACHE_FLUSH, SKIPS(CACHE_FLUSH)},
    [SVM_EXIT_HLT] = {exit_halt, EXIT_HALT, SKIPS(HLT)},
    [SVM_EXIT_INVLPGA] = {exit_raise_ud, .reason = EXIT_FORBIDDEN},
    [SVM_EXIT_IOIO] = {handle_io, .reason = EXIT_IO},
    [SVM_EXIT_MSR] = {exit_read_msr, EXIT_MSR_READ, SKIPS(RDMSR)},
    [SVM_EXIT_TASK_SWITCH] = {exit_task_switch, .reason = EXIT_FATAL},
    [SVM_EXIT_SHUTDOWN] = {exit_triple_fault, .reason = EXIT_FATAL},
    [SVM_EXIT_VMRUN] = {exit_raise_ud, .reason = EXIT_FORBIDDEN},
    [SVM_EXIT_VMMCALL] = {handle_vmmcall, EXIT_HYPERCALL, SKIPS(VMMCALL)},
    [SVM_EXIT_VMLOAD... SVM_EXIT_SKINIT] = {exit_raise_ud, .reason = EXIT_FORBIDDEN},
    [SVM_EXIT_RDTSCP] = {just_resume, .reason = EXIT_TSC},
    [SVM_EXIT_WBINVD] = {exit_cache_flush, EXIT_CACHE_FLUSH, SKIPS(CACHE_FLUSH)},
    [SVM_EXIT_MONITOR] = {exit_raise_ud, .reason = EXIT_FORBIDDEN},
    [SVM_EXIT_MWAIT] = {exit_raise_ud, .reason = EXIT_FORBIDDEN},
    [SVM_EXIT_XSETBV] = {exit_xsetbv, EXIT_XSETBV, SKIPS(XSETBV)},
    [SVM_EXIT_RDPRU] = {exit_raise_ud, .reason = EXIT_FORBIDDEN},
};

void svm_intercept_all_handled(struct vmcb *vmcb)
{
    for (unsigned exit = 0; exit < SVM_INTERCEPTS; exit++)
        vmcb_intercept(vmcb, exit, rules[exit].handle);
}

static const struct exit_rule *find_rule(const struct vmcb *vmcb)
{
    static const struct exit_rule write_msr = {exit_write_msr, EXIT_MSR_WRITE, SKIPS(WRMSR)};
    static const struct exit_rule fault = {.handle = handle_nested_page_fault, .reason = EXIT_MMIO};
    static const struct exit_rule unexpected = {.handle = handle_unexpected, .reason = EXIT_FATAL};
    uint64_t code = vmcb->exit_code;

    if (code == SVM_EXIT_MSR && (vmcb->exit_info_1 & MSR_IS_WRITE))
        return &write_msr;
    if (code < SVM_INTERCEPTS && rules[code].handle)
        return &rules[code];
    return code == SVM_EXIT_NESTED_PAGE_FAULT ? &fault : &unexpected;
}

/* 0 if the instruction is no longer the one that exited. */
static unsigned instruction_length(struct vcpu *vcpu, enum emulate_cause instruction)
{
    const struct vmcb *vmcb = vmcb_of(vcpu);
    struct emulate_result decoded;

    if (svm_settings.features & SVM_FEATURE_NEXT_RIP)
        return vmcb->next_rip - vmcb->rip;
    return exit_decode(vcpu, &(struct emulate_exit){.cause = instruction}, &decoded)
               ? decoded.length
               : 0;
}

static bool may_keep_clock_held(enum svm_exit exit)
{
    return exit == SVM_EXIT_RDTSC || exit == SVM_EXIT_IOIO || exit == SVM_EXIT_INTR ||
           exit == SVM_EXIT_NMI;
}

void svm_handle_exit(struct vcpu *vcpu)
{
    const struct vmcb *vmcb = vmcb_of(vcpu);
    const struct exit_rule *rule = find_rule(vmcb);

    vcpu_open_exit(vcpu, rule->reason);
    if (unlikely(vcpu->stats->tracing))
        exit_trace(vcpu, rule->reason, vmcb->rip,
                   rule->reason == EXIT_MMIO ? vmcb->exit_info_2 : vmcb->exit_info_1);
    if (unlikely(clock_is_held(&vcpu->vm->clock)) && !may_keep_clock_held(vmcb->exit_code))
        calibration_end(vcpu);

    /* Before the handler, which must not act for an instruction that cannot be skipped. */
    unsigned length = rule->skips ? instruction_length(vcpu, rule->instruction) : 0;

    if ((length || !rule->skips) && rule->handle(vcpu) == EXIT_SKIP_INSTRUCTION)
        svm_skip(vcpu, length);
    else
        virt_take_interrupts(vcpu);
}

#include "hv/vm/exits.h"

#include "arch/x86/interrupts.h"
#include "arch/x86/virt/virt.h"
#include "arch/x86/vmx/vmx.h"

/* Exit qualifications (SDM 3C, 28.2.1). */
#define CR_NUMBER   BITS(3, 0)
#define CR_ACCESS   BITS(5, 4)
#define CR_REGISTER BITS(11, 8)
#define CR_MOV_FROM 1

#define IO_SIZE   BITS(2, 0) /* less one */
#define IO_IN     BIT(3)
#define IO_STRING BIT(4)
#define IO_PORT   BITS(31, 16)

#define EPT_WRITE        BIT(1)
#define EPT_FETCH        BIT(2)
#define EPT_LINEAR_VALID BIT(7)
#define EPT_FINAL        BIT(8) /* not an entry of a page table */

/* There, and in the exit's event. */
#define NMI_UNBLOCKED_BY_IRET BIT(12)

static uint64_t qualification(void)
{
    return vmread(VMCS_EXIT_QUALIFICATION);
}

static struct event describe_event(uint32_t description, enum vmcs_field error_code)
{
    return (struct event){
        .type = field_get(description, VMX_EVENT_TYPE),
        .vector = description & VMX_EVENT_VECTOR,
        .length = vmread(VMCS_EXIT_INSTRUCTION_LENGTH),
        .error_code = description & VMX_EVENT_ERROR_CODE ? vmread(error_code) : 0,
    };
}

/* For the exits that can happen in the middle of an event's delivery, or of an IRET, which has by
 * then unblocked NMIs and will run again. */
static void undo_partial_work(struct vcpu *vcpu, uint64_t report)
{
    uint32_t delivering = vmread(VMCS_IDT_VECTORING_EVENT);

    if (delivering & VMX_EVENT_VALID)
        events_inject(vcpu, describe_event(delivering, VMCS_IDT_VECTORING_ERROR_CODE));
    else if (report & NMI_UNBLOCKED_BY_IRET)
        vmcs_assign_bits(VMCS_GUEST_INTERRUPTIBILITY, INTERRUPTIBILITY_NMI, true);
}

static enum exit_action handle_exception_or_nmi(struct vcpu *vcpu)
{
    uint32_t description = vmread(VMCS_EXIT_EVENT);
    struct event event = describe_event(description, VMCS_EXIT_ERROR_CODE);

    undo_partial_work(vcpu, description);
    if (event.type == EVENT_NMI) {
        interrupt_nmi();
        return EXIT_RESUME;
    }
    if (event.vector == VECTOR_MC)
        interrupt_machine_check();
    if (event.vector == VECTOR_DB && event.type == EVENT_EXCEPTION) {
        event.has_payload = true;
        event.payload = qualification() & (DR6_TRAP_BITS | DR6_BD | DR6_BS);
    }
    events_inject(vcpu, event);
    return EXIT_RESUME;
}

static enum exit_action handle_interrupt(struct vcpu *)
{
    interrupt_dispatch(vmread(VMCS_EXIT_EVENT) & VMX_EVENT_VECTOR);
    return EXIT_RESUME;
}

static enum exit_action handle_vmcall(struct vcpu *vcpu)
{
    uint32_t stack = vmread(vmcs_nth(VMCS_GUEST_ACCESS_RIGHTS, SEG_SS));

    return exit_hypercall(vcpu, field_get(stack, SEGMENT_DPL));
}

/* Only the bits that the host owns made the write exit. Once the read shadow agrees with them, the
 * instruction runs again without one, and the CPU does all the checks and mode changes. */
static enum exit_action let_write_pass(enum vmcs_field shadow, uint64_t value)
{
    vmwrite(shadow, value);
    return EXIT_RESUME;
}

static enum exit_action write_control_register(struct vcpu *vcpu, unsigned number, uint64_t value)
{
    if (number == 0 && (!(value & CR0_NW) || (value & CR0_CD)) && value <= UINT32_MAX &&
        (!(value & CR0_PG) || (value & CR0_PE)))
        return let_write_pass(VMCS_CR0_SHADOW, value);
    if (number == 4 && !(value & ~model_cr4_bits(&vcpu->vm->model)))
        return let_write_pass(VMCS_CR4_SHADOW, value);
    if (number == 8 && lapic_write_cr8(vcpu, value))
        return EXIT_SKIP_INSTRUCTION;
    return exit_raise_gp(vcpu);
}

/* CLTS and LMSW touch no bit of the host's, so only MOV exits, and only from CR8 for a read. */
static enum exit_action handle_control_register(struct vcpu *vcpu)
{
    uint64_t exit = qualification();
    uint64_t *operand = &vcpu->cpu.gpr[field_get(exit, CR_REGISTER)];

    vmx_read_registers(vcpu);
    if (field_get(exit, CR_ACCESS) != CR_MOV_FROM)
        return write_control_register(vcpu, field_get(exit, CR_NUMBER),
                                      cpu_is_64_bit(&vcpu->cpu) ? *operand : (uint32_t)*operand);
    *operand = lapic_read_cr8(&vcpu->lapic);
    vmx_write_registers(vcpu);
    return EXIT_SKIP_INSTRUCTION;
}

static enum exit_action handle_io(struct vcpu *vcpu)
{
    uint64_t exit = qualification();

    return exit_port(vcpu, (struct port_exit){.port = field_get(exit, IO_PORT),
                                              .size = field_get(exit, IO_SIZE) + 1,
                                              .write = !(exit & IO_IN),
                                              .string = exit & IO_STRING});
}

static enum exit_action handle_ept_violation(struct vcpu *vcpu)
{
    uint64_t exit = qualification();
    bool operand = (exit & EPT_LINEAR_VALID) && (exit & EPT_FINAL);

    undo_partial_work(vcpu, exit);
    return exit_memory(vcpu,
                       (struct memory_exit){.address = gpa(vmread(VMCS_GUEST_PHYSICAL_ADDRESS)),
                                            .write = exit & EPT_WRITE,
                                            .fetch = exit & EPT_FETCH,
                                            .walk = !operand});
}

static enum exit_action handle_pml_full(struct vcpu *vcpu)
{
    undo_partial_work(vcpu, qualification());
    vmx_drain_log(vcpu);
    return EXIT_RESUME;
}

/* This exit and the next come after their instruction. */
static enum exit_action handle_virtualized_eoi(struct vcpu *vcpu)
{
    board_end_of_interrupt(&vcpu->vm->board, qualification());
    return EXIT_RESUME;
}

/* The CPU leaves us only a self-IPI with an illegal vector. */
static enum exit_action handle_apic_write(struct vcpu *vcpu)
{
    uint8_t vector = lapic_get(&vcpu->lapic, APIC_SELF_IPI);

    lapic_send(vcpu, vector | field_make(APIC_TO_SELF, APIC_ICR_SHORTHAND), 0);
    return EXIT_RESUME;
}

static enum exit_action handle_unexpected(struct vcpu *vcpu)
{
    uint32_t reason = vmread(VMCS_EXIT_REASON);

    if ((reason & VMX_EXIT_BASIC) == VMX_EXIT_MACHINE_CHECK)
        interrupt_machine_check();
    vm_crash(vcpu, "%s %llu, with qualification 0x%lx",
             reason & VMX_EXIT_ENTRY_FAILED ? "the CPU refused its state, for reason"
                                            : "unexpected VM exit",
             reason & VMX_EXIT_BASIC, qualification());
    return EXIT_RESUME;
}

struct exit_rule {
    enum exit_action (*handle)(struct vcpu *vcpu);
    enum exit_reason reason;
};

/* An exit that is not listed is unexpected. */
static const struct exit_rule rules[VMX_EXITS] = {
    [VMX_EXIT_EXCEPTION_OR_NMI] = {handle_exception_or_nmi, EXIT_EXCEPTION},
    [VMX_EXIT_INTERRUPT] = {handle_interrupt, EXIT_INTERRUPT},
    [VMX_EXIT_TRIPLE_FAULT] = {exit_triple_fault, EXIT_FATAL},
    [VMX_EXIT_INTERRUPT_WINDOW] = {exit_window, EXIT_INTERRUPT_WINDOW},
    [VMX_EXIT_NMI_WINDOW] = {exit_window, EXIT_NMI_WINDOW},
    [VMX_EXIT_TASK_SWITCH] = {exit_task_switch, EXIT_FATAL},
    [VMX_EXIT_CPUID] = {exit_cpuid, EXIT_CPUID},
    [VMX_EXIT_HLT] = {exit_halt, EXIT_HALT},
    [VMX_EXIT_INVD] = {exit_cache_flush, EXIT_CACHE_FLUSH},
    [VMX_EXIT_RDPMC] = {exit_raise_gp, EXIT_FORBIDDEN},
    [VMX_EXIT_VMCALL] = {handle_vmcall, EXIT_HYPERCALL},
    [VMX_EXIT_VMCLEAR... VMX_EXIT_VMXON] = {exit_raise_ud, EXIT_FORBIDDEN},
    [VMX_EXIT_CONTROL_REGISTER] = {handle_control_register, EXIT_CONTROL_REGISTER},
    [VMX_EXIT_IO] = {handle_io, EXIT_IO},
    [VMX_EXIT_RDMSR] = {exit_read_msr, EXIT_MSR_READ},
    [VMX_EXIT_WRMSR] = {exit_write_msr, EXIT_MSR_WRITE},
    [VMX_EXIT_MWAIT] = {exit_raise_ud, EXIT_FORBIDDEN},
    [VMX_EXIT_MONITOR] = {exit_raise_ud, EXIT_FORBIDDEN},
    [VMX_EXIT_VIRTUALIZED_EOI] = {handle_virtualized_eoi, EXIT_APIC},
    [VMX_EXIT_EPT_VIOLATION] = {handle_ept_violation, EXIT_MMIO},
    [VMX_EXIT_INVEPT] = {exit_raise_ud, EXIT_FORBIDDEN},
    [VMX_EXIT_INVVPID] = {exit_raise_ud, EXIT_FORBIDDEN},
    [VMX_EXIT_WBINVD] = {exit_cache_flush, EXIT_CACHE_FLUSH},
    [VMX_EXIT_XSETBV] = {exit_xsetbv, EXIT_XSETBV},
    [VMX_EXIT_APIC_WRITE] = {handle_apic_write, EXIT_APIC},
    [VMX_EXIT_ENCLS] = {exit_raise_ud, EXIT_FORBIDDEN},
    [VMX_EXIT_PML_FULL] = {handle_pml_full, EXIT_LOG_FULL},
    [VMX_EXIT_SEAMCALL] = {exit_raise_ud, EXIT_FORBIDDEN},
    [VMX_EXIT_TDCALL] = {exit_raise_ud, EXIT_FORBIDDEN},
};

bool vmx_handle_exit(struct vcpu *vcpu)
{
    static const struct exit_rule unexpected = {handle_unexpected, EXIT_FATAL};
    uint64_t number = vmread(VMCS_EXIT_REASON);
    const struct exit_rule *rule =
        likely(number < VMX_EXITS && rules[number].handle) ? &rules[number] : &unexpected;

    vcpu_open_exit(vcpu, rule->reason);
    if (unlikely(vcpu->stats->tracing))
        exit_trace(vcpu, rule->reason, vmread(VMCS_GUEST_RIP), qualification());
    if (rule->handle(vcpu) == EXIT_SKIP_INSTRUCTION)
        vmx_skip(vcpu, vmread(VMCS_EXIT_INSTRUCTION_LENGTH));
    else if (number != VMX_EXIT_INTERRUPT)
        virt_take_interrupts(vcpu);
    return vcpu_can_reenter(vcpu);
}

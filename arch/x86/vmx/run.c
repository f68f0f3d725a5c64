#include "arch/x86/instructions.h"
#include "arch/x86/vmx/vmx.h"
#include "hv/vm/vm.h"

unsigned vmx_blocking(struct vcpu *)
{
    uint32_t interruptibility = vmread(VMCS_GUEST_INTERRUPTIBILITY);

    return (vmread(VMCS_GUEST_RFLAGS) & RFLAGS_IF ? 0 : BLOCKED_BY_IF) |
           (interruptibility & INTERRUPTIBILITY_SHADOWS ? BLOCKED_BY_SHADOW : 0) |
           (interruptibility & INTERRUPTIBILITY_NMI ? BLOCKED_BY_NMI : 0);
}

/* The end of an instruction ends a shadow and RF, and brings the traps that are owed: a single
 * step, and whatever a MOV SS before it has delayed. */
static NOINLINE void retire_with_care(struct vcpu *vcpu, uint64_t rflags)
{
    uint64_t pending = vmread(VMCS_GUEST_PENDING_DEBUG);
    uint64_t traps = (pending & PENDING_DEBUG_BREAKPOINT ? pending & DR6_TRAP_BITS : 0) |
                     (rflags & RFLAGS_TF ? DR6_BS : 0);

    vmcs_assign_bits(VMCS_GUEST_INTERRUPTIBILITY, INTERRUPTIBILITY_SHADOWS, false);
    vmwrite(VMCS_GUEST_RFLAGS, rflags & ~RFLAGS_RF);
    vmwrite(VMCS_GUEST_PENDING_DEBUG, 0);
    if (traps)
        events_raise(vcpu, (struct exception){.vector = VECTOR_DB, .payload = traps});
}

static NOINLINE uint64_t wrap_rip(struct vcpu *vcpu, uint64_t rip)
{
    vmx_read_registers(vcpu);
    return cpu_is_64_bit(&vcpu->cpu) ? rip : (uint32_t)rip;
}

void vmx_skip(struct vcpu *vcpu, unsigned length)
{
    uint64_t old = vmread(VMCS_GUEST_RIP), rip = old + length;
    uint64_t rflags = vmread(VMCS_GUEST_RFLAGS);

    if (unlikely((uint32_t)rip < (uint32_t)old))
        rip = wrap_rip(vcpu, rip);
    vmwrite(VMCS_GUEST_RIP, rip);
    if (unlikely((rflags & (RFLAGS_TF | RFLAGS_RF)) ||
                 (vmread(VMCS_GUEST_INTERRUPTIBILITY) & INTERRUPTIBILITY_SHADOWS)))
        retire_with_care(vcpu, rflags);
}

/* VMX leaves CR2 and DR6 in the CPU. */
static void deliver_payload(const struct event *event)
{
    if (event->vector == VECTOR_PF) {
        write_cr2(event->payload);
    } else {
        write_dr6(event_apply_to_dr6(event, read_dr6()));
        vmcs_assign_bits(VMCS_GUEST_DR7, DR7_GD, false);
    }
}

static NOINLINE void inject(struct event *event)
{
    uint32_t description =
        VMX_EVENT_VALID | field_make(event->type, VMX_EVENT_TYPE) | event->vector;

    if (event->has_payload)
        deliver_payload(event);
    if (event_has_error_code(event) && (vmread(VMCS_GUEST_CR0) & CR0_PE)) {
        description |= VMX_EVENT_ERROR_CODE;
        vmwrite(VMCS_ENTRY_ERROR_CODE, event->error_code);
    }
    if (event->type >= EVENT_INT_N)
        vmwrite(VMCS_ENTRY_INSTRUCTION_LENGTH, event->length);
    if (event_is_fault(event))
        vmcs_assign_bits(VMCS_GUEST_RFLAGS, RFLAGS_RF, true);
    /* Delivery ends a shadow. An NMI that an exit interrupted has blocked NMIs already. */
    vmcs_assign_bits(
        VMCS_GUEST_INTERRUPTIBILITY,
        INTERRUPTIBILITY_SHADOWS | (event->type == EVENT_NMI ? INTERRUPTIBILITY_NMI : 0), false);
    vmwrite(VMCS_ENTRY_EVENT, description);
    event->valid = false;
}

static NOINLINE void set_windows(struct vmx_vcpu *vmx)
{
    unsigned windows = vmx->vcpu.events.windows;

    /* Some CPUs open the NMI window in an STI shadow, and then refuse the NMI. The interrupt window
     * opens right after it. */
    if ((windows & WINDOW_NMI) && (vmread(VMCS_GUEST_INTERRUPTIBILITY) & INTERRUPTIBILITY_STI))
        windows = WINDOW_INTERRUPT;
    if (windows == vmx->windows)
        return;
    vmwrite(VMCS_PRIMARY_CONTROLS, vmx_settings.primary |
                                       (windows & WINDOW_INTERRUPT ? PRIMARY_INTERRUPT_WINDOW : 0) |
                                       (windows & WINDOW_NMI ? PRIMARY_NMI_WINDOW : 0));
    vmx->windows = windows;
}

static void offer_raised_interrupt(struct lapic *lapic)
{
    uint32_t status = vmread(VMCS_GUEST_INTERRUPT_STATUS);

    if (lapic->raised > (status & INTERRUPT_STATUS_RVI))
        vmwrite(VMCS_GUEST_INTERRUPT_STATUS, (status & INTERRUPT_STATUS_SVI) | lapic->raised);
    lapic->raised = 0;
}

void vmx_run(struct vcpu *vcpu)
{
    struct vmx_vcpu *vmx = vmx_of(vcpu);
    bool launched = vmx->launched;

    if (backend.apicv) {
        if (vcpu->lapic.raised)
            offer_raised_interrupt(&vcpu->lapic);
        lapic_start_listening(vcpu);
    }
    if (unlikely(vcpu->stale))
        vmx_refresh(vcpu);
    if (unlikely(vcpu->events.injecting.valid))
        inject(&vcpu->events.injecting);
    if (unlikely(vcpu->events.windows | vmx->windows))
        set_windows(vmx);

    vmx->launched = true;
    if (unlikely(!vmx_run_guest(vcpu, &vcpu->msrs.spec_ctrl, launched)))
        vm_crash(vcpu, "the CPU refused to enter it, with VM-instruction error %lu",
                 vmread(VMCS_INSTRUCTION_ERROR));
    lapic_stop_listening(vcpu);
}

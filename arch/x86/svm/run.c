#include "arch/x86/percpu.h"
#include "arch/x86/svm/svm.h"
#include "hv/vm/vm.h"

#define RETRIES_PER_SECOND 20000

unsigned svm_blocking(struct vcpu *vcpu)
{
    const struct vmcb *vmcb = vmcb_of(vcpu);

    return (vmcb->rflags & RFLAGS_IF ? 0 : BLOCKED_BY_IF) |
           (vmcb->interrupt_state & INTERRUPT_SHADOW ? BLOCKED_BY_SHADOW : 0) |
           (svm_of(vcpu)->nmi_mask != NMI_UNMASKED ? BLOCKED_BY_NMI : 0);
}

void svm_skip(struct vcpu *vcpu, unsigned length)
{
    struct vmcb *vmcb = vmcb_of(vcpu);
    uint64_t rip = vmcb->rip + length;

    if (unlikely((uint32_t)rip < (uint32_t)vmcb->rip)) {
        svm_read_registers(vcpu);
        rip = cpu_is_64_bit(&vcpu->cpu) ? rip : (uint32_t)rip;
    }
    vmcb->rip = rip;
    vmcb->interrupt_state &= ~INTERRUPT_SHADOW;
    vmcb->rflags &= ~RFLAGS_RF;
    if (unlikely(vmcb->rflags & RFLAGS_TF))
        events_raise(vcpu, (struct exception){.vector = VECTOR_DB, .payload = DR6_BS});
}

static void deliver_payload(struct vmcb *vmcb, const struct event *event)
{
    if (event->vector == VECTOR_PF) {
        vmcb->cr2 = event->payload;
    } else {
        vmcb->dr6 = event_apply_to_dr6(event, vmcb->dr6);
        vmcb->dr7 &= ~DR7_GD;
    }
}

static void inject(struct svm_vcpu *svm, const struct event *event)
{
    struct vmcb *vmcb = &svm->vmcb;

    vmcb->event_inject = SVM_EVENT_VALID | field_make(event->type, SVM_EVENT_TYPE) | event->vector;
    if (event->has_payload)
        deliver_payload(vmcb, event);
    if (event_has_error_code(event) && (vmcb->cr0 & CR0_PE))
        vmcb->event_inject |=
            SVM_EVENT_HAS_ERROR_CODE | field_make(event->error_code, SVM_EVENT_ERROR_CODE);
    if (event_is_fault(event))
        vmcb->rflags |= RFLAGS_RF;
    if (event->type == EVENT_NMI)
        svm->nmi_mask = NMI_MASKED;
    vmcb->interrupt_state &= ~INTERRUPT_SHADOW;
}

/* SVM has no exit for the end of a shadow, so an event that meets one tries again a little later.
 * The interrupt window would do, were it not that QEMU's VMRUN drops the shadow, and would put the
 * interrupt between an STI and its HLT. */
static void retry_soon(struct svm_vcpu *svm)
{
    timer_set(&svm->retry, host_now() + host_ticks_per_second() / RETRIES_PER_SECOND);
}

/* V_IRQ delivers an interrupt as the APIC would, and is also the only way to ask for the window. */
static void offer_event(struct svm_vcpu *svm)
{
    struct events *events = &svm->vcpu.events;
    struct event *event = &events->injecting;
    bool window = events->windows & WINDOW_INTERRUPT;
    uint64_t control = V_INTR_MASKING | V_IGNORE_TPR | lapic_read_cr8(&svm->vcpu.lapic);

    svm->offering = event->valid && event->type == EVENT_INTERRUPT && !window;
    if (svm->offering)
        control |= field_make(event->vector, V_INTR_VECTOR);
    else if (event->valid && event->type < EVENT_INT_N) /* those run their instruction again */
        inject(svm, event);
    event->valid = false;
    if (window && (svm->vmcb.interrupt_state & INTERRUPT_SHADOW)) {
        retry_soon(svm);
        window = false;
    }
    svm->vmcb.virtual_interrupt = control | (svm->offering || window ? V_IRQ : 0);
    vmcb_intercept(&svm->vmcb, SVM_EXIT_VINTR, window);
}

static void await_nmi_window(struct svm_vcpu *svm)
{
    struct vmcb *vmcb = &svm->vmcb;

    if (svm->nmi_mask == NMI_MASKED)
        return;
    /* A single step of the guest's own would exit after the IRET just as well. */
    if (svm->nmi_mask == NMI_MASKED_AT_IRET && !vmcb->event_inject && !svm->offering &&
        !(vmcb->rflags & RFLAGS_TF)) {
        svm->stepping = true;
        svm->own_dr6 = vmcb->dr6;
        vmcb->rflags |= RFLAGS_TF;
        return;
    }
    retry_soon(svm);
}

/* The IRET intercept comes before the instruction, so NMIs stay masked until it is seen done. */
static void follow_iret(struct svm_vcpu *svm)
{
    struct vmcb *vmcb = &svm->vmcb;

    /* An IRET that has run has loaded flags of its own. */
    if (svm->stepping && vmcb->rip == svm->iret_rip)
        vmcb->rflags &= ~RFLAGS_TF;
    if (vmcb->rip != svm->iret_rip)
        svm->nmi_mask = NMI_UNMASKED;
    if (svm->vcpu.events.nmis_pending)
        vcpu_request_self(&svm->vcpu, VCPU_EVENT);
}

static void take_back_event(struct svm_vcpu *svm)
{
    uint64_t description = svm->vmcb.exit_int_info;
    struct event event = {
        .type = field_get(description, SVM_EVENT_TYPE),
        .vector = description & SVM_EVENT_VECTOR,
        .error_code = field_get(description, SVM_EVENT_ERROR_CODE),
    };

    if (event.type == EVENT_EXCEPTION && event.vector >= VECTOR_FIRST_INTERRUPT)
        event.type = EVENT_INTERRUPT;
    if (event.type == EVENT_EXCEPTION && (event.vector == VECTOR_BP || event.vector == VECTOR_OF))
        event.type = EVENT_INT3_OR_INTO;
    events_inject(&svm->vcpu, event);
}

static void after_exit(struct svm_vcpu *svm)
{
    struct vmcb *vmcb = &svm->vmcb;
    uint64_t control = vmcb->virtual_interrupt;

    vmcb->event_inject = 0;
    vmcb->tlb_control = 0;
    /* Whatever changes a cached field makes a request, and so passes through svm_run() again. */
    vmcb->clean = VMCB_ALL_CLEAN;
    if (unlikely(vmcb->exit_int_info & SVM_EVENT_VALID))
        take_back_event(svm);
    else if (unlikely(svm->offering && (control & V_IRQ)))
        events_inject(&svm->vcpu, (struct event){.type = EVENT_INTERRUPT,
                                                 .vector = field_get(control, V_INTR_VECTOR)});
    svm->offering = false;
    if (unlikely(svm->nmi_mask == NMI_MASKED_AT_IRET))
        follow_iret(svm);
}

void svm_run(struct vcpu *vcpu)
{
    struct svm_vcpu *svm = svm_of(vcpu);
    struct vmcb *vmcb = &svm->vmcb;

    vmcb->clean = 0;
    svm_refresh(vcpu);
    offer_event(svm);
    if (unlikely(vcpu->events.windows & WINDOW_NMI))
        await_nmi_window(svm);
    vmcb_intercept(vmcb, SVM_EXIT_IRET, svm->nmi_mask == NMI_MASKED);

    do {
        uint64_t rip = vmcb->rip, shadow = vmcb->interrupt_state & INTERRUPT_SHADOW;

        if (unlikely(!backend.vpid))
            vmcb->tlb_control = TLB_CONTROL_FLUSH_ALL;
        vmcb->rax = vcpu->cpu.gpr[RAX];
        svm_run_guest(vcpu, &vcpu->msrs.spec_ctrl, svm_cpus[this_cpu_index()].host, vmcb);
        vcpu->cpu.gpr[RAX] = vmcb->rax;
        /* For an exit before the instruction in a dropped shadow. Only once, as an instruction
         * that jumps to itself looks the same. */
        svm->shadow_renewed = shadow && vmcb->rip == rip && !svm->shadow_renewed;
        if (unlikely(svm->shadow_renewed))
            vmcb->interrupt_state |= INTERRUPT_SHADOW;
        after_exit(svm);
        svm_handle_exit(vcpu);
        svm->stepping = false;
    } while (vcpu_can_reenter(vcpu));
}

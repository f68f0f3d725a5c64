/* Loading writes every field that an enabled control uses, so nothing depends on what a VMCS held
 * before, or on the CPU where it last was. */
#include "arch/x86/descriptors.h"
#include "arch/x86/instructions.h"
#include "arch/x86/interrupts.h"
#include "arch/x86/percpu.h"
#include "arch/x86/virt/registers.h"
#include "arch/x86/vmx/vmx.h"
#include "hv/vm/vm.h"

/* A guest could loop for ever in the delivery of #DB or #AC, with no instruction boundary at which
 * to take an interrupt. */
#define INTERCEPTED_EXCEPTIONS (BIT(VECTOR_DB) | BIT(VECTOR_AC) | BIT(VECTOR_MC))

/* Machine checks are the host's, and shut the CPU down if CR4.MCE is clear. */
#define FORCED_CR4 (CR4_VMXE | CR4_MCE)

_Static_assert(SHADOW_STI == INTERRUPTIBILITY_STI && SHADOW_MOV_SS == INTERRUPTIBILITY_MOV_SS,
               "the shadows are copied as they are");

static struct {
    _Alignas(CACHE_LINE) struct vmx_vcpu *vmx;
} current[MAX_CPUS];

static void make_current(struct vmx_vcpu *vmx)
{
    if (current[this_cpu_index()].vmx != vmx) {
        ASSERT(vmptrld(vmx->vmcs));
        current[this_cpu_index()].vmx = vmx;
    }
}

static uint64_t ept_pointer(const struct vcpu *vcpu)
{
    return stage2_root(vcpu->vm->memory).raw | EPTP_FOUR_LEVELS | MEMORY_WB |
           (backend.stage2.logs_writes ? EPTP_DIRTY_BITS : 0);
}

static void write_host_state(void)
{
    static const enum vmcs_field zeroes[] = {
        VMCS_HOST_ES,      VMCS_HOST_DS,          VMCS_HOST_FS,           VMCS_HOST_GS,
        VMCS_HOST_FS_BASE, VMCS_HOST_SYSENTER_CS, VMCS_HOST_SYSENTER_ESP, VMCS_HOST_SYSENTER_EIP,
    };

    for (size_t i = 0; i < ARRAY_SIZE(zeroes); i++)
        vmwrite(zeroes[i], 0);
    vmwrite(VMCS_HOST_CS, HOST_CS);
    vmwrite(VMCS_HOST_SS, HOST_DS);
    vmwrite(VMCS_HOST_TR, HOST_TSS);
    vmwrite(VMCS_HOST_CR0, read_cr0());
    vmwrite(VMCS_HOST_CR3, read_cr3());
    vmwrite(VMCS_HOST_CR4, read_cr4());
    vmwrite(VMCS_HOST_PAT, rdmsr(MSR_PAT));
    vmwrite(VMCS_HOST_EFER, rdmsr(MSR_EFER));
    vmwrite(VMCS_HOST_GS_BASE, (uintptr_t)this_cpu());
    vmwrite(VMCS_HOST_TR_BASE, descriptors_tss_base());
    vmwrite(VMCS_HOST_GDTR_BASE, descriptors_gdt_base());
    vmwrite(VMCS_HOST_IDTR_BASE, descriptors_idt_base());
    vmwrite(VMCS_HOST_RIP, (uintptr_t)vmx_exit);
}

static void write_optional_controls(struct vcpu *vcpu)
{
    /* Translations are tagged with the EPT root too, so a VPID that comes round again is harmless
     * outside its own VM. */
    if (backend.vpid)
        vmwrite(VMCS_VPID, 1 + vcpu->vm->vcpus[0]->serial % MAX_VMS * MAX_VCPUS + vcpu->index);
    if (backend.xsaves)
        vmwrite(VMCS_XSS_EXIT_BITMAP, 0);
    if (vmx_settings.secondary & SECONDARY_ENCLS_EXITING)
        vmwrite(VMCS_ENCLS_EXIT_BITMAP, UINT64_MAX);
    if (backend.apicv) {
        vmwrite(VMCS_VIRTUAL_APIC_PAGE, hpa_of(vcpu->apic_page).raw);
        vmwrite(VMCS_TPR_THRESHOLD, 0);
        vmwrite(VMCS_POSTED_VECTOR, VECTOR_POSTED);
        vmwrite(VMCS_POSTED_DESCRIPTOR, hpa_of(&vcpu->lapic.inbox.posted).raw);
    }
}

static void write_controls(struct vcpu *vcpu)
{
    static const enum vmcs_field zeroes[] = {
        VMCS_PAGE_FAULT_MASK,      VMCS_PAGE_FAULT_MATCH,    VMCS_CR3_TARGET_COUNT,
        VMCS_EXIT_MSR_STORE_COUNT, VMCS_EXIT_MSR_LOAD_COUNT, VMCS_ENTRY_MSR_LOAD_COUNT,
        VMCS_ENTRY_EVENT,
    };
    bool long_mode = vcpu->cpu.efer & EFER_LMA;

    for (size_t i = 0; i < ARRAY_SIZE(zeroes); i++)
        vmwrite(zeroes[i], 0);
    vmwrite(VMCS_PIN_CONTROLS, vmx_settings.pin);
    vmwrite(VMCS_PRIMARY_CONTROLS, vmx_settings.primary);
    vmwrite(VMCS_EXIT_CONTROLS, vmx_settings.exit);
    vmwrite(VMCS_ENTRY_CONTROLS, vmx_settings.entry | (long_mode ? ENTRY_CONTROL_IA32E_MODE : 0));
    vmwrite(VMCS_EXCEPTION_BITMAP, INTERCEPTED_EXCEPTIONS);
    vmwrite(VMCS_CR0_MASK, VMX_HOST_OWNED_CR0);
    vmwrite(VMCS_CR4_MASK, ~model_cr4_bits(&vcpu->vm->model) | FORCED_CR4);
    vmwrite(VMCS_EPT_POINTER, ept_pointer(vcpu));
    write_optional_controls(vcpu);
}

void vmx_write_registers(struct vcpu *vcpu)
{
    vmwrite(VMCS_GUEST_RSP, vcpu->cpu.gpr[RSP]);
    vmwrite(VMCS_GUEST_RFLAGS, vcpu->cpu.rflags);
}

static void write_segments(const struct cpu_state *cpu)
{
    for (unsigned i = 0; i < SEGMENTS; i++) {
        vmwrite(vmcs_nth(VMCS_GUEST_SELECTOR, i), cpu->segment[i].selector);
        vmwrite(vmcs_nth(VMCS_GUEST_BASE, i), cpu->segment[i].base);
        vmwrite(vmcs_nth(VMCS_GUEST_LIMIT, i), cpu->segment[i].limit);
        vmwrite(vmcs_nth(VMCS_GUEST_ACCESS_RIGHTS, i), cpu->segment[i].attributes);
    }
    vmwrite(VMCS_GUEST_GDTR_BASE, cpu->gdtr.base);
    vmwrite(VMCS_GUEST_GDTR_LIMIT, cpu->gdtr.limit);
    vmwrite(VMCS_GUEST_IDTR_BASE, cpu->idtr.base);
    vmwrite(VMCS_GUEST_IDTR_LIMIT, cpu->idtr.limit);
}

static void write_guest_state(struct vcpu *vcpu)
{
    const struct cpu_state *cpu = &vcpu->cpu;

    vmx_write_registers(vcpu);
    write_segments(cpu);
    vmwrite(VMCS_GUEST_RIP, cpu->rip);
    vmwrite(VMCS_GUEST_CR0, (cpu->cr0 & ~VMX_HOST_OWNED_CR0) | CR0_NE);
    vmwrite(VMCS_CR0_SHADOW, cpu->cr0);
    vmwrite(VMCS_GUEST_CR3, cpu->cr3);
    vmwrite(VMCS_GUEST_CR4, cpu->cr4 | FORCED_CR4);
    vmwrite(VMCS_CR4_SHADOW, cpu->cr4);
    vmwrite(VMCS_GUEST_EFER, cpu->efer);
    vmwrite(VMCS_GUEST_DR7, vcpu->dr7);
    vmwrite(VMCS_GUEST_DEBUGCTL, 0);
    for (unsigned i = 0; i < ARRAY_SIZE(vcpu->pdpte); i++)
        vmwrite(vmcs_nth(VMCS_GUEST_PDPTE, i), vcpu->pdpte[i]);
    vmwrite(VMCS_GUEST_SYSENTER_CS, vcpu->msrs.sysenter_cs);
    vmwrite(VMCS_GUEST_SYSENTER_ESP, vcpu->msrs.sysenter_esp);
    vmwrite(VMCS_GUEST_SYSENTER_EIP, vcpu->msrs.sysenter_eip);
    vmwrite(VMCS_GUEST_INTERRUPTIBILITY,
            vcpu->events.shadow | (vcpu->events.nmi_masked ? INTERRUPTIBILITY_NMI : 0));
    vmwrite(VMCS_GUEST_PENDING_DEBUG, vcpu->events.pending_debug);
    vmwrite(VMCS_GUEST_ACTIVITY, 0); /* a halted vCPU is not entered */
}

/* The guest cannot change EFER without an exit, but for LMA, which follows CR0.PG. */
static uint64_t current_efer(const struct vcpu *vcpu)
{
    return bits_assign(vcpu->cpu.efer, EFER_LMA, vmread(VMCS_GUEST_EFER) & EFER_LMA);
}

static void refresh_msrs(struct vcpu *vcpu)
{
    bool x2apic = backend.apicv && lapic_is_x2apic(&vcpu->lapic);
    bool shadow = vcpu->fields.place == FIELDS_IN_VMCS;

    vmwrite(VMCS_GUEST_EFER, current_efer(vcpu));
    vmwrite(VMCS_GUEST_PAT, vcpu->msrs.pat);
    vmwrite(VMCS_TSC_OFFSET, vcpu_tsc_offset(vcpu));
    vmwrite(VMCS_SECONDARY_CONTROLS, vmx_settings.secondary |
                                         (x2apic ? SECONDARY_VIRTUAL_X2APIC : 0) |
                                         (shadow ? SECONDARY_VMCS_SHADOWING : 0));
    vmwrite(VMCS_LINK_POINTER, shadow ? hpa_of(vmx_of(vcpu)->shadow).raw : UINT64_MAX);
    vmwrite(VMCS_MSR_BITMAP,
            hpa_of(x2apic ? vmx_settings.x2apic_msr_bitmap : vmx_settings.msr_bitmap).raw);
}

/* The EOI of a level-triggered interrupt exits, so that the I/O APIC hears of it. */
static void refresh_apic(const struct lapic *lapic)
{
    for (unsigned i = 0; i < LAPIC_VECTOR_WORDS; i++) {
        uint64_t low = lapic_get(lapic, lapic_vector_register(APIC_TMR, 64 * i));
        uint64_t high = lapic_get(lapic, lapic_vector_register(APIC_TMR, 64 * i + 32));

        vmwrite(vmcs_nth(VMCS_EOI_EXIT_BITMAP, i), high << 32 | low);
    }
    vmwrite(VMCS_GUEST_INTERRUPT_STATUS,
            field_make(lapic_highest_vector(lapic, APIC_IRR), INTERRUPT_STATUS_RVI) |
                field_make(lapic_highest_vector(lapic, APIC_ISR), INTERRUPT_STATUS_SVI));
}

NOINLINE void vmx_refresh(struct vcpu *vcpu)
{
    if (vcpu->stale & STALE_MSRS)
        refresh_msrs(vcpu);
    if ((vcpu->stale & STALE_APIC) && backend.apicv)
        refresh_apic(&vcpu->lapic);
    if (vcpu->stale & STALE_TLB)
        invept(ept_pointer(vcpu));
    vcpu->stale = 0;
}

static NOINLINE void fill_vmcs(struct vmx_vcpu *vmx)
{
    struct vcpu *vcpu = &vmx->vcpu;

    vmx->vmcs[0] = vmx_settings.revision;
    ASSERT(vmclear(vmx->vmcs));
    make_current(vmx);
    write_host_state();
    write_controls(vcpu);
    write_guest_state(vcpu);
    vmx_ooh_load(vcpu);
    vmx->launched = false;
    vmx->windows = 0;
    vcpu->stale = STALE_MSRS | STALE_APIC | STALE_TLB;
    vcpu->loaded = true;
}

void vmx_load(struct vcpu *vcpu)
{
    registers_load(vcpu);
    if (vcpu->loaded)
        make_current(vmx_of(vcpu));
    else
        fill_vmcs(vmx_of(vcpu));
}

uint64_t vmx_read_cr4(struct vcpu *)
{
    return (vmread(VMCS_GUEST_CR4) & ~FORCED_CR4) | (vmread(VMCS_CR4_SHADOW) & CR4_MCE);
}

void vmx_read_registers(struct vcpu *vcpu)
{
    struct cpu_state *cpu = &vcpu->cpu;

    cpu->gpr[RSP] = vmread(VMCS_GUEST_RSP);
    cpu->rip = vmread(VMCS_GUEST_RIP);
    cpu->rflags = vmread(VMCS_GUEST_RFLAGS);
    cpu->cr0 = (vmread(VMCS_GUEST_CR0) & ~VMX_HOST_OWNED_CR0) |
               (vmread(VMCS_CR0_SHADOW) & VMX_HOST_OWNED_CR0);
    cpu->cr3 = vmread(VMCS_GUEST_CR3);
    cpu->cr4 = vmx_read_cr4(vcpu);
    cpu->efer = current_efer(vcpu);
    for (unsigned i = 0; i < SEGMENTS; i++) {
        cpu->segment[i] = (struct segment){
            .selector = vmread(vmcs_nth(VMCS_GUEST_SELECTOR, i)),
            .base = vmread(vmcs_nth(VMCS_GUEST_BASE, i)),
            .limit = vmread(vmcs_nth(VMCS_GUEST_LIMIT, i)),
            .attributes = vmread(vmcs_nth(VMCS_GUEST_ACCESS_RIGHTS, i)),
        };
    }
    cpu->gdtr.base = vmread(VMCS_GUEST_GDTR_BASE);
    cpu->gdtr.limit = vmread(VMCS_GUEST_GDTR_LIMIT);
    cpu->idtr.base = vmread(VMCS_GUEST_IDTR_BASE);
    cpu->idtr.limit = vmread(VMCS_GUEST_IDTR_LIMIT);
}

static void read_guest_state(struct vcpu *vcpu)
{
    uint32_t interruptibility = vmread(VMCS_GUEST_INTERRUPTIBILITY);

    vmx_read_registers(vcpu);
    vcpu->dr7 = vmread(VMCS_GUEST_DR7);
    for (unsigned i = 0; i < ARRAY_SIZE(vcpu->pdpte); i++)
        vcpu->pdpte[i] = vmread(vmcs_nth(VMCS_GUEST_PDPTE, i));
    vcpu->msrs.sysenter_cs = vmread(VMCS_GUEST_SYSENTER_CS);
    vcpu->msrs.sysenter_esp = vmread(VMCS_GUEST_SYSENTER_ESP);
    vcpu->msrs.sysenter_eip = vmread(VMCS_GUEST_SYSENTER_EIP);
    vcpu->events.shadow = interruptibility & INTERRUPTIBILITY_SHADOWS;
    vcpu->events.nmi_masked = interruptibility & INTERRUPTIBILITY_NMI;
    vcpu->events.pending_debug = vmread(VMCS_GUEST_PENDING_DEBUG);
}

void vmx_evict(struct vcpu *vcpu)
{
    struct vmx_vcpu *vmx = vmx_of(vcpu);

    if (!vcpu->loaded)
        return;
    make_current(vmx);
    read_guest_state(vcpu);
    vmx_ooh_evict(vcpu);
    ASSERT(vmclear(vmx->vmcs));
    current[this_cpu_index()].vmx = NULL;
    registers_evict(vcpu);
    vcpu->loaded = false;
}

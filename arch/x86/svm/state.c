#include "arch/x86/percpu.h"
#include "arch/x86/svm/svm.h"
#include "arch/x86/virt/registers.h"
#include "hv/lib/string.h"
#include "hv/vm/vm.h"

/* The VMCB leaves out the four bits between these. */
#define ATTRIBUTES_LOW         BITS(7, 0)
#define ATTRIBUTES_HIGH        BITS(15, 12)
#define PACKED_ATTRIBUTES_HIGH BITS(11, 8)

static struct vmcb_segment *segment_in(struct vmcb *vmcb, enum segment_index index)
{
    return index == SEG_LDTR ? &vmcb->ldtr : index == SEG_TR ? &vmcb->tr : &vmcb->segments[index];
}

static struct vmcb_segment pack(const struct segment *segment)
{
    uint32_t bits = segment->attributes & SEGMENT_UNUSABLE ? 0 : segment->attributes;

    return (struct vmcb_segment){
        .selector = segment->selector,
        .attributes = (bits & ATTRIBUTES_LOW) |
                      field_make(field_get(bits, ATTRIBUTES_HIGH), PACKED_ATTRIBUTES_HIGH),
        .limit = segment->limit,
        .base = segment->base,
    };
}

static struct segment unpack(const struct vmcb_segment *segment)
{
    uint32_t bits = segment->attributes;

    return (struct segment){
        .selector = segment->selector,
        .attributes = (bits & ATTRIBUTES_LOW) | (bits & SEGMENT_P ? 0 : SEGMENT_UNUSABLE) |
                      field_make(field_get(bits, PACKED_ATTRIBUTES_HIGH), ATTRIBUTES_HIGH),
        .limit = segment->limit,
        .base = segment->base,
    };
}

void svm_write_registers(struct vcpu *vcpu)
{
    vmcb_of(vcpu)->rsp = vcpu->cpu.gpr[RSP];
    vmcb_of(vcpu)->rflags = vcpu->cpu.rflags;
}

static void write_guest_state(struct vcpu *vcpu, struct vmcb *vmcb)
{
    const struct cpu_state *cpu = &vcpu->cpu;
    const struct msrs *msrs = &vcpu->msrs;

    svm_write_registers(vcpu);
    for (unsigned i = 0; i < SEGMENTS; i++)
        *segment_in(vmcb, i) = pack(&cpu->segment[i]);
    vmcb->gdtr = (struct vmcb_segment){.base = cpu->gdtr.base, .limit = cpu->gdtr.limit};
    vmcb->idtr = (struct vmcb_segment){.base = cpu->idtr.base, .limit = cpu->idtr.limit};
    vmcb->cpl = cpu_privilege(cpu);
    vmcb->rip = cpu->rip;
    vmcb->cr0 = cpu->cr0;
    vmcb->cr2 = vcpu->cr2;
    vmcb->cr3 = cpu->cr3;
    vmcb->cr4 = cpu->cr4 | SVM_FORCED_CR4;
    vmcb->efer = cpu->efer;
    vmcb->dr6 = vcpu->dr6;
    vmcb->dr7 = vcpu->dr7;
    vmcb->star = msrs->star;
    vmcb->lstar = msrs->lstar;
    vmcb->cstar = msrs->cstar;
    vmcb->sfmask = msrs->sfmask;
    vmcb->kernel_gs_base = msrs->kernel_gs_base;
    vmcb->sysenter_cs = msrs->sysenter_cs;
    vmcb->sysenter_esp = msrs->sysenter_esp;
    vmcb->sysenter_eip = msrs->sysenter_eip;
    vmcb->spec_ctrl = msrs->spec_ctrl;
    vmcb->interrupt_state = vcpu->events.shadow ? INTERRUPT_SHADOW : 0;
}

static NOINLINE void fill_vmcb(struct svm_vcpu *svm)
{
    struct vcpu *vcpu = &svm->vcpu;
    struct vmcb *vmcb = &svm->vmcb;

    memset(vmcb, 0, sizeof(*vmcb));
    svm_intercept_all_handled(vmcb);
    vmcb->iopm = hpa_of(svm_settings.iopm).raw;
    vmcb->msrpm = hpa_of(svm_settings.msrpm).raw;
    vmcb->nested_control = NESTED_PAGING_ENABLE;
    vmcb->nested_cr3 = stage2_root(vcpu->vm->memory).raw;
    write_guest_state(vcpu, vmcb);

    svm->nmi_mask = vcpu->events.nmi_masked ? NMI_MASKED : NMI_UNMASKED;
    timer_init(&svm->retry, &vcpu->task, VCPU_EVENT);
    vcpu->stale = STALE_MSRS | STALE_TLB;
    vcpu->loaded = true;
    /* The retry that an eviction cancelled. */
    vcpu_request_self(vcpu, VCPU_EVENT);
}

void svm_load(struct vcpu *vcpu)
{
    registers_load(vcpu);
    if (!vcpu->loaded)
        fill_vmcb(svm_of(vcpu));
}

/* The guest cannot change EFER without an exit, but for LMA, which follows CR0.PG. */
static uint64_t current_efer(struct vcpu *vcpu)
{
    return bits_assign(vcpu->cpu.efer, EFER_LMA, vmcb_of(vcpu)->efer & EFER_LMA);
}

static void assign_asid(struct svm_vcpu *svm, struct svm_cpu *cpu)
{
    if (cpu->next_asid >= svm_settings.asids) {
        cpu->asid_generation++;
        cpu->next_asid = 1;
        svm->vmcb.tlb_control = TLB_CONTROL_FLUSH_ALL;
    }
    svm->asid_generation = cpu->asid_generation;
    svm->vmcb.asid = cpu->next_asid++;
}

void svm_refresh(struct vcpu *vcpu)
{
    struct svm_vcpu *svm = svm_of(vcpu);
    struct svm_cpu *cpu = &svm_cpus[this_cpu_index()];

    if (vcpu->stale & STALE_MSRS) {
        svm->vmcb.efer = current_efer(vcpu) | EFER_SVME;
        svm->vmcb.pat = vcpu->msrs.pat;
        svm->vmcb.tsc_offset = vcpu_tsc_offset(vcpu);
        vmcb_intercept(&svm->vmcb, SVM_EXIT_RDTSC, clock_is_held(&vcpu->vm->clock));
        vmcb_intercept(&svm->vmcb, SVM_EXIT_RDTSCP, clock_is_held(&vcpu->vm->clock));
    }
    if ((vcpu->stale & STALE_TLB) || svm->asid_generation != cpu->asid_generation)
        assign_asid(svm, cpu);
    vcpu->stale = 0;
}

uint64_t svm_read_cr4(struct vcpu *vcpu)
{
    return vmcb_of(vcpu)->cr4;
}

void svm_read_registers(struct vcpu *vcpu)
{
    struct cpu_state *cpu = &vcpu->cpu;
    struct vmcb *vmcb = vmcb_of(vcpu);
    uint32_t *stack = &cpu->segment[SEG_SS].attributes;

    cpu->gpr[RSP] = vmcb->rsp;
    cpu->rip = vmcb->rip;
    cpu->rflags = vmcb->rflags;
    cpu->cr0 = vmcb->cr0;
    cpu->cr3 = vmcb->cr3;
    cpu->cr4 = vmcb->cr4;
    cpu->efer = current_efer(vcpu);
    for (unsigned i = 0; i < SEGMENTS; i++)
        cpu->segment[i] = unpack(segment_in(vmcb, i));
    *stack = (*stack & ~SEGMENT_DPL) | field_make(vmcb->cpl, SEGMENT_DPL);
    cpu->gdtr = (struct descriptor_table){.base = vmcb->gdtr.base, .limit = vmcb->gdtr.limit};
    cpu->idtr = (struct descriptor_table){.base = vmcb->idtr.base, .limit = vmcb->idtr.limit};
}

static void read_guest_state(struct vcpu *vcpu, const struct vmcb *vmcb)
{
    struct msrs *msrs = &vcpu->msrs;

    svm_read_registers(vcpu);
    vcpu->cr2 = vmcb->cr2;
    vcpu->dr6 = vmcb->dr6;
    vcpu->dr7 = vmcb->dr7;
    msrs->star = vmcb->star;
    msrs->lstar = vmcb->lstar;
    msrs->cstar = vmcb->cstar;
    msrs->sfmask = vmcb->sfmask;
    msrs->kernel_gs_base = vmcb->kernel_gs_base;
    msrs->sysenter_cs = vmcb->sysenter_cs;
    msrs->sysenter_esp = vmcb->sysenter_esp;
    msrs->sysenter_eip = vmcb->sysenter_eip;
    if (svm_settings.features & SVM_FEATURE_SPEC_CTRL)
        msrs->spec_ctrl = vmcb->spec_ctrl;
    /* SVM does not say which instruction cast it. This one holds whatever IF is. */
    vcpu->events.shadow = vmcb->interrupt_state & INTERRUPT_SHADOW ? SHADOW_MOV_SS : 0;
    vcpu->events.nmi_masked = svm_of(vcpu)->nmi_mask != NMI_UNMASKED;
}

void svm_evict(struct vcpu *vcpu)
{
    if (!vcpu->loaded)
        return;
    timer_set(&svm_of(vcpu)->retry, NEVER);
    read_guest_state(vcpu, vmcb_of(vcpu));
    registers_evict(vcpu);
    vcpu->loaded = false;
}

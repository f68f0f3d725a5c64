/* A vCPU's state after power-on, INIT and SIPI (SDM 3A, table 10-1). */
#include "hv/lib/string.h"
#include "hv/vm/vm.h"

#define REAL_MODE_LIMIT 0xffff

#define XSAVE_MXCSR   24 /* which XRSTOR loads even for components in their initial state */
#define MXCSR_INITIAL 0x1f80

static struct segment real_mode_segment(uint32_t type)
{
    return (struct segment){.limit = REAL_MODE_LIMIT, .attributes = type | SEGMENT_P};
}

/* There is no firmware to start in, so the loader or a SIPI gives CS and RIP. */
static void reset_registers(struct vcpu *vcpu)
{
    struct cpu_state *cpu = &vcpu->cpu;

    *cpu = (struct cpu_state){
        .gpr[RDX] = vcpu->vm->model.basic[CPUID_FEATURES].eax,
        .rflags = RFLAGS_FIXED,
        .cr0 = CR0_ET | (cpu->cr0 & (CR0_CD | CR0_NW)),
        .gdtr.limit = REAL_MODE_LIMIT,
        .idtr.limit = REAL_MODE_LIMIT,
    };
    for (unsigned i = SEG_ES; i <= SEG_GS; i++)
        cpu->segment[i] = real_mode_segment(SEGMENT_S | SEGMENT_TYPE_DATA);
    cpu->segment[SEG_CS] = real_mode_segment(SEGMENT_S | SEGMENT_TYPE_CODE);
    cpu->segment[SEG_LDTR] = real_mode_segment(SEGMENT_TYPE_LDT);
    cpu->segment[SEG_TR] = real_mode_segment(SEGMENT_TYPE_BUSY_TSS);

    vcpu->cr2 = 0;
    memset(vcpu->dr, 0, sizeof(vcpu->dr));
    vcpu->dr6 = DR6_INITIAL;
    vcpu->dr7 = DR7_INITIAL;
    vcpu->events = (struct events){
        .activity = vcpu->index == 0 ? ACTIVITY_RUNNING : ACTIVITY_WAIT_FOR_SIPI,
    };
}

void vcpu_power_on(struct vcpu *vcpu)
{
    uint32_t mxcsr = MXCSR_INITIAL;

    reset_registers(vcpu);
    vcpu->xcr0 = XSTATE_X87;
    memcpy(&vcpu->xsave[XSAVE_MXCSR], &mxcsr, sizeof(mxcsr));
    msrs_power_on(&vcpu->msrs, &vcpu->vm->model);
    lapic_power_on(vcpu);
}

void vcpu_take_init(struct vcpu *vcpu)
{
    /* The first CPU would go to the firmware, which would boot again. */
    if (vcpu->index == 0) {
        vm_end(vcpu->vm, ENDING_REBOOT, 0);
        return;
    }
    backend.evict(vcpu);
    reset_registers(vcpu);
    lapic_reset(vcpu);
    vcpu->fields = (struct fields){0};
    backend.load(vcpu);
}

void vcpu_take_startup(struct vcpu *vcpu, uint8_t vector)
{
    struct segment *code = &vcpu->cpu.segment[SEG_CS];

    if (vcpu->events.activity != ACTIVITY_WAIT_FOR_SIPI)
        return;
    backend.evict(vcpu);
    code->base = vector * PAGE_SIZE;
    code->selector = code->base / 16;
    vcpu->events.activity = ACTIVITY_RUNNING;
    vcpu->events.nmis_pending = 0;
    backend.load(vcpu);
}

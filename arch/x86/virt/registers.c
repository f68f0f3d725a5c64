#include "arch/x86/virt/registers.h"

#include "arch/x86/instructions.h"
#include "arch/x86/percpu.h"
#include "arch/x86/virt/mitigations.h"
#include "arch/x86/virt/virt.h"

#define PLATFORM_XCR0 (XSTATE_X87 | XSTATE_SSE | XSTATE_AVX | XSTATE_AVX512 | XSTATE_PKRU)

static struct cpu_registers {
    _Alignas(CACHE_LINE) struct vcpu *owner; /* whose they are now */
    uint64_t last_serial;
} cpus[MAX_CPUS];

static struct registers_options switched;
static bool x87_pointers_linger;

static uint32_t read_pkru(void)
{
    uint32_t value;

    __asm__ volatile("rdpkru" : "=a"(value) : "c"(0) : "rdx");
    return value;
}

static void write_xcr0(uint64_t value)
{
    xsetbv(0, value);
}

void registers_init(struct registers_options options)
{
    const struct speculation_report *cpu = mitigations_report();

    switched = options;
    /* Where the host has a value of its own, the entry code switches it. */
    switched.spec_ctrl &=
        speculation_has_spec_ctrl(cpu) && !mitigation_is_on(MITIGATE_HOST_SPEC_CTRL);
    x87_pointers_linger = !cpu->intel && !(cpu->sizes.ebx & CPUID_SIZES_EBX_XSAVE_ERPTR);

    backend.xcr0 = host_cpuid(CPUID_XSAVE, 0).eax & PLATFORM_XCR0;
    if (!(cpu->structured.ecx & CPUID_7_ECX_PKU))
        backend.xcr0 &= ~XSTATE_PKRU;
    backend.read_pkru = read_pkru;
    backend.write_xcr0 = write_xcr0;
}

void registers_start_cpu(void)
{
    xsetbv(0, backend.xcr0);
    ASSERT(cpuid(CPUID_XSAVE, 0).ebx <= VCPU_XSAVE_SIZE);
    if (cpuid(CPUID_XSAVE, 1).eax & CPUID_D_1_EAX_XSAVES)
        wrmsr(MSR_XSS, 0);
    /* Only for RDPKRU. Keys guard user pages, of which the host has none. */
    if (backend.xcr0 & XSTATE_PKRU)
        write_cr4(read_cr4() | CR4_PKE);
}

/* A guest can use SSE and PKRU without enabling them in XCR0, and can enable the rest later, so
 * every component is switched, whatever its XCR0 says. */
static void save_vector_state(struct vcpu *vcpu)
{
    vcpu->xcr0 = xgetbv(0);
    if (vcpu->xcr0 != backend.xcr0)
        xsetbv(0, backend.xcr0);
    __asm__ volatile("xsave64 %0" : "+m"(vcpu->xsave) : "a"(UINT32_MAX), "d"(0));
}

static void restore_vector_state(struct vcpu *vcpu)
{
    /* Older AMD CPUs restore the x87's last instruction and operand pointers only with a pending
     * exception, and would show this guest those of the last one. */
    if (x87_pointers_linger)
        __asm__ volatile("fnclex; emms; fildl %0" : : "m"(vcpu->index));
    __asm__ volatile("xrstor64 %0" : : "m"(vcpu->xsave), "a"(UINT32_MAX), "d"(0));
    if (vcpu->xcr0 != backend.xcr0)
        xsetbv(0, vcpu->xcr0);
}

static void save(struct vcpu *vcpu)
{
    struct msrs *msrs = &vcpu->msrs;

    save_vector_state(vcpu);
    vcpu->dr[0] = read_dr0();
    vcpu->dr[1] = read_dr1();
    vcpu->dr[2] = read_dr2();
    vcpu->dr[3] = read_dr3();
    if (backend.rdtscp)
        msrs->tsc_aux = rdmsr(MSR_TSC_AUX);
    if (switched.spec_ctrl)
        msrs->spec_ctrl = rdmsr(MSR_SPEC_CTRL);
    if (!switched.system)
        return;
    vcpu->cr2 = read_cr2();
    vcpu->dr6 = read_dr6();
    msrs->star = rdmsr(MSR_STAR);
    msrs->lstar = rdmsr(MSR_LSTAR);
    msrs->cstar = rdmsr(MSR_CSTAR);
    msrs->sfmask = rdmsr(MSR_SFMASK);
    msrs->kernel_gs_base = rdmsr(MSR_KERNEL_GS_BASE);
}

static void restore(struct vcpu *vcpu)
{
    const struct msrs *msrs = &vcpu->msrs;

    restore_vector_state(vcpu);
    write_dr0(vcpu->dr[0]);
    write_dr1(vcpu->dr[1]);
    write_dr2(vcpu->dr[2]);
    write_dr3(vcpu->dr[3]);
    if (backend.rdtscp)
        wrmsr(MSR_TSC_AUX, msrs->tsc_aux);
    if (switched.spec_ctrl)
        wrmsr(MSR_SPEC_CTRL, msrs->spec_ctrl);
    if (!switched.system)
        return;
    write_cr2(vcpu->cr2);
    write_dr6(vcpu->dr6);
    wrmsr(MSR_STAR, msrs->star);
    wrmsr(MSR_LSTAR, msrs->lstar);
    wrmsr(MSR_CSTAR, msrs->cstar);
    wrmsr(MSR_SFMASK, msrs->sfmask);
    wrmsr(MSR_KERNEL_GS_BASE, msrs->kernel_gs_base);
}

void registers_load(struct vcpu *vcpu)
{
    struct cpu_registers *cpu = &cpus[this_cpu_index()];

    if (cpu->owner != vcpu) {
        if (cpu->owner)
            save(cpu->owner);
        restore(vcpu);
        cpu->owner = vcpu;
    }
    mitigations_begin_turn(cpu->last_serial != vcpu->serial);
    cpu->last_serial = vcpu->serial;
}

void registers_evict(struct vcpu *vcpu)
{
    struct cpu_registers *cpu = &cpus[this_cpu_index()];

    if (cpu->owner == vcpu) {
        save(vcpu);
        cpu->owner = NULL;
    }
}

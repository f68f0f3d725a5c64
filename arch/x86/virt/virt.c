#include "arch/x86/virt/virt.h"

#include "arch/x86/instructions.h"
#include "arch/x86/percpu.h"
#include "arch/x86/smp.h"
#include "arch/x86/svm/svm.h"
#include "arch/x86/virt/mitigations.h"
#include "arch/x86/virt/registers.h"
#include "arch/x86/vmx/vmx.h"
#include "hv/lib/log.h"

static char lacking_chars[LOG_LINE_MAX / 2];
static struct text lacking;

void virt_require(bool present, const char *name)
{
    if (!present)
        print(&lacking.sink, "%s%s", lacking.length ? ", " : "", name);
}

bool virt_is_unfit(void)
{
    return lacking.length;
}

void virt_for_each_direct_msr(void (*allow)(uint32_t msr))
{
    static const uint32_t always[] = {
        MSR_FS_BASE, MSR_GS_BASE, MSR_KERNEL_GS_BASE, MSR_STAR,         MSR_LSTAR,
        MSR_CSTAR,   MSR_SFMASK,  MSR_SYSENTER_CS,    MSR_SYSENTER_ESP, MSR_SYSENTER_EIP,
    };

    for (size_t i = 0; i < ARRAY_SIZE(always); i++)
        allow(always[i]);
    if (backend.rdtscp)
        allow(MSR_TSC_AUX);
    if (speculation_has_spec_ctrl(mitigations_report()))
        allow(MSR_SPEC_CTRL);
    if (speculation_has_ibpb(mitigations_report()))
        allow(MSR_PRED_CMD);
}

void *virt_alloc(size_t size)
{
    void *pages = heap_alloc(size, this_cpu()->node, NULL);

    if (!pages)
        panic("there is too little memory to turn virtualization on");
    return pages;
}

static void (*start_vendor)(void);

static void start_cpu(void)
{
    registers_start_cpu();
    mitigations_start_cpu();
    /* Once one CPU has refused, the rest would only repeat its reason. */
    if (!virt_is_unfit())
        start_vendor();
}

bool virt_start(const struct host_config *config)
{
    lacking = text_over(lacking_chars, sizeof(lacking_chars));
    mitigations_init(config->mitigations);
    if (host_cpuid(CPUID_FEATURES, 0).ecx & CPUID_1_ECX_VMX) {
        vmx_init(config);
        start_vendor = vmx_start_cpu;
    } else if (host_cpuid(CPUID_EXTENDED_FEATURES, 0).ecx & CPUID_EXT_ECX_SVM) {
        svm_init(config);
        start_vendor = svm_start_cpu;
    } else {
        virt_require(false, "VMX or SVM");
    }
    backend.stage2.small_code_pages = mitigation_is_on(MITIGATE_SMALL_CODE_PAGES);

    if (!virt_is_unfit())
        smp_call_all(start_cpu);
    if (virt_is_unfit())
        log_message("this CPU cannot run guests, as it lacks %s", lacking_chars);
    return !virt_is_unfit();
}

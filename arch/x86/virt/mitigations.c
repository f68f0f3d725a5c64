#include "arch/x86/virt/mitigations.h"

#include "arch/x86/instructions.h"
#include "arch/x86/paging.h"
#include "hv/host.h"
#include "hv/x86/msr.h"

#define SIGNATURE_MODEL           BITS(7, 4)
#define SIGNATURE_EXTENDED_MODEL  BITS(19, 16)
#define SIGNATURE_FAMILY          BITS(11, 8)
#define SIGNATURE_EXTENDED_FAMILY BITS(27, 20)

/* The numbers that guest.inc has. */
_Static_assert(MITIGATE_FILL_RETURN_STACK == 0 && MITIGATE_CLEAR_BUFFERS == 1 &&
                   MITIGATE_HOST_SPEC_CTRL == 2 && MITIGATE_IBRS_EVERY_EXIT == 3 &&
                   MITIGATE_IBPB_ON_EXIT == 4,
               "guest.inc is out of date");

/* For guest.inc. */
uint32_t mitigations_chosen, mitigations_spec_ctrl;

extern char __x86_indirect_thunk_r11[];

static struct speculation_report report;

static void read_report(void)
{
    uint32_t signature = host_cpuid(CPUID_FEATURES, 0).eax;

    report = (struct speculation_report){
        .intel = host_cpuid(CPUID_VENDOR, 0).ebx == CPUID_INTEL_EBX,
        .family = field_get(signature, SIGNATURE_FAMILY) +
                  field_get(signature, SIGNATURE_EXTENDED_FAMILY),
        .model = field_get(signature, SIGNATURE_EXTENDED_MODEL) << 4 |
                 field_get(signature, SIGNATURE_MODEL),
        .structured = host_cpuid(CPUID_STRUCTURED, 0),
        .sizes = host_cpuid(CPUID_SIZES, 0),
        .amd_features = host_cpuid(CPUID_AMD_FEATURES, 0),
    };
    if (report.structured.eax >= 2)
        report.structured_2 = host_cpuid(CPUID_STRUCTURED, 2);
    if (report.structured.edx & CPUID_7_EDX_ARCH_CAPS)
        report.arch_capabilities = rdmsr(MSR_ARCH_CAPABILITIES);
}

void mitigations_init(bool enabled)
{
    static const uint8_t jump_to_r11[] = {0x41, 0xff, 0xe3, 0xcc};

    read_report();
    if (enabled)
        backend.mitigations = speculation_choose(&report);
    mitigations_chosen = backend.mitigations.chosen;
    mitigations_spec_ctrl = backend.mitigations.spec_ctrl;
    if (!mitigation_is_on(MITIGATE_RETPOLINE))
        paging_patch_text(__x86_indirect_thunk_r11, jump_to_r11, sizeof(jump_to_r11));

    /* A guest has no guests of its own to defend against. */
    backend.arch_capabilities =
        report.arch_capabilities | ARCH_CAP_SKIP_L1DFL | ARCH_CAP_PSCHANGE_MC_NO;
}

void mitigations_start_cpu(void)
{
    uint64_t de_cfg = speculation_de_cfg(&report, backend.mitigations);

    /* Under another hypervisor, that one owns the register. */
    if (de_cfg && !(host_cpuid(CPUID_FEATURES, 0).ecx & CPUID_1_ECX_HYPERVISOR))
        wrmsr(MSR_AMD_DE_CFG, rdmsr(MSR_AMD_DE_CFG) | de_cfg);
    if (speculation_has_spec_ctrl(&report))
        wrmsr(MSR_SPEC_CTRL, mitigations_spec_ctrl);
}

const struct speculation_report *mitigations_report(void)
{
    return &report;
}

void mitigations_begin_turn(bool other_guest)
{
    if (other_guest && mitigation_is_on(MITIGATE_IBPB_ON_SWITCH))
        wrmsr(MSR_PRED_CMD, PRED_CMD_IBPB);
    /* Jobs and the console touch other VMs' data too, so this is not only for another guest. */
    if (mitigation_is_on(MITIGATE_FLUSH_L1D))
        wrmsr(MSR_FLUSH_CMD, FLUSH_CMD_L1D);
}

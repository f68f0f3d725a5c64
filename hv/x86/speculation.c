#include "hv/x86/speculation.h"

#include "hv/x86/msr.h"

#define AMD_FAMILY_K10       0x10
#define AMD_FAMILY_GRIFFIN   0x11
#define AMD_FAMILY_BULLDOZER 0x15
#define AMD_FAMILY_ZEN       0x17
#define AMD_FAMILY_ZEN3      0x19
#define AMD_MODEL_ZEN2       0x30 /* the first, in Zen's family */

const char *const mitigation_names[MITIGATIONS] = {
    [MITIGATE_FILL_RETURN_STACK] = "fill-return-stack",
    [MITIGATE_CLEAR_BUFFERS] = "clear-buffers",
    [MITIGATE_HOST_SPEC_CTRL] = "host-spec-ctrl",
    [MITIGATE_IBRS_EVERY_EXIT] = "ibrs-on-exit",
    [MITIGATE_IBPB_ON_EXIT] = "ibpb-on-exit",
    [MITIGATE_IBPB_ON_SWITCH] = "ibpb-on-switch",
    [MITIGATE_FLUSH_L1D] = "flush-l1d",
    [MITIGATE_RETPOLINE] = "retpoline",
    [MITIGATE_SMALL_CODE_PAGES] = "small-code-pages",
    [MITIGATE_FP_BACKUP_FIX] = "fp-backup-fix",
};

static void choose(struct mitigations *result, enum mitigation which, bool needed)
{
    if (needed)
        result->chosen |= BIT(which);
}

static bool intel_buffers_leak(const struct speculation_report *cpu)
{
    uint64_t caps = cpu->arch_capabilities;
    bool sampling = !(caps & ARCH_CAP_MDS_NO);
    bool async_abort = (cpu->structured.ebx & CPUID_7_EBX_RTM) && !(caps & ARCH_CAP_TAA_NO);
    bool stale_mmio = (caps & ARCH_CAP_FB_CLEAR) && (caps & ARCH_CAP_MMIO_NO) != ARCH_CAP_MMIO_NO;

    return (caps & ARCH_CAP_RFDS_CLEAR) || ((cpu->structured.edx & CPUID_7_EDX_MD_CLEAR) &&
                                            (sampling || async_abort || stale_mmio));
}

static uint32_t intel_spec_ctrl(const struct speculation_report *cpu)
{
    uint64_t caps = cpu->arch_capabilities;
    uint32_t value = 0;

    /* Without IA32_ARCH_CAPABILITIES, a CPU cannot say that its returns are safe from the branch
     * predictor, so it gets IBRS as one that says they are not (RSBA). */
    if ((caps & (ARCH_CAP_IBRS_ALL | ARCH_CAP_RSBA)) ||
        !(cpu->structured.edx & CPUID_7_EDX_ARCH_CAPS))
        value |= SPEC_CTRL_IBRS;
    if ((caps & ARCH_CAP_RRSBA) && (cpu->structured_2.edx & CPUID_7_2_EDX_RRSBA_CTRL))
        value |= SPEC_CTRL_RRSBA_DIS_S;
    if (!(caps & ARCH_CAP_BHI_NO) && (cpu->structured_2.edx & CPUID_7_2_EDX_BHI_CTRL))
        value |= SPEC_CTRL_BHI_DIS_S;
    return speculation_has_spec_ctrl(cpu) ? value : 0;
}

static void choose_for_intel(struct mitigations *result, const struct speculation_report *cpu)
{
    uint64_t caps = cpu->arch_capabilities;
    bool enhanced_ibrs = (caps & ARCH_CAP_IBRS_ALL) && speculation_has_spec_ctrl(cpu);
    bool returns_are_safe =
        enhanced_ibrs && (caps & ARCH_CAP_PBRSB_NO) && !(caps & (ARCH_CAP_RSBA | ARCH_CAP_RRSBA));

    result->spec_ctrl = intel_spec_ctrl(cpu);
    choose(result, MITIGATE_HOST_SPEC_CTRL, result->spec_ctrl);
    choose(result, MITIGATE_IBRS_EVERY_EXIT,
           (result->spec_ctrl & SPEC_CTRL_IBRS) && !enhanced_ibrs);
    choose(result, MITIGATE_FILL_RETURN_STACK, !returns_are_safe);
    choose(result, MITIGATE_CLEAR_BUFFERS, intel_buffers_leak(cpu));
    choose(result, MITIGATE_FLUSH_L1D,
           !(caps & (ARCH_CAP_RDCL_NO | ARCH_CAP_SKIP_L1DFL)) &&
               (cpu->structured.edx & CPUID_7_EDX_L1D_FLUSH));
    choose(result, MITIGATE_SMALL_CODE_PAGES, !(caps & ARCH_CAP_PSCHANGE_MC_NO));
}

static void choose_for_amd(struct mitigations *result, const struct speculation_report *cpu)
{
    bool type_confusion = cpu->family >= AMD_FAMILY_BULLDOZER && cpu->family < AMD_FAMILY_ZEN3 &&
                          !(cpu->sizes.ebx & CPUID_SIZES_EBX_BTC_NO);
    bool return_overflow =
        cpu->family >= AMD_FAMILY_ZEN && !(cpu->amd_features.eax & CPUID_AMD_EAX_SRSO_NO);
    /* On Zen 3 and 4, microcode makes VERW clear buffers and sets no bit to say so: only a
     * hypervisor sets it, for its guests. Without that microcode, VERW does no harm. */
    bool verw_clears =
        cpu->family == AMD_FAMILY_ZEN3 || (cpu->amd_features.eax & CPUID_AMD_EAX_VERW_CLEAR);

    choose(result, MITIGATE_FILL_RETURN_STACK, true);
    choose(result, MITIGATE_FP_BACKUP_FIX,
           cpu->family == AMD_FAMILY_ZEN && cpu->model >= AMD_MODEL_ZEN2);
    choose(result, MITIGATE_IBPB_ON_EXIT,
           (type_confusion || return_overflow) && speculation_has_ibpb(cpu));
    choose(result, MITIGATE_CLEAR_BUFFERS,
           verw_clears && (cpu->amd_features.ecx & CPUID_AMD_ECX_TSA_NO) != CPUID_AMD_ECX_TSA_NO);
}

struct mitigations speculation_choose(const struct speculation_report *cpu)
{
    struct mitigations result = {0};

    choose(&result, MITIGATE_RETPOLINE, true);
    choose(&result, MITIGATE_IBPB_ON_SWITCH, speculation_has_ibpb(cpu));
    if (cpu->intel)
        choose_for_intel(&result, cpu);
    else
        choose_for_amd(&result, cpu);
    return result;
}

uint64_t speculation_de_cfg(const struct speculation_report *cpu, struct mitigations chosen)
{
    if (cpu->intel || cpu->family < AMD_FAMILY_K10 || cpu->family == AMD_FAMILY_GRIFFIN)
        return 0;
    return (cpu->amd_features.eax & CPUID_AMD_EAX_LFENCE_SERIALIZES ? 0
                                                                    : DE_CFG_LFENCE_SERIALIZES) |
           (chosen.chosen & BIT(MITIGATE_FP_BACKUP_FIX) ? DE_CFG_FP_BACKUP_FIX : 0);
}

bool speculation_has_spec_ctrl(const struct speculation_report *cpu)
{
    return (cpu->structured.edx & CPUID_7_EDX_SPEC_CTRL) ||
           (cpu->sizes.ebx & (CPUID_SIZES_EBX_IBRS | CPUID_SIZES_EBX_STIBP | CPUID_SIZES_EBX_SSBD));
}

bool speculation_has_ibpb(const struct speculation_report *cpu)
{
    return (cpu->structured.edx & CPUID_7_EDX_SPEC_CTRL) || (cpu->sizes.ebx & CPUID_SIZES_EBX_IBPB);
}

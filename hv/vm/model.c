#include "hv/vm/model.h"

#include "hv/host.h"
#include "hv/lib/string.h"
#include "hv/platform.h"
#include "hv/vm/backend.h"
#include "hv/x86/cpu.h"

/* The allow-lists. A feature that is not here is hidden, whatever the host has. */

/* clang-format off */
#define ALLOWED_1_ECX (                                                                            \
    BITS(1, 0) /* SSE3, PCLMULQDQ */ | BIT(9) /* SSSE3 */ | BITS(13, 12) /* FMA, CMPXCHG16B */ |   \
    CPUID_1_ECX_PCID | BITS(20, 19) /* SSE4.1, SSE4.2 */ | BITS(23, 22) /* MOVBE, POPCNT */ |      \
    BIT(25) /* AES */ | CPUID_1_ECX_XSAVE | BITS(30, 28) /* AVX, F16C, RDRAND */)
#define ALLOWED_BOTH_EDX (                                                                         \
    BITS(9, 0) /* FPU, VME, DE, PSE, TSC, MSR, PAE, MCE, CX8, APIC */ |                            \
    BITS(17, 12) /* MTRR, PGE, MCA, CMOV, PAT, PSE-36 */ | BITS(24, 23) /* MMX, FXSR */)
#define ALLOWED_1_EDX (                                                                            \
    ALLOWED_BOTH_EDX | BIT(11) /* SYSENTER */ | BIT(19) /* CLFLUSH */ |                            \
    BITS(27, 25) /* SSE, SSE2, self-snoop */)
#define ALLOWED_7_EBX (                                                                            \
    CPUID_7_EBX_FSGSBASE | BIT(3) /* BMI1 */ | BITS(6, 5) /* AVX2, FDP_EXCPTN_ONLY */ |            \
    CPUID_7_EBX_SMEP | BITS(9, 8) /* BMI2, ERMS */ | CPUID_7_EBX_INVPCID |                         \
    BIT(13) /* no FPU CS and DS */ | BITS(19, 16) /* AVX512F, AVX512DQ, RDSEED, ADX */ |           \
    CPUID_7_EBX_SMAP | BIT(21) /* AVX512_IFMA */ | BITS(24, 23) /* CLFLUSHOPT, CLWB */ |           \
    BITS(31, 28) /* AVX512CD, SHA, AVX512BW, AVX512VL */)
#define ALLOWED_7_ECX (                                                                            \
    BIT(1) /* AVX512_VBMI */ | CPUID_7_ECX_UMIP | CPUID_7_ECX_PKU | BIT(6) /* AVX512_VBMI2 */ |    \
    BITS(12, 8) /* GFNI, VAES, VPCLMULQDQ, AVX512_VNNI, AVX512_BITALG */ |                         \
    BIT(14) /* AVX512_VPOPCNTDQ */ | CPUID_7_ECX_RDPID | BIT(25) /* CLDEMOTE */ |                  \
    BITS(28, 27) /* MOVDIRI, MOVDIR64B */)
#define ALLOWED_7_EDX (                                                                            \
    BIT(4) /* fast short REP MOVSB */ | CPUID_7_EDX_MD_CLEAR | BIT(14) /* SERIALIZE */ |           \
    CPUID_7_EDX_SPEC_CTRL | CPUID_7_EDX_STIBP | CPUID_7_EDX_ARCH_CAPS | CPUID_7_EDX_SSBD)
#define ALLOWED_7_1_EAX (BITS(5, 4) /* AVX-VNNI, AVX512_BF16 */)
#define ALLOWED_D_1_EAX (BITS(2, 0) /* XSAVEOPT, XSAVEC, XGETBV 1 */ | CPUID_D_1_EAX_XSAVES)
#define ALLOWED_EXT_ECX (                                                                          \
    BIT(0) /* LAHF */ | BITS(8, 5) /* LZCNT, SSE4A, misaligned SSE, PREFETCHW */ |                 \
    BIT(11) /* XOP */ | BIT(16) /* FMA4 */ | BIT(21) /* TBM */)
#define ALLOWED_EXT_EDX (                                                                          \
    ALLOWED_BOTH_EDX | BIT(11) /* SYSCALL */ | CPUID_EXT_EDX_NX | BIT(22) /* MMX extensions */ |   \
    CPUID_EXT_EDX_FFXSR | CPUID_EXT_EDX_PAGE1GB | CPUID_EXT_EDX_RDTSCP | BIT(29) /* long mode */)
#define ALLOWED_SIZES_EBX (                                                                        \
    BIT(0) /* CLZERO */ | CPUID_SIZES_EBX_XSAVE_ERPTR | CPUID_SIZES_EBX_IBPB |                     \
    CPUID_SIZES_EBX_IBRS | CPUID_SIZES_EBX_STIBP | CPUID_SIZES_EBX_SSBD |                          \
    CPUID_SIZES_EBX_SSB_NO | CPUID_SIZES_EBX_BTC_NO)
#define ALLOWED_ARCH_CAPS (                                                                        \
    ARCH_CAP_RDCL_NO | ARCH_CAP_IBRS_ALL | ARCH_CAP_RSBA | ARCH_CAP_SKIP_L1DFL | ARCH_CAP_SSB_NO | \
    ARCH_CAP_MDS_NO | ARCH_CAP_PSCHANGE_MC_NO | ARCH_CAP_TAA_NO | ARCH_CAP_MMIO_NO |               \
    ARCH_CAP_FB_CLEAR | ARCH_CAP_RRSBA | ARCH_CAP_BHI_NO | ARCH_CAP_PBRSB_NO | ARCH_CAP_GDS_NO |   \
    ARCH_CAP_RFDS_NO | ARCH_CAP_RFDS_CLEAR | ARCH_CAP_ITS_NO)
/* clang-format on */

#define LEAF_1_EBX_CLFLUSH_SIZE BITS(15, 8)
#define LEAF_1_EBX_IDS          BITS(23, 16)
#define LEAF_4_EAX_TYPE         BITS(4, 0)
#define LEAF_4_EAX_LEVEL        BITS(7, 5)
#define LEAF_4_EAX_OWN          BITS(13, 0)
#define LEAF_4_EAX_SHARING_IDS  BITS(25, 14)
#define LEAF_4_EAX_CORE_IDS     BITS(31, 26)
#define LEAF_6_EAX_ARAT         BIT(2)
#define SIZES_ECX_ID_BITS       BITS(15, 12)

#define ADDRESS_BITS      48 /* of four-level tables, at both levels */
#define SHARED_CACHE      3
#define XSAVE_LEGACY_SIZE 576 /* with the header */
#define HZ_PER_MHZ        1000000

/* Linux multiplies the crystal's kHz by the numerator in 32 bits. */
#define LARGEST_NUMERATOR (UINT32_MAX / (PLATFORM_APIC_BUS_HZ / 1000))

static const struct state_field leaf_fields[] = {
    STATE_INTEGER(struct cpuid_result, eax),
    STATE_INTEGER(struct cpuid_result, ebx),
    STATE_INTEGER(struct cpuid_result, ecx),
    STATE_INTEGER(struct cpuid_result, edx),
};

static const struct state_table leaf_state = STATE_TABLE("leaf", leaf_fields);

static const struct state_field fields[] = {
    STATE_STRUCTS(struct cpu_model, basic, &leaf_state),
    STATE_STRUCTS(struct cpu_model, extended, &leaf_state),
    STATE_STRUCTS(struct cpu_model, caches, &leaf_state),
    STATE_STRUCTS(struct cpu_model, structured, &leaf_state),
    STATE_STRUCTS(struct cpu_model, xsave, &leaf_state),
    STATE_INTEGER(struct cpu_model, arch_capabilities),
};

const struct state_table model_state = STATE_TABLE("model", fields);

static void build_features(struct cpu_model *model)
{
    struct cpuid_result host = host_cpuid(CPUID_FEATURES, 0);

    model->basic[CPUID_FEATURES] = (struct cpuid_result){
        .eax = host.eax,
        .ebx = (host.ebx & LEAF_1_EBX_CLFLUSH_SIZE) |
               field_make(BIT(MODEL_PACKAGE_BITS), LEAF_1_EBX_IDS),
        .ecx = (host.ecx & ALLOWED_1_ECX) | CPUID_1_ECX_X2APIC | CPUID_1_ECX_TSC_DEADLINE |
               CPUID_1_ECX_HYPERVISOR,
        .edx = (host.edx & ALLOWED_1_EDX) | CPUID_1_EDX_HTT,
    };
    model->basic[CPUID_POWER].eax = LEAF_6_EAX_ARAT;
}

static void build_structured(struct cpu_model *model)
{
    struct cpuid_result host = host_cpuid(CPUID_STRUCTURED, 0);
    struct cpuid_result *leaf = &model->structured[0];

    *leaf = (struct cpuid_result){
        .eax = MIN(host.eax, MODEL_STRUCTURED - 1),
        .ebx = (host.ebx & ALLOWED_7_EBX) | CPUID_7_EBX_TSC_ADJUST,
        .ecx = host.ecx & ALLOWED_7_ECX,
        .edx = host.edx & ALLOWED_7_EDX,
    };
    if (!backend.invpcid)
        leaf->ebx &= ~CPUID_7_EBX_INVPCID;
    if (!backend.rdtscp)
        leaf->ecx &= ~CPUID_7_ECX_RDPID;
    if (!(backend.xcr0 & XSTATE_PKRU))
        leaf->ecx &= ~CPUID_7_ECX_PKU;
    if (leaf->eax >= 1)
        model->structured[1].eax = host_cpuid(CPUID_STRUCTURED, 1).eax & ALLOWED_7_1_EAX;
    model->arch_capabilities = backend.arch_capabilities & ALLOWED_ARCH_CAPS;
}

/* Each vCPU is a core of its own, and all share the last level. */
static void build_caches(struct cpu_model *model)
{
    model->basic[CPUID_CACHE_DESCRIPTORS] = host_cpuid(CPUID_CACHE_DESCRIPTORS, 0);
    for (unsigned i = 0; i < MODEL_CACHES - 1; i++) {
        struct cpuid_result cache = host_cpuid(CPUID_CACHES, i);
        bool shared = field_get(cache.eax, LEAF_4_EAX_LEVEL) >= SHARED_CACHE;
        unsigned id_bits = shared ? MODEL_PACKAGE_BITS : MODEL_THREAD_BITS;

        if (!(cache.eax & LEAF_4_EAX_TYPE))
            return;
        cache.eax = (cache.eax & LEAF_4_EAX_OWN) | LEAF_4_EAX_CORE_IDS |
                    field_make(BIT(id_bits) - 1, LEAF_4_EAX_SHARING_IDS);
        model->caches[i] = cache;
    }
}

static void build_xsave(struct cpu_model *model)
{
    uint32_t size = XSAVE_LEGACY_SIZE;

    for (unsigned i = lowest_bit(XSTATE_AVX); i < MODEL_XSAVE_COMPONENTS; i++) {
        if (backend.xcr0 & BIT(i)) {
            model->xsave[i] = host_cpuid(CPUID_XSAVE, i);
            size = MAX(size, model->xsave[i].ebx + model->xsave[i].eax);
        }
    }
    model->xsave[0] = (struct cpuid_result){.eax = backend.xcr0, .ecx = size};
    model->xsave[1].eax = host_cpuid(CPUID_XSAVE, 1).eax & ALLOWED_D_1_EAX;
    if (!backend.xsaves)
        model->xsave[1].eax &= ~CPUID_D_1_EAX_XSAVES;
}

/* The TSC's rate as a ratio to the crystal, which is also the APIC timer's bus: the last convergent
 * of its continued fraction that fits. */
static struct cpuid_result tsc_leaf(uint64_t tsc_hz)
{
    uint64_t rest = tsc_hz, divisor = PLATFORM_APIC_BUS_HZ;
    uint64_t numerator = 1, denominator = 0, last_numerator = 0, last_denominator = 1;

    while (divisor) {
        uint64_t term = rest / divisor, remainder = rest % divisor;
        uint64_t next_numerator = term * numerator + last_numerator;
        uint64_t next_denominator = term * denominator + last_denominator;

        if (next_numerator > LARGEST_NUMERATOR)
            break;
        last_numerator = numerator;
        last_denominator = denominator;
        numerator = next_numerator;
        denominator = next_denominator;
        rest = divisor;
        divisor = remainder;
    }
    return (struct cpuid_result){.eax = denominator, .ebx = numerator, .ecx = PLATFORM_APIC_BUS_HZ};
}

static void build_rates(struct cpu_model *model, uint64_t tsc_hz)
{
    uint32_t mhz = (tsc_hz + HZ_PER_MHZ / 2) / HZ_PER_MHZ;

    model->basic[CPUID_TSC] = tsc_leaf(tsc_hz);
    model->basic[CPUID_FREQUENCY] =
        (struct cpuid_result){.eax = mhz, .ebx = mhz, .ecx = PLATFORM_APIC_BUS_HZ / HZ_PER_MHZ};
}

static struct cpuid_result sizes_leaf(const struct cpu_model *model, unsigned vcpus)
{
    struct cpuid_result host = host_cpuid(CPUID_SIZES, 0);
    unsigned physical = MIN(field_get(host.eax, CPUID_SIZES_EAX_PHYSICAL), ADDRESS_BITS);
    uint32_t cores = (vcpus - 1) | field_make(MODEL_PACKAGE_BITS, SIZES_ECX_ID_BITS);

    return (struct cpuid_result){
        .eax = physical | field_make(ADDRESS_BITS, CPUID_SIZES_EAX_LINEAR),
        .ebx = host.ebx & ALLOWED_SIZES_EBX,
        .ecx = model_is_intel(model) ? 0 : cores,
    };
}

static void build_extended(struct cpu_model *model, unsigned vcpus)
{
    struct cpuid_result *leaves = model->extended;
    struct cpuid_result *features = &leaves[CPUID_EXTENDED_FEATURES - CPUID_EXTENDED];

    for (uint32_t leaf = CPUID_EXTENDED; leaf <= CPUID_L2_CACHE; leaf++)
        leaves[leaf - CPUID_EXTENDED] = host_cpuid(leaf, 0);
    leaves[0].eax = CPUID_SIZES;
    features->ecx &= ALLOWED_EXT_ECX;
    features->edx &= ALLOWED_EXT_EDX;
    if (!backend.rdtscp)
        features->edx &= ~CPUID_EXT_EDX_RDTSCP;
    leaves[CPUID_INVARIANCE - CPUID_EXTENDED].edx = CPUID_INVARIANT_TSC;
    leaves[CPUID_SIZES - CPUID_EXTENDED] = sizes_leaf(model, vcpus);
}

/* Every host has XSAVE, and so all the basic leaves up to its own. */
void model_build(struct cpu_model *model, unsigned vcpus, uint64_t tsc_hz)
{
    memset(model, 0, sizeof(*model));
    model->basic[CPUID_VENDOR] = host_cpuid(CPUID_VENDOR, 0);
    model->basic[CPUID_VENDOR].eax = model_is_intel(model) ? CPUID_FREQUENCY : CPUID_XSAVE;
    build_features(model);
    build_structured(model);
    build_xsave(model);
    build_extended(model, vcpus);
    if (model_is_intel(model)) {
        build_caches(model);
        build_rates(model, tsc_hz);
    }
}

uint64_t model_cr4_bits(const struct cpu_model *model)
{
    const struct cpuid_result *features = &model->basic[CPUID_FEATURES];
    const struct cpuid_result *structured = &model->structured[0];

    return CR4_TSD | CR4_DE | CR4_PSE | CR4_PAE | CR4_MCE | CR4_PGE | CR4_PCE | CR4_OSFXSR |
           CR4_OSXMMEXCPT | CR4_OSXSAVE |
           (features->edx & CPUID_1_EDX_VME ? CR4_VME | CR4_PVI : 0) |
           (features->ecx & CPUID_1_ECX_PCID ? CR4_PCIDE : 0) |
           (structured->ebx & CPUID_7_EBX_FSGSBASE ? CR4_FSGSBASE : 0) |
           (structured->ebx & CPUID_7_EBX_SMEP ? CR4_SMEP : 0) |
           (structured->ebx & CPUID_7_EBX_SMAP ? CR4_SMAP : 0) |
           (structured->ecx & CPUID_7_ECX_UMIP ? CR4_UMIP : 0) |
           (structured->ecx & CPUID_7_ECX_PKU ? CR4_PKE : 0);
}

uint64_t model_efer_bits(const struct cpu_model *model)
{
    bool fast_fxsave = model_extended(model, CPUID_EXTENDED_FEATURES)->edx & CPUID_EXT_EDX_FFXSR;

    return EFER_SCE | EFER_LME | EFER_LMA | EFER_NXE | (fast_fxsave ? EFER_FFXSR : 0);
}

/* SDM 1, 13.3. */
bool model_allows_xcr0(const struct cpu_model *model, uint64_t value)
{
    uint64_t needed = XSTATE_X87;

    if (value & XSTATE_AVX)
        needed |= XSTATE_SSE;
    if (value & XSTATE_AVX512)
        needed |= XSTATE_AVX | XSTATE_AVX512;
    return !(value & ~(uint64_t)model->xsave[0].eax) && (value & needed) == needed;
}

#include "hv/vm/msr.h"

#include "hv/vm/vm.h"

#define MSR_AMD_PERF_CTL0   0xc0010000 /* four, and then their counters */
#define MSR_AMD_SYSCFG      0xc0010010
#define MSR_AMD_HWCR        0xc0010015
#define MSR_AMD_NB_CFG      0xc001001f
#define MSR_AMD_INT_PENDING 0xc0010055

#define HWCR_TSC_AT_P0       BIT(24)
#define MISC_FAST_STRINGS    BIT(0)
#define MISC_NO_BTS_OR_PEBS  BITS(12, 11)
#define DEBUGCTL_LBR_AND_BTF BITS(1, 0)
#define MCG_STATUS_BITS      BITS(2, 0)
#define MTRR_CAP_FIXED       BIT(8)
#define MTRR_CAP_WC          BIT(10)
#define MTRR_TYPE            BITS(7, 0)
#define MTRR_MASK_VALID      BIT(11)

#define MTRR_TYPES                                                                                 \
    (BIT(MEMORY_UC) | BIT(MEMORY_WC) | BIT(MEMORY_WT) | BIT(MEMORY_WP) | BIT(MEMORY_WB))
#define PAT_TYPES (MTRR_TYPES | BIT(MEMORY_UC_MINUS))

static const struct state_field fields[] = {
    STATE_INTEGER(struct msrs, star),           STATE_INTEGER(struct msrs, lstar),
    STATE_INTEGER(struct msrs, cstar),          STATE_INTEGER(struct msrs, sfmask),
    STATE_INTEGER(struct msrs, kernel_gs_base), STATE_INTEGER(struct msrs, sysenter_cs),
    STATE_INTEGER(struct msrs, sysenter_esp),   STATE_INTEGER(struct msrs, sysenter_eip),
    STATE_INTEGER(struct msrs, tsc_aux),        STATE_INTEGER(struct msrs, spec_ctrl),
    STATE_INTEGER(struct msrs, tsc_adjust),     STATE_INTEGER(struct msrs, pat),
    STATE_INTEGER(struct msrs, misc_enable),    STATE_INTEGER(struct msrs, mcg_status),
    STATE_INTEGER(struct msrs, mtrr_default),   STATE_INTEGERS(struct msrs, mtrr_fixed),
    STATE_INTEGERS(struct msrs, mtrr_variable),
};

const struct state_table msrs_state = STATE_TABLE("msrs", fields);

/* As firmware leaves them: write-back, but for the gigabyte where the devices are. */
void msrs_power_on(struct msrs *msrs, const struct cpu_model *model)
{
    uint64_t hole = PLATFORM_HIGH_RAM - PLATFORM_LOW_RAM_LIMIT;

    *msrs = (struct msrs){
        .pat = PAT_INITIAL,
        .misc_enable = MISC_FAST_STRINGS | MISC_NO_BTS_OR_PEBS,
        .mtrr_default = MTRR_DEF_TYPE_ENABLE | MEMORY_WB,
        .mtrr_variable = {PLATFORM_LOW_RAM_LIMIT | MEMORY_UC,
                          (model_page_address_mask(model) & ~(hole - 1)) | MTRR_MASK_VALID},
    };
}

static uint64_t guest_tsc(const struct vcpu *vcpu)
{
    return host_now() + vcpu_tsc_offset(vcpu);
}

static bool read_tsc(struct vcpu *vcpu, uint32_t, uint64_t *value)
{
    *value = guest_tsc(vcpu);
    return true;
}

static bool write_tsc_adjust(struct vcpu *vcpu, uint32_t, uint64_t value)
{
    vcpu->msrs.tsc_adjust = value;
    vcpu_mark_stale(vcpu, STALE_MSRS);
    vcpu_request_self(vcpu, VCPU_TIMER);
    return true;
}

static bool write_tsc(struct vcpu *vcpu, uint32_t index, uint64_t value)
{
    return write_tsc_adjust(vcpu, index, vcpu->msrs.tsc_adjust + value - guest_tsc(vcpu));
}

static bool write_apic_base(struct vcpu *vcpu, uint32_t, uint64_t value)
{
    return lapic_write_base(vcpu, value);
}

static bool read_efer(struct vcpu *vcpu, uint32_t, uint64_t *value)
{
    backend.read_registers(vcpu);
    *value = vcpu->cpu.efer;
    return true;
}

static bool write_efer(struct vcpu *vcpu, uint32_t, uint64_t value)
{
    struct cpu_state *cpu = &vcpu->cpu;

    backend.read_registers(vcpu);
    if ((value & ~model_efer_bits(&vcpu->vm->model)) ||
        ((cpu->cr0 & CR0_PG) && ((value ^ cpu->efer) & EFER_LME)))
        return false;
    cpu->efer = bits_assign(value, EFER_LMA, cpu->efer & EFER_LMA);
    vcpu_mark_stale(vcpu, STALE_MSRS | STALE_TLB);
    return true;
}

static bool is_type(uint8_t type, uint64_t types)
{
    return type <= MEMORY_UC_MINUS && (types & BIT(type));
}

static bool each_byte_is_type(uint64_t value, uint64_t types)
{
    for (unsigned i = 0; i < sizeof(value); i++) {
        if (!is_type(value >> (8 * i), types))
            return false;
    }
    return true;
}

static bool write_pat(struct vcpu *vcpu, uint32_t, uint64_t value)
{
    if (!each_byte_is_type(value, PAT_TYPES))
        return false;
    vcpu->msrs.pat = value;
    vcpu_mark_stale(vcpu, STALE_MSRS | STALE_TLB);
    return true;
}

static bool check_mtrr_fixed(struct vcpu *, uint32_t, uint64_t value)
{
    return each_byte_is_type(value, MTRR_TYPES);
}

static bool check_mtrr_default(struct vcpu *, uint32_t, uint64_t value)
{
    return !(value & ~(MTRR_TYPE | MTRR_DEF_TYPE_FIXED | MTRR_DEF_TYPE_ENABLE)) &&
           is_type(value, MTRR_TYPES);
}

static bool check_mtrr_variable(struct vcpu *vcpu, uint32_t index, uint64_t value)
{
    uint64_t flags = value & ~model_page_address_mask(&vcpu->vm->model);
    bool is_mask = (index - MSR_MTRR_PHYS_BASE0) % 2;

    return is_mask ? !(flags & ~MTRR_MASK_VALID) : flags <= MTRR_TYPE && is_type(flags, MTRR_TYPES);
}

static bool check_mcg_status(struct vcpu *, uint32_t, uint64_t value)
{
    return !(value & ~MCG_STATUS_BITS);
}

static bool write_misc_enable(struct vcpu *vcpu, uint32_t, uint64_t value)
{
    vcpu->msrs.misc_enable = (value & MISC_FAST_STRINGS) | MISC_NO_BTS_OR_PEBS;
    return true;
}

/* Debuggers set these two without asking whether they work. */
static bool check_debugctl(struct vcpu *, uint32_t, uint64_t value)
{
    return !(value & ~DEBUGCTL_LBR_AND_BTF);
}

static bool read_arch_capabilities(struct vcpu *vcpu, uint32_t, uint64_t *value)
{
    *value = vcpu->vm->model.arch_capabilities;
    return vcpu->vm->model.structured[0].edx & CPUID_7_EDX_ARCH_CAPS;
}

static bool has_xss(const struct vcpu *vcpu)
{
    return vcpu->vm->model.xsave[1].eax & CPUID_D_1_EAX_XSAVES;
}

/* The platform has no supervisor state components. */
static bool read_xss(struct vcpu *vcpu, uint32_t, uint64_t *value)
{
    *value = 0;
    return has_xss(vcpu);
}

static bool check_xss(struct vcpu *vcpu, uint32_t, uint64_t value)
{
    return has_xss(vcpu) && value == 0;
}

static bool read_tsc_deadline(struct vcpu *vcpu, uint32_t, uint64_t *value)
{
    lapic_timer_update(vcpu);
    vcpu_request_self(vcpu, VCPU_EVENT);
    *value = vcpu->lapic.tsc_deadline;
    return true;
}

static bool check_zero(struct vcpu *, uint32_t, uint64_t value)
{
    return value == 0;
}

static bool ignore(struct vcpu *, uint32_t, uint64_t)
{
    return true;
}

enum vendor {
    ANY,
    INTEL,
    AMD,
};

/* A read calls `read`, or else gives what is stored, or else `constant`. A write calls `write`, or
 * else stores the value, if there is a place, once `check` has passed it. */
struct msr_rule {
    uint32_t index;
    uint32_t more; /* how many of the following MSRs share the rule */
    enum vendor vendor;
    uint32_t offset; /* in struct vcpu */
    uint64_t constant;
    bool (*read)(struct vcpu *vcpu, uint32_t index, uint64_t *value);
    bool (*write)(struct vcpu *vcpu, uint32_t index, uint64_t value);
    bool (*check)(struct vcpu *vcpu, uint32_t index, uint64_t value);
};

#define STORED(member) .offset = offsetof(struct vcpu, member)

static const struct msr_rule rules[] = {
    {MSR_X2APIC_FIRST, MSR_X2APIC_LAST - MSR_X2APIC_FIRST, .read = lapic_read_msr,
     .write = lapic_write_msr},
    {MSR_TSC_DEADLINE, .read = read_tsc_deadline}, /* msr_write() has the rest */
    {MSR_APIC_BASE, STORED(lapic.base), .write = write_apic_base},
    {MSR_TSC, .read = read_tsc, .write = write_tsc},
    {MSR_TSC_ADJUST, STORED(msrs.tsc_adjust), .write = write_tsc_adjust},
    {MSR_EFER, .read = read_efer, .write = write_efer},
    {MSR_PAT, STORED(msrs.pat), .write = write_pat},
    {MSR_DEBUGCTL, .check = check_debugctl},
    {MSR_XSS, .read = read_xss, .check = check_xss},
    {MSR_ARCH_CAPABILITIES, .read = read_arch_capabilities},
    {MSR_MICROCODE_VERSION, .check = ignore},

    {MSR_MTRR_CAP, .constant = MTRR_VARIABLE_COUNT | MTRR_CAP_FIXED | MTRR_CAP_WC},
    {MSR_MTRR_DEF_TYPE, STORED(msrs.mtrr_default), .check = check_mtrr_default},
    {MSR_MTRR_FIX_64K, STORED(msrs.mtrr_fixed[0]), .check = check_mtrr_fixed},
    {MSR_MTRR_FIX_16K, 1, STORED(msrs.mtrr_fixed[1]), .check = check_mtrr_fixed},
    {MSR_MTRR_FIX_4K, 7, STORED(msrs.mtrr_fixed[3]), .check = check_mtrr_fixed},
    {MSR_MTRR_PHYS_BASE0, 2 * MTRR_VARIABLE_COUNT - 1, STORED(msrs.mtrr_variable),
     .check = check_mtrr_variable},

    {MSR_MCG_CAP, .constant = 0}, /* no banks */
    {MSR_MCG_STATUS, STORED(msrs.mcg_status), .check = check_mcg_status},

    /* Kernels read the rest on any CPU of the vendor, without a CPUID bit to ask. */
    {MSR_MISC_ENABLE, .vendor = INTEL, STORED(msrs.misc_enable), .write = write_misc_enable},
    {MSR_FEATURE_CONTROL, .vendor = INTEL, .constant = FEATURE_CONTROL_LOCKED},
    {MSR_PLATFORM_ID, .vendor = INTEL},
    {MSR_PLATFORM_INFO, .vendor = INTEL},
    {MSR_SMI_COUNT, .vendor = INTEL},
    {MSR_MISC_FEATURES, .vendor = INTEL, .check = check_zero},
    {MSR_AMD_PERF_CTL0, 7, .vendor = AMD, .check = ignore},
    {MSR_AMD_HWCR, .vendor = AMD, .constant = HWCR_TSC_AT_P0, .check = ignore},
    {MSR_AMD_DE_CFG, .vendor = AMD, .constant = DE_CFG_LFENCE_SERIALIZES, .check = ignore},
    {MSR_AMD_NB_CFG, .vendor = AMD, .check = ignore},
    {MSR_AMD_SYSCFG, .vendor = AMD, .check = check_zero},
    {MSR_AMD_INT_PENDING, .vendor = AMD},
};

static const struct msr_rule *find_rule(const struct vcpu *vcpu, uint32_t index)
{
    enum vendor vendor = model_is_intel(&vcpu->vm->model) ? INTEL : AMD;

    for (const struct msr_rule *rule = rules; rule < rules + ARRAY_SIZE(rules); rule++) {
        if (index - rule->index <= rule->more) {
            /* The guest chose `index`, which goes on to select memory. */
            speculation_barrier();
            return rule->vendor == ANY || rule->vendor == vendor ? rule : NULL;
        }
    }
    return NULL;
}

static uint64_t *storage(struct vcpu *vcpu, const struct msr_rule *rule, uint32_t index)
{
    return (uint64_t *)((char *)vcpu + rule->offset) + (index - rule->index);
}

bool msr_read(struct vcpu *vcpu, uint32_t index, uint64_t *value)
{
    const struct msr_rule *rule = find_rule(vcpu, index);

    if (!rule)
        return false;
    if (rule->read)
        return rule->read(vcpu, index, value);
    *value = rule->offset ? *storage(vcpu, rule, index) : rule->constant;
    return true;
}

static NOINLINE bool write_by_rule(struct vcpu *vcpu, uint32_t index, uint64_t value)
{
    const struct msr_rule *rule = find_rule(vcpu, index);

    if (!rule)
        return false;
    if (rule->write)
        return rule->write(vcpu, index, value);
    if (!rule->check || !rule->check(vcpu, index, value))
        return false;
    if (rule->offset)
        *storage(vcpu, rule, index) = value;
    return true;
}

/* A running guest writes these two far more often than all others together. */
bool msr_write(struct vcpu *vcpu, uint32_t index, uint64_t value)
{
    if (index == X2APIC_MSR(APIC_ICR))
        return lapic_write_icr_msr(vcpu, value);
    if (index != MSR_TSC_DEADLINE)
        return write_by_rule(vcpu, index, value);
    lapic_timer_write_deadline(vcpu, value);
    return true;
}

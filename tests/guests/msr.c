/* Model-specific registers keep good values, refuse bad ones, and belong to one CPU each. */
#include "tests/guests/runtime/guest.h"

#define MSR_VMX_BASIC            0x480
#define MSR_KVM_SYSTEM_TIME      0x4b564d01
#define MSR_VM_HSAVE_PA          0xc0010117
#define PAT_RESET                0x0007040600070406
#define MISC_ENABLE_FAST_STRINGS BIT(0)

static const struct {
    uint32_t msr;
    uint64_t value;
} samples[] = {
    {MSR_SYSENTER_CS, 0x1230},
    {MSR_SYSENTER_ESP, 0x23456700},
    {MSR_SYSENTER_EIP, 0x34567800},
    {MSR_STAR, 0x0023001000000000},
    {MSR_LSTAR, 0xffff812345678900},
    {MSR_CSTAR, 0xffff823456789a00},
    {MSR_FMASK, 0x47700},
    {MSR_FS_BASE, 0x00007f1234567800},
    {MSR_GS_BASE, 0xffff834567890a00},
    {MSR_KERNEL_GS_BASE, 0x00007e2345678900},
    {MSR_TSC_AUX, 0x89abcd00},
};

static void check_reset_values(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(samples); i++)
        EXPECT_EQ(rdmsr(samples[i].msr), 0);
    EXPECT_EQ(rdmsr(MSR_PAT), PAT_RESET);
    EXPECT_EQ(rdmsr(MSR_EFER), EFER_LME | EFER_LMA | EFER_NXE);
}

static void msrs_start_with_their_reset_values(void)
{
    smp_call_each(check_reset_values);
}

static void write_samples(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(samples); i++)
        EXPECT_EQ(try_wrmsr(samples[i].msr, samples[i].value + smp_index()), NO_FAULT);
    EXPECT_EQ(try_wrmsr(MSR_PAT, PAT_RESET | (uint64_t)(smp_index() % 2) << 56), NO_FAULT);
}

static void check_samples(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(samples); i++)
        EXPECT_EQ(rdmsr(samples[i].msr), samples[i].value + smp_index());
    EXPECT_EQ(rdmsr(MSR_PAT), PAT_RESET | (uint64_t)(smp_index() % 2) << 56);
}

static void each_cpu_keeps_its_own_values(void)
{
    smp_call_each(write_samples);
    smp_call_each(check_samples);
}

static void expect_refused(uint32_t msr, uint64_t value)
{
    uint64_t before = rdmsr(msr);

    EXPECT_EQ(try_wrmsr(msr, value), VECTOR_GP);
    EXPECT_EQ(rdmsr(msr), before);
}

static void address_msrs_refuse_non_canonical_values(void)
{
    expect_refused(MSR_LSTAR, NON_CANONICAL);
    expect_refused(MSR_FS_BASE, NON_CANONICAL);
    expect_refused(MSR_GS_BASE, NON_CANONICAL);
    expect_refused(MSR_KERNEL_GS_BASE, NON_CANONICAL);
}

static void pat_refuses_reserved_memory_types(void)
{
    expect_refused(MSR_PAT, 2);
    expect_refused(MSR_PAT, 3ULL << 56);
    expect_refused(MSR_PAT, 8ULL << 16);
}

static void efer_refuses_reserved_bits_and_leaving_long_mode(void)
{
    expect_refused(MSR_EFER, rdmsr(MSR_EFER) | BIT(2));
    expect_refused(MSR_EFER, rdmsr(MSR_EFER) | BIT(63));
    expect_refused(MSR_EFER, rdmsr(MSR_EFER) & ~EFER_LME);
}

static void apic_base_refuses_reserved_bits(void)
{
    expect_refused(MSR_APIC_BASE, rdmsr(MSR_APIC_BASE) | BIT(0));
    expect_refused(MSR_APIC_BASE, rdmsr(MSR_APIC_BASE) | BIT(63));
}

static void expect_unknown(uint32_t msr)
{
    uint64_t value;

    EXPECT_EQ(try_rdmsr(msr, &value), VECTOR_GP);
    EXPECT_EQ(try_wrmsr(msr, 0), VECTOR_GP);
}

/* Inside the ranges of the MSR bitmaps, at their edges, and outside. */
static void unknown_msrs_raise_gp(void)
{
    const uint32_t numbers[] = {0x1fff, 0x2000, 0x40000000, 0xc0001fff, 0xc0011fff, UINT32_MAX};

    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        expect_unknown(numbers[i]);
}

static void msrs_of_hidden_features_are_absent(void)
{
    expect_unknown(MSR_VMX_BASIC);
    expect_unknown(MSR_VM_HSAVE_PA);
    expect_unknown(MSR_KVM_SYSTEM_TIME);
    expect_refused(MSR_EFER, rdmsr(MSR_EFER) | EFER_SVME);
}

static void msr_instructions_use_only_the_low_halves(void)
{
    uint64_t low = UINT64_MAX, high = UINT64_MAX, garbage = 0xdeadbeefULL << 32;

    asm volatile("wrmsr" ::"c"(garbage | MSR_EFER), "a"(garbage | rdmsr(MSR_EFER)), "d"(garbage));
    asm volatile("rdmsr" : "+a"(low), "+d"(high) : "c"(garbage | MSR_EFER));
    EXPECT_EQ(low, EFER_LME | EFER_LMA | EFER_NXE);
    EXPECT_EQ(high, 0);
}

static void rdtscp_returns_tsc_aux(void)
{
    uint32_t aux;

    wrmsr(MSR_TSC_AUX, 0x5a5a1234);
    asm volatile("rdtscp" : "=c"(aux)::"rax", "rdx");
    EXPECT_EQ(aux, 0x5a5a1234);
}

static void swapgs_exchanges_the_two_bases(void)
{
    wrmsr(MSR_GS_BASE, 0x1000);
    wrmsr(MSR_KERNEL_GS_BASE, 0x2000);
    asm volatile("swapgs");
    cpuid(0, 0);
    EXPECT_EQ(rdmsr(MSR_GS_BASE), 0x2000);
    EXPECT_EQ(rdmsr(MSR_KERNEL_GS_BASE), 0x1000);
}

/* Goes on behind the SYSCALL, but in ring 0. */
extern const char syscall_entry[];
asm(".pushsection .text\nsyscall_entry: jmp *%rcx\n.popsection");

static void syscall_follows_efer_and_lstar(void)
{
    uint16_t cs;

    wrmsr(MSR_STAR, (uint64_t)SELECTOR_KERNEL_CODE << 32);
    wrmsr(MSR_LSTAR, (uintptr_t)syscall_entry);
    EXPECT_EQ(FAULT_OF("syscall", ).vector, VECTOR_UD);
    wrmsr(MSR_EFER, rdmsr(MSR_EFER) | EFER_SCE);
    trap_enter_user();
    asm volatile("syscall; mov %%cs, %0" : "=r"(cs)::"rcx", "r11", "memory", "cc");
    EXPECT_EQ(cs, SELECTOR_KERNEL_CODE);
}

static void tsc_msr_reads_the_same_clock_as_rdtsc(void)
{
    uint64_t before = rdtsc(), value = rdmsr(MSR_TSC);

    EXPECT(before <= value && value <= rdtsc());
}

static void fast_strings_are_on(void)
{
    EXPECT(rdmsr(MSR_MISC_ENABLE) & MISC_ENABLE_FAST_STRINGS);
}

int guest_main(void)
{
    smp_start_all();
    RUN(msrs_start_with_their_reset_values);
    RUN(each_cpu_keeps_its_own_values);
    RUN(address_msrs_refuse_non_canonical_values);
    RUN(pat_refuses_reserved_memory_types);
    RUN(efer_refuses_reserved_bits_and_leaving_long_mode);
    RUN(apic_base_refuses_reserved_bits);
    RUN(unknown_msrs_raise_gp);
    RUN_IF(cpu_is_transom(), msrs_of_hidden_features_are_absent);
    RUN(msr_instructions_use_only_the_low_halves);
    RUN_IF(cpu_has(FEATURE_RDTSCP), rdtscp_returns_tsc_aux);
    RUN(swapgs_exchanges_the_two_bases);
    RUN(syscall_follows_efer_and_lstar);
    RUN(tsc_msr_reads_the_same_clock_as_rdtsc);
    RUN_IF(cpu_is_intel(), fast_strings_are_on);
    return check_status();
}

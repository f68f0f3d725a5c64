/*
 * The CPU that Transom presents: its own leaves, what the allow-list hides and what it must offer,
 * and the hypercalls. A hidden feature must also be unusable.
 */
#include "tests/guests/runtime/guest.h"
#include "tests/guests/runtime/hypercall.h"

#define CPUID_PERFORMANCE_MONITORING 0xa
#define CPUID_SVM                    0x8000000a
#define TOPOLOGY_LEVEL_CORE          2
#define XCR0_AMX                     (3ULL << 17)
#define XSS_CET                      (3U << 11)
#define INVPCID_EVERYTHING           2
#define KVM_HC_KICK_CPU              5

#define FEATURE_FSGSBASE FEATURE(CPUID_STRUCTURED, EBX, 0)
#define FEATURE_INVPCID  FEATURE(CPUID_STRUCTURED, EBX, 10)
#define FEATURE_RDPID    FEATURE(CPUID_STRUCTURED, ECX, 22)

struct named_feature {
    const char *name;
    struct feature feature;
};

static const struct named_feature hidden[] = {
    {"no DTES64", {CPUID_FEATURES, ECX, 2}},
    {"no MONITOR", {CPUID_FEATURES, ECX, 3}},
    {"no VMX", {CPUID_FEATURES, ECX, 5}},
    {"no SMX", {CPUID_FEATURES, ECX, 6}},
    {"no EIST", {CPUID_FEATURES, ECX, 7}},
    {"no TM2", {CPUID_FEATURES, ECX, 8}},
    {"no DS", {CPUID_FEATURES, EDX, 21}},
    {"no SGX", {CPUID_STRUCTURED, EBX, 2}},
    {"no PT", {CPUID_STRUCTURED, EBX, 25}},
    {"no WAITPKG", {CPUID_STRUCTURED, ECX, 5}},
    {"no CET_SS", {CPUID_STRUCTURED, ECX, 7}},
    {"no LA57", {CPUID_STRUCTURED, ECX, 16}},
    {"no PKS", {CPUID_STRUCTURED, ECX, 31}},
    {"no CET_IBT", {CPUID_STRUCTURED, EDX, 20}},
    {"no AMX_TILE", {CPUID_STRUCTURED, EDX, 24}},
    {"no SVM", {CPUID_EXTENDED_FEATURES, ECX, 2}},
    {"no MONITORX", {CPUID_EXTENDED_FEATURES, ECX, 29}},
};

static const struct named_feature promised[] = {
    {"x2APIC", {CPUID_FEATURES, ECX, 21}},       {"TSC-deadline", {CPUID_FEATURES, ECX, 24}},
    {"XSAVE", {CPUID_FEATURES, ECX, 26}},        {"the hypervisor bit", {CPUID_FEATURES, ECX, 31}},
    {"APIC", {CPUID_FEATURES, EDX, 9}},          {"PAT", {CPUID_FEATURES, EDX, 16}},
    {"NX", {CPUID_EXTENDED_FEATURES, EDX, 20}},  {"long mode", {CPUID_EXTENDED_FEATURES, EDX, 29}},
    {"an invariant TSC", {CPUID_POWER, EDX, 8}},
};

static bool intel;
static ALIGNED(PAGE_SIZE) uint64_t zero_page[PAGE_SIZE / sizeof(uint64_t)];

static bool has_signature(struct cpuid leaf, const char signature[static 12])
{
    return memcmp(&leaf.registers[EBX], signature, 12) == 0;
}

static bool is_empty(struct cpuid leaf)
{
    return !(leaf.eax | leaf.ebx | leaf.ecx | leaf.edx);
}

static void kvms_leaves_offer_no_features(void)
{
    EXPECT(has_signature(cpuid(CPUID_KVM, 0), "KVMKVMKVM\0\0"));
    EXPECT_EQ(cpuid(CPUID_KVM, 0).eax, CPUID_KVM + 1);
    EXPECT(is_empty(cpuid(CPUID_KVM + 1, 0)));
}

static void transoms_leaves_give_its_name_and_version(void)
{
    EXPECT(has_signature(cpuid(TRANSOM_CPUID_SIGNATURE, 0), TRANSOM_SIGNATURE));
    EXPECT(cpuid(TRANSOM_CPUID_SIGNATURE, 0).eax >= TRANSOM_CPUID_CLOCKS);
    EXPECT_EQ(cpuid(TRANSOM_CPUID_VERSION, 0).eax, TRANSOM_ABI_VERSION);
}

static void stated_tsc_rate_agrees_with_the_pm_timer(void)
{
    EXPECT_NEAR(cpuid(TRANSOM_CPUID_CLOCKS, 0).eax, clock_tsc_khz(), clock_tsc_khz() / 100);
}

/* AMD's manual has no such leaf. */
static void intels_tsc_leaf_agrees_with_the_pm_timer(void)
{
    struct cpuid ratio = cpuid(CPUID_TSC, 0);
    uint64_t khz = clock_tsc_khz();

    if (EXPECT(cpuid(0, 0).eax >= CPUID_TSC && ratio.eax != 0))
        EXPECT_NEAR((uint64_t)ratio.ecx * ratio.ebx / ratio.eax / 1000, khz, khz / 100);
}

static void promised_features_are_offered(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(promised); i++)
        check_true(cpu_has(promised[i].feature), promised[i].name, __LINE__);
}

static void features_off_the_allow_list_are_hidden(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(hidden); i++)
        check_true(!cpu_has(hidden[i].feature), hidden[i].name, __LINE__);
    EXPECT(is_empty(cpuid(CPUID_PERFORMANCE_MONITORING, 0)));
    EXPECT(cpuid(CPUID_EXTENDED, 0).eax < CPUID_SVM || is_empty(cpuid(CPUID_SVM, 0)));
    EXPECT_EQ(cpuid(CPUID_XSAVE, 0).eax & XCR0_AMX, 0);
    EXPECT_EQ(cpuid(CPUID_XSAVE, 1).ecx & XSS_CET, 0);
}

static void cr4_refuses_hidden_features(void)
{
    const uint64_t bits[] = {CR4_LA57, CR4_VMXE, CR4_SMXE, CR4_CET, CR4_PKS, BIT(63)};
    uint64_t before = read_cr4();

    for (size_t i = 0; i < ARRAY_SIZE(bits); i++) {
        EXPECT_EQ(FAULT_OF("mov %0, %%cr4", "r"(before | bits[i])).vector, VECTOR_GP);
        EXPECT_EQ(read_cr4(), before);
    }
}

#define VECTOR_OF(instruction) FAULT_OF(instruction, "a"(zero_page), "c"(0), "d"(0)).vector

static void monitor_and_mwait_are_undefined(void)
{
    EXPECT_EQ(VECTOR_OF("monitor"), VECTOR_UD);
    EXPECT_EQ(VECTOR_OF("mwait"), VECTOR_UD);
}

static void vmx_instructions_are_undefined(void)
{
    EXPECT_EQ(VECTOR_OF("vmxon (%%rax)"), VECTOR_UD);
    EXPECT_EQ(VECTOR_OF("vmxoff"), VECTOR_UD);
    EXPECT_EQ(VECTOR_OF("vmclear (%%rax)"), VECTOR_UD);
    EXPECT_EQ(VECTOR_OF("vmptrld (%%rax)"), VECTOR_UD);
    EXPECT_EQ(VECTOR_OF("vmptrst (%%rax)"), VECTOR_UD);
    EXPECT_EQ(VECTOR_OF("vmread %%rcx, (%%rax)"), VECTOR_UD);
    EXPECT_EQ(VECTOR_OF("vmwrite (%%rax), %%rcx"), VECTOR_UD);
    EXPECT_EQ(VECTOR_OF("vmlaunch"), VECTOR_UD);
    EXPECT_EQ(VECTOR_OF("vmresume"), VECTOR_UD);
    EXPECT_EQ(VECTOR_OF("invept (%%rax), %%rcx"), VECTOR_UD);
    EXPECT_EQ(VECTOR_OF("invvpid (%%rax), %%rcx"), VECTOR_UD);
    EXPECT_EQ(VECTOR_OF("vmfunc"), VECTOR_UD);
}

static void svm_instructions_are_undefined(void)
{
    EXPECT_EQ(VECTOR_OF("vmrun"), VECTOR_UD);
    EXPECT_EQ(VECTOR_OF("vmload"), VECTOR_UD);
    EXPECT_EQ(VECTOR_OF("vmsave"), VECTOR_UD);
    EXPECT_EQ(VECTOR_OF("stgi"), VECTOR_UD);
    EXPECT_EQ(VECTOR_OF("clgi"), VECTOR_UD);
    EXPECT_EQ(VECTOR_OF("skinit"), VECTOR_UD);
    EXPECT_EQ(VECTOR_OF("invlpga"), VECTOR_UD);
}

static void rdpmc_has_no_counter_to_read(void)
{
    EXPECT_EQ(VECTOR_OF("rdpmc"), VECTOR_GP);
}

static void cache_flushes_lose_no_data(void)
{
    static volatile unsigned written;

    written = 1;
    EXPECT_EQ(VECTOR_OF("invd"), NO_FAULT);
    EXPECT_EQ(VECTOR_OF("wbinvd"), NO_FAULT);
    EXPECT_EQ(written, 1);
}

/* VMX makes some of these undefined unless a control enables them. */
static void offered_instructions_run(void)
{
    uint64_t value;

    if (cpu_has(FEATURE_INVPCID))
        EXPECT_EQ(
            FAULT_OF("invpcid %0, %1", "m"(zero_page), "r"((uint64_t)INVPCID_EVERYTHING)).vector,
            NO_FAULT);
    if (cpu_has(FEATURE_RDPID)) {
        wrmsr(MSR_TSC_AUX, 7);
        asm volatile("rdpid %0" : "=r"(value));
        EXPECT_EQ(value, 7);
    }
    if (cpu_has(FEATURE_FSGSBASE)) {
        write_cr4(read_cr4() | CR4_FSGSBASE);
        asm volatile("wrfsbase %0" ::"r"(zero_page) : "memory");
        EXPECT_EQ(rdmsr(MSR_FS_BASE), (uintptr_t)zero_page);
        write_cr4(read_cr4() & ~CR4_FSGSBASE);
    }
}

static void check_topology(void)
{
    struct cpuid cores = cpuid(CPUID_TOPOLOGY, 1);

    EXPECT_EQ(cpuid(TRANSOM_CPUID_CLOCKS, 0).ecx, smp_index());
    EXPECT_EQ(cpuid(CPUID_FEATURES, 0).ebx >> APIC_XAPIC_SHIFT, 2 * smp_index());
    EXPECT_EQ(cpuid(CPUID_TOPOLOGY, 0).edx, 2 * smp_index());
    EXPECT_EQ(cores.ecx, TOPOLOGY_LEVEL_CORE << 8 | 1);
    EXPECT_EQ(cores.edx >> cores.eax, 0);
}

static void all_cpus_share_one_package_with_even_ids(void)
{
    smp_call_each(check_topology);
}

static void cpuid_uses_only_the_low_halves(void)
{
    uint64_t a = 0xdeadbeefULL << 32, b = UINT64_MAX, c = UINT64_MAX, d = UINT64_MAX;

    asm volatile("cpuid" : "+a"(a), "+b"(b), "+c"(c), "+d"(d));
    EXPECT_EQ(a, cpuid(0, 0).eax);
    EXPECT_EQ((b | c | d) >> 32, 0);
}

static void version_hypercall_gives_the_version(void)
{
    EXPECT_EQ(hypercall(intel, TRANSOM_CALL_VERSION), TRANSOM_ABI_VERSION);
    EXPECT_EQ(hypercall(intel, BIT(63) | TRANSOM_CALL_VERSION), TRANSOM_ABI_VERSION);
}

static void unknown_hypercalls_return_an_error(void)
{
    const uint32_t numbers[] = {0, KVM_HC_KICK_CPU, TRANSOM_CALL_FIRST - 1,
                                TRANSOM_CALL_EXPERIMENT_FIRST, UINT32_MAX};

    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        EXPECT_EQ(hypercall(intel, numbers[i]), TRANSOM_ERROR_UNKNOWN_CALL);
}

#define KEPT_REGISTERS "rbx, rcx, rdx, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15"

static void hypercall_changes_only_rax(void)
{
    static uint64_t changes;
    uint64_t number = TRANSOM_CALL_VERSION;

    asm volatile(".set value, 0\n"
                 ".irp name, " KEPT_REGISTERS "\n"
                 ".set value, value - 1; mov $value, %%\\name\n"
                 ".endr\n"
                 "cmpb $0, %[intel]; je 1f; vmcall; jmp 2f\n"
                 "1: vmmcall\n"
                 "2: .set value, 0\n"
                 ".irp name, " KEPT_REGISTERS "\n"
                 ".set value, value - 1; xor $value, %%\\name; or %%\\name, %[changes]\n"
                 ".endr"
                 : "+a"(number), [changes] "+m"(changes)
                 : [intel] "m"(intel)
                 : "rbx", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14",
                   "r15", "cc");
    EXPECT_EQ(changes, 0);
}

static void hypercall_is_undefined_in_ring_3(void)
{
    trap_enter_user();
    struct fault vmcall = FAULT_OF("vmcall", "a"(TRANSOM_CALL_VERSION));
    struct fault vmmcall = FAULT_OF("vmmcall", "a"(TRANSOM_CALL_VERSION));
    trap_leave_user();
    EXPECT_EQ(vmcall.vector, VECTOR_UD);
    EXPECT_EQ(vmmcall.vector, VECTOR_UD);
    EXPECT_EQ(vmcall.offset | vmmcall.offset, 0);
}

int guest_main(void)
{
    intel = cpu_is_intel();
    smp_start_all();
    RUN(kvms_leaves_offer_no_features);
    RUN(transoms_leaves_give_its_name_and_version);
    RUN(stated_tsc_rate_agrees_with_the_pm_timer);
    RUN_IF(intel, intels_tsc_leaf_agrees_with_the_pm_timer);
    RUN(promised_features_are_offered);
    RUN(features_off_the_allow_list_are_hidden);
    RUN(cr4_refuses_hidden_features);
    RUN(monitor_and_mwait_are_undefined);
    RUN(vmx_instructions_are_undefined);
    RUN(svm_instructions_are_undefined);
    RUN(rdpmc_has_no_counter_to_read);
    RUN(cache_flushes_lose_no_data);
    RUN(offered_instructions_run);
    RUN(all_cpus_share_one_package_with_even_ids);
    RUN(cpuid_uses_only_the_low_halves);
    RUN(version_hypercall_gives_the_version);
    RUN(unknown_hypercalls_return_an_error);
    RUN(hypercall_changes_only_rax);
    RUN(hypercall_is_undefined_in_ring_3);
    return check_status();
}

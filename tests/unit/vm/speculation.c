/* Each report has the bits that matter here, as that generation gives them with recent microcode.
 * They are written as numbers, so that a wrong name in the headers shows. */
#include "hv/x86/speculation.h"

#include "hv/lib/format.h"
#include "tests/unit/unit.h"

#define RTM 0x800

/* Leaf 7's EDX: MD_CLEAR, IBRS, STIBP, L1D_FLUSH and SSBD; then IA32_ARCH_CAPABILITIES too. */
#define EDX_WITHOUT_CAPS 0x9c000400
#define EDX_WITH_CAPS    0xbc000400

static void expect(struct speculation_report cpu, const char *names, uint32_t spec_ctrl)
{
    struct mitigations result = speculation_choose(&cpu);
    char chars[256];
    struct text text = text_over(chars, sizeof(chars));

    for (uint32_t set = result.chosen; set; set &= set - 1)
        print(&text.sink, "%s%s", text.length ? " " : "", mitigation_names[lowest_bit(set)]);
    assert_string_equal(chars, names);
    assert_int_equal(result.spec_ctrl, spec_ctrl);
}

static struct speculation_report intel(uint32_t ebx, uint32_t edx, uint64_t capabilities)
{
    return (struct speculation_report){.intel = true,
                                       .family = 6,
                                       .structured = {.ebx = ebx, .edx = edx},
                                       .arch_capabilities = capabilities};
}

static struct speculation_report amd(unsigned family, uint32_t sizes_ebx, uint32_t features_eax)
{
    return (struct speculation_report){
        .family = family, .sizes.ebx = sizes_ebx, .amd_features.eax = features_eax};
}

#define ALL_OF_INTELS                                                                              \
    "fill-return-stack clear-buffers host-spec-ctrl ibrs-on-exit ibpb-on-switch flush-l1d "        \
    "retpoline small-code-pages"

static void haswell_gets_everything(void **)
{
    expect(intel(0, EDX_WITHOUT_CAPS, 0), ALL_OF_INTELS, 1);
}

static void old_microcode_is_not_asked_for_what_it_lacks(void **)
{
    expect(intel(0, 0, 0), "fill-return-stack retpoline small-code-pages", 0);
    expect(amd(0x17, 0x7, 0), "fill-return-stack retpoline", 0);
}

static void skylake_gets_ibrs_for_its_returns(void **)
{
    expect(intel(RTM, EDX_WITH_CAPS, 0x2000c04), ALL_OF_INTELS, 1);
}

static void ice_lake_clears_buffers_for_stale_mmio_data_only(void **)
{
    expect(intel(RTM, EDX_WITH_CAPS, 0x2023deb),
           "fill-return-stack clear-buffers host-spec-ctrl ibpb-on-switch retpoline", 1);
    expect(intel(RTM, EDX_WITH_CAPS, 0x2023deb | 0xe000),
           "fill-return-stack host-spec-ctrl ibpb-on-switch retpoline", 1);
}

static void async_abort_counts_only_with_tsx(void **)
{
    expect(intel(RTM, EDX_WITH_CAPS, 0xeb),
           "fill-return-stack clear-buffers host-spec-ctrl ibpb-on-switch retpoline", 1);
    expect(intel(0, EDX_WITH_CAPS, 0xeb),
           "fill-return-stack host-spec-ctrl ibpb-on-switch retpoline", 1);
}

static void sapphire_rapids_turns_off_history_and_alternate_predictors(void **)
{
    struct speculation_report cpu = intel(RTM, EDX_WITH_CAPS, 0xc28fdeb);

    cpu.structured_2.edx = 0x17;
    expect(cpu, "fill-return-stack host-spec-ctrl ibpb-on-switch retpoline", 0x441);
}

static void return_stack_is_left_alone_only_under_enhanced_ibrs(void **)
{
    const uint64_t immune = 0xd10e16b;

    expect(intel(0, EDX_WITH_CAPS, immune), "host-spec-ctrl ibpb-on-switch retpoline", 1);
    /* Under another hypervisor, which passes the capabilities on and hides IA32_SPEC_CTRL. */
    expect(intel(0, 0x20000000, immune), "fill-return-stack retpoline", 0);
}

static void zen_2_gets_a_barrier_after_each_exit(void **)
{
    struct speculation_report cpu = amd(0x17, 0x018cb757, 0);

    cpu.model = 0x31;
    expect(cpu, "fill-return-stack ibpb-on-exit ibpb-on-switch retpoline fp-backup-fix", 0);
    assert_int_equal(speculation_de_cfg(&cpu, speculation_choose(&cpu)), 0x202);
    assert_int_equal(speculation_de_cfg(&cpu, (struct mitigations){0}), 0x2);
}

static void zen_4_clears_buffers_though_cpuid_does_not_say_so(void **)
{
    struct speculation_report cpu = amd(0x19, 0x79bef25f, 0x00062fcf);

    expect(cpu, "fill-return-stack clear-buffers ibpb-on-exit ibpb-on-switch retpoline", 0);
    cpu.amd_features.ecx = 0x6;
    expect(cpu, "fill-return-stack ibpb-on-exit ibpb-on-switch retpoline", 0);
}

static void amd_cpu_that_reports_no_return_overflow_needs_no_barrier_on_exit(void **)
{
    expect(amd(0x1a, 0x79bef25f, 0x20000000), "fill-return-stack ibpb-on-switch retpoline", 0);
}

static void index_is_kept_in_range_or_zeroed(void **)
{
    assert_int_equal(index_no_speculation(9, 10), 9);
    assert_int_equal(index_no_speculation(10, 10), 0);
    assert_int_equal(index_no_speculation(UINT64_MAX, 10), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(haswell_gets_everything),
        cmocka_unit_test(old_microcode_is_not_asked_for_what_it_lacks),
        cmocka_unit_test(skylake_gets_ibrs_for_its_returns),
        cmocka_unit_test(ice_lake_clears_buffers_for_stale_mmio_data_only),
        cmocka_unit_test(async_abort_counts_only_with_tsx),
        cmocka_unit_test(sapphire_rapids_turns_off_history_and_alternate_predictors),
        cmocka_unit_test(return_stack_is_left_alone_only_under_enhanced_ibrs),
        cmocka_unit_test(zen_2_gets_a_barrier_after_each_exit),
        cmocka_unit_test(zen_4_clears_buffers_though_cpuid_does_not_say_so),
        cmocka_unit_test(amd_cpu_that_reports_no_return_overflow_needs_no_barrier_on_exit),
        cmocka_unit_test(index_is_kept_in_range_or_zeroed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

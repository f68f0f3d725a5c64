/* CPUID and XCR0, on a host that has every bit. */
#include "guest-abi/transom/abi.h"
#include "tests/unit/vm/rig.h"

#define assert_leaf(result, a, b, c, d)                                                            \
    do {                                                                                           \
        struct cpuid_result leaf_ = (result);                                                      \
                                                                                                   \
        assert_int_equal(leaf_.eax, a);                                                            \
        assert_int_equal(leaf_.ebx, b);                                                            \
        assert_int_equal(leaf_.ecx, c);                                                            \
        assert_int_equal(leaf_.edx, d);                                                            \
    } while (0)

/* A change here is a change to what guests may rely on after a move to KVM or Xen. */
static void only_the_allow_list_gets_through(void **)
{
    struct vcpu *vcpu = rig_boot_vm(1)->vcpus[0];

    assert_leaf(guest_cpuid(vcpu, 1, 0), UINT32_MAX, 0x0080ff00, 0xf7fa3203, 0x1f8bfbff);
    assert_leaf(guest_cpuid(vcpu, 6, 0), 4, 0, 0, 0);
    assert_leaf(guest_cpuid(vcpu, 7, 0), 1, 0xf1bf27eb, 0x1a405f4e, 0xac004410);
    assert_leaf(guest_cpuid(vcpu, 7, 1), 0x30, 0, 0, 0);
    assert_leaf(guest_cpuid(vcpu, 7, 2), 0, 0, 0, 0);
    assert_leaf(guest_cpuid(vcpu, 0x80000001, 0), UINT32_MAX, UINT32_MAX, 0x002109e1, 0x2fd3fbff);
    assert_leaf(guest_cpuid(vcpu, 0x80000007, 0), 0, 0, 0, 0x100);
    assert_leaf(guest_cpuid(vcpu, 0x80000008, 0), 48 << 8 | RIG_ADDRESS_BITS, 0x2500d005, 0, 0);
    assert_int_equal(guest_rdmsr(vcpu, MSR_ARCH_CAPABILITIES), 0x400000001d1ae17f);
    assert_int_equal(model_cr4_bits(&vcpu->vm->model), 0x770fff);
}

static void leaves_of_hidden_features_are_empty(void **)
{
    /* MONITOR, DCA, counters, RDT, SGX and tracing. */
    static const uint32_t leaves[] = {3, 5, 9, 0xa, 0xf, 0x10, 0x12, 0x14};
    struct vcpu *vcpu = rig_boot_vm(1)->vcpus[0];

    for (size_t i = 0; i < ARRAY_SIZE(leaves); i++)
        assert_leaf(guest_cpuid(vcpu, leaves[i], 0), 0, 0, 0, 0);
}

static void features_that_the_back_end_cannot_enable_are_hidden(void **)
{
    backend.rdtscp = backend.invpcid = backend.xsaves = false;
    backend.xcr0 &= ~XSTATE_PKRU;

    struct vcpu *vcpu = rig_boot_vm(1)->vcpus[0];

    assert_false(guest_cpuid(vcpu, 7, 0).ebx & CPUID_7_EBX_INVPCID);
    assert_false(guest_cpuid(vcpu, 7, 0).ecx & (CPUID_7_ECX_RDPID | CPUID_7_ECX_PKU));
    assert_false(guest_cpuid(vcpu, 0xd, 1).eax & CPUID_D_1_EAX_XSAVES);
    assert_false(guest_cpuid(vcpu, 0x80000001, 0).edx & CPUID_EXT_EDX_RDTSCP);
    assert_false(model_cr4_bits(&vcpu->vm->model) & CR4_PKE);
    assert_false(guest_try_wrmsr(vcpu, MSR_XSS, 0));
}

static void physical_addresses_fit_four_levels(void **)
{
    fake_host_set_cpuid(CPUID_SIZES, 0, (struct cpuid_result){.eax = 57 << 8 | 52});
    assert_int_equal(guest_cpuid(rig_boot_vm(1)->vcpus[0], CPUID_SIZES, 0).eax, 48 << 8 | 48);
}

static void intel_repeats_its_last_leaf_beyond_the_end(void **)
{
    struct vcpu *vcpu = rig_boot_vm(1)->vcpus[0];

    assert_int_equal(guest_cpuid(vcpu, 0, 0).eax, 0x16);
    assert_leaf(guest_cpuid(vcpu, 0x1f, 0), 1000, 1000, 100, 0);
    assert_leaf(guest_cpuid(vcpu, 0x80000009, 0), 1000, 1000, 100, 0);
}

static void amd_gives_zeroes_beyond_the_end(void **)
{
    rig_make_amd();

    struct vcpu *vcpu = rig_boot_vm(3)->vcpus[0];

    assert_int_equal(guest_cpuid(vcpu, 0, 0).eax, 0xd);
    assert_leaf(guest_cpuid(vcpu, 4, 0), 0, 0, 0, 0);
    assert_leaf(guest_cpuid(vcpu, 0x15, 0), 0, 0, 0, 0);
    assert_leaf(guest_cpuid(vcpu, CPUID_SVM, 0), 0, 0, 0, 0);
    assert_int_equal(guest_cpuid(vcpu, CPUID_SIZES, 0).ecx, 0x7002);
}

static void each_vcpu_is_a_core_of_one_package(void **)
{
    fake_host_set_cpuid(4, 0, (struct cpuid_result){0x7c004121, 1, 2, 3});
    fake_host_set_cpuid(4, 1, (struct cpuid_result){0x7c0fc163, 4, 5, 6});
    fake_host_set_cpuid(4, 2, (struct cpuid_result){0});

    struct vcpu *vcpu = rig_boot_smp(3)->vcpus[2];

    assert_int_equal(guest_cpuid(vcpu, 1, 0).ebx >> 24, 4);
    assert_leaf(guest_cpuid(vcpu, 0xb, 0), 1, 1, 0x100, 4);
    assert_leaf(guest_cpuid(vcpu, 0xb, 1), 7, 3, 0x201, 4);
    assert_leaf(guest_cpuid(vcpu, 0xb, 2), 0, 0, 2, 4);
    assert_leaf(guest_cpuid(vcpu, 4, 0), 0xfc004121, 1, 2, 3);
    assert_leaf(guest_cpuid(vcpu, 4, 1), 0xfc1fc163, 4, 5, 6);
    assert_leaf(guest_cpuid(vcpu, 4, 2), 0, 0, 0, 0);
}

static void hypervisor_leaves_name_kvm_without_features_and_transom(void **)
{
    struct vcpu *vcpu = rig_boot_smp(2)->vcpus[1];
    struct cpuid_result own = guest_cpuid(vcpu, TRANSOM_CPUID_SIGNATURE, 0);

    assert_leaf(guest_cpuid(vcpu, 0x40000000, 0), 0x40000001, 0x4b4d564b, 0x564b4d56, 0x4d);
    assert_leaf(guest_cpuid(vcpu, 0x40000001, 0), 0, 0, 0, 0);
    assert_int_equal(own.eax, TRANSOM_CPUID_CLOCKS);
    assert_memory_equal((char *)&own + sizeof(own.eax), "TransomHyper", 12);
    assert_leaf(guest_cpuid(vcpu, TRANSOM_CPUID_CLOCKS, 0), 1000000, 100000, 1, 0);
}

static void enable_xsave_and_keys(struct fake_vcpu *fake)
{
    fake->registers.cr4 |= CR4_OSXSAVE | CR4_PKE;
}

static void some_bits_follow_the_vcpus_state(void **)
{
    struct vcpu *vcpu = rig_boot_vm(1)->vcpus[0];

    rig_step((struct fake_step){.vcpu = vcpu, .in_guest = enable_xsave_and_keys});
    guest_wrmsr(vcpu, MSR_APIC_BASE, 0);
    assert_true(guest_cpuid(vcpu, 1, 0).ecx & CPUID_1_ECX_OSXSAVE);
    assert_true(guest_cpuid(vcpu, 7, 0).ecx & CPUID_7_ECX_OSPKE);
    assert_false(guest_cpuid(vcpu, 1, 0).edx & BIT(9));
}

static void xsave_leaf_describes_only_what_a_vcpu_has_room_for(void **)
{
    struct vcpu *vcpu = rig_boot_vm(1)->vcpus[0];
    struct cpuid_result all = guest_cpuid(vcpu, 0xd, 0), forms = guest_cpuid(vcpu, 0xd, 1);

    assert_int_equal((uint64_t)all.edx << 32 | all.eax, 0x2e7);
    assert_int_equal(all.ecx, 2696);
    assert_true(all.ecx <= VCPU_XSAVE_SIZE);
    assert_int_equal(forms.eax, 0xf);
    assert_int_equal(forms.ecx | forms.edx, 0);
    assert_leaf(guest_cpuid(vcpu, 0xd, 2), 256, 576, 0, 0);
    assert_leaf(guest_cpuid(vcpu, 0xd, 3), 0, 0, 0, 0);
    assert_leaf(guest_cpuid(vcpu, 0xd, 18), 0, 0, 0, 0);
}

static void tsc_leaf_is_within_24_ppm_as_linux_computes_it(void **)
{
    struct cpu_model model;
    uint64_t seed = 1;

    for (unsigned i = 0; i < 2000; i++) {
        uint64_t hz = 100 * 1000000ULL + random_below(&seed, 6 * NS_PER_SECOND);

        /* The worst are those just off a simple ratio, as most measured rates are. */
        if (i % 2)
            hz = hz / PLATFORM_APIC_BUS_HZ * PLATFORM_APIC_BUS_HZ + random_below(&seed, 200000);
        model_build(&model, 1, hz);

        struct cpuid_result leaf = model.basic[CPUID_TSC];
        uint64_t khz = (uint32_t)(leaf.ecx / 1000 * leaf.ebx) / leaf.eax;
        uint64_t tolerance = 1 + hz / 1000 * 24 / 1000000;

        assert_int_equal(leaf.ecx, PLATFORM_APIC_BUS_HZ);
        assert_in_range(khz, hz / 1000 - tolerance, hz / 1000 + tolerance);
    }
    model_build(&model, 1, 2100000000);
    assert_leaf(model.basic[CPUID_TSC], 1, 21, PLATFORM_APIC_BUS_HZ, 0);
}

static void xcr0_takes_only_the_combinations_of_the_manual(void **)
{
    struct cpu_model model;

    model_build(&model, 1, NS_PER_SECOND);
    for (uint64_t value = 0; value < BIT(12); value++) {
        uint64_t rest = value & ~XSTATE_PKRU;

        assert_int_equal(model_allows_xcr0(&model, value),
                         rest == 1 || rest == 3 || rest == 7 || rest == 0xe7);
    }
    for (unsigned bit = 12; bit < 64; bit++)
        assert_false(model_allows_xcr0(&model, 7 | BIT(bit)));
}

static void enter_ring_3(struct fake_vcpu *fake)
{
    fake->registers.segment[SEG_SS].attributes |= SEGMENT_DPL;
}

static void xsetbv_faults_before_a_bad_value_reaches_the_cpu(void **)
{
    struct vcpu *vcpu = rig_boot_vm(1)->vcpus[0];

    assert_false(guest_xsetbv(vcpu, 0, 3));
    assert_events("0:6");
    rig_step((struct fake_step){.vcpu = vcpu, .in_guest = enable_xsave_and_keys});
    assert_true(guest_xsetbv(vcpu, 0, 7));
    assert_false(guest_xsetbv(vcpu, 1, 3));
    assert_false(guest_xsetbv(vcpu, 0, BIT(32) | 3));
    rig_step((struct fake_step){.vcpu = vcpu, .in_guest = enter_ring_3});
    assert_false(guest_xsetbv(vcpu, 0, 3));
    assert_events("0:d 0:d 0:d");
    assert_int_equal(fake_of(vcpu)->xcr0, 7);
}

static void any_leaf_and_subleaf_is_answered_the_same_twice(void **)
{
    static const uint32_t ranges[] = {0, 0x40000000, 0x40000100, 0x80000000, 0xffffffe0};
    struct vcpu *vcpu = rig_boot_vm(1)->vcpus[0];
    uint64_t seed = 1;

    for (unsigned i = 0; i < 3000; i++) {
        uint32_t leaf = ranges[i % ARRAY_SIZE(ranges)] + random_below(&seed, 32);
        uint32_t subleaf = random_next(&seed) >> random_below(&seed, 64);
        struct cpuid_result first = guest_cpuid(vcpu, leaf, subleaf);

        assert_leaf(guest_cpuid(vcpu, leaf, subleaf), first.eax, first.ebx, first.ecx, first.edx);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(only_the_allow_list_gets_through),
        RIG_TEST(leaves_of_hidden_features_are_empty),
        RIG_TEST(features_that_the_back_end_cannot_enable_are_hidden),
        RIG_TEST(physical_addresses_fit_four_levels),
        RIG_TEST(intel_repeats_its_last_leaf_beyond_the_end),
        RIG_TEST(amd_gives_zeroes_beyond_the_end),
        RIG_TEST(each_vcpu_is_a_core_of_one_package),
        RIG_TEST(hypervisor_leaves_name_kvm_without_features_and_transom),
        RIG_TEST(some_bits_follow_the_vcpus_state),
        RIG_TEST(xsave_leaf_describes_only_what_a_vcpu_has_room_for),
        RIG_TEST(tsc_leaf_is_within_24_ppm_as_linux_computes_it),
        RIG_TEST(xcr0_takes_only_the_combinations_of_the_manual),
        RIG_TEST(xsetbv_faults_before_a_bad_value_reaches_the_cpu),
        RIG_TEST(any_leaf_and_subleaf_is_answered_the_same_twice),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

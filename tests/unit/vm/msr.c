#include "tests/unit/vm/rig.h"

#define MSR_AMD_HWCR 0xc0010015

static struct vcpu *boot(void)
{
    return rig_boot_vm(1)->vcpus[0];
}

static bool exists(struct vcpu *vcpu, uint32_t index)
{
    uint64_t value;

    return guest_try_rdmsr(vcpu, index, &value);
}

static void msrs_of_hidden_features_raise_gp(void **)
{
    /* Counters, TSX, microcode loading, a bank, VMX, CET, x2APIC in xAPIC mode, kvmclock, SVM. */
    static const uint32_t absent[] = {0xc1,  0x122, 0x79,       0x400,     0x480,
                                      0x6a2, 0x808, 0x4b564d01, 0xc0010117};
    struct vcpu *vcpu = boot();

    for (size_t i = 0; i < ARRAY_SIZE(absent); i++) {
        assert_false(exists(vcpu, absent[i]));
        assert_false(guest_try_wrmsr(vcpu, absent[i], 0));
    }
}

static void intel_guest_has_only_intels_msrs(void **)
{
    struct vcpu *vcpu = boot();

    assert_false(exists(vcpu, MSR_AMD_HWCR));
    assert_int_equal(guest_rdmsr(vcpu, MSR_FEATURE_CONTROL), FEATURE_CONTROL_LOCKED);
    assert_false(guest_try_wrmsr(vcpu, MSR_FEATURE_CONTROL, FEATURE_CONTROL_VMX));
    guest_wrmsr(vcpu, MSR_MISC_ENABLE, ~BIT(0));
    assert_int_equal(guest_rdmsr(vcpu, MSR_MISC_ENABLE), 0x1800);
}

static void amd_guest_has_only_amds_msrs(void **)
{
    rig_make_amd();

    struct vcpu *vcpu = boot();

    assert_true(exists(vcpu, MSR_AMD_HWCR));
    assert_false(exists(vcpu, MSR_MISC_ENABLE));
}

static void enter_long_mode(struct fake_vcpu *fake)
{
    fake->registers.cr0 |= CR0_PG;
    fake->registers.efer |= EFER_LMA;
}

static void efer_refuses_svm_and_a_change_of_mode_under_paging(void **)
{
    struct vcpu *vcpu = boot();

    assert_false(guest_try_wrmsr(vcpu, MSR_EFER, EFER_SVME));
    guest_wrmsr(vcpu, MSR_EFER, EFER_LME | EFER_LMA);
    assert_int_equal(guest_rdmsr(vcpu, MSR_EFER), EFER_LME);
    rig_step((struct fake_step){.vcpu = vcpu, .in_guest = enter_long_mode});
    assert_false(guest_try_wrmsr(vcpu, MSR_EFER, EFER_LMA));

    unsigned flushes = fake_of(vcpu)->mmu->flushes;

    guest_wrmsr(vcpu, MSR_EFER, EFER_LME | EFER_NXE);
    assert_int_equal(guest_rdmsr(vcpu, MSR_EFER), EFER_LME | EFER_LMA | EFER_NXE);
    assert_int_equal(fake_of(vcpu)->mmu->flushes, flushes + 1);
}

/* A bad PAT would make the next entry fail. */
static void pat_and_mtrrs_take_only_defined_types(void **)
{
    struct vcpu *vcpu = boot();

    assert_int_equal(guest_rdmsr(vcpu, MSR_PAT), 0x0007040600070406);
    for (uint64_t type = 0; type < 256; type++) {
        bool valid = type == 0 || type == 1 || type == 4 || type == 5 || type == 6;

        for (unsigned shift = 0; shift < 64; shift += 56) {
            assert_int_equal(guest_try_wrmsr(vcpu, MSR_PAT, type << shift), valid || type == 7);
            assert_int_equal(guest_try_wrmsr(vcpu, MSR_MTRR_FIX_4K + 7, type << shift), valid);
        }
        assert_int_equal(guest_try_wrmsr(vcpu, MSR_MTRR_DEF_TYPE, 0xc00 | type), valid);
        assert_int_equal(guest_try_wrmsr(vcpu, MSR_MTRR_PHYS_BASE0, GIB | type), valid);
    }
}

static void variable_mtrrs_refuse_reserved_bits(void **)
{
    struct vcpu *vcpu = boot();

    for (unsigned bit = 8; bit < 64; bit++) {
        bool address = bit >= 12 && bit < RIG_ADDRESS_BITS;

        assert_int_equal(guest_try_wrmsr(vcpu, 0x20e, BIT(bit)), address);
        assert_int_equal(guest_try_wrmsr(vcpu, 0x20f, BIT(bit)), address || bit == 11);
    }
    assert_false(exists(vcpu, 0x210));
}

static void mtrrs_start_with_the_device_window_uncached(void **)
{
    struct vcpu *vcpu = boot();

    assert_int_equal(guest_rdmsr(vcpu, MSR_MTRR_DEF_TYPE), 0x806);
    assert_int_equal(guest_rdmsr(vcpu, 0x200), 0xc0000000);
    assert_int_equal(guest_rdmsr(vcpu, 0x201), 0x3fffc0000800);
}

static void each_fixed_mtrr_has_its_own_storage(void **)
{
    static const uint32_t fixed[] = {0x250, 0x258, 0x259, 0x268, 0x269, 0x26a,
                                     0x26b, 0x26c, 0x26d, 0x26e, 0x26f};
    struct vcpu *vcpu = boot();

    for (unsigned i = 0; i < ARRAY_SIZE(fixed); i++)
        guest_wrmsr(vcpu, fixed[i], (4ULL + i / 8) << i % 8 * 8);
    for (unsigned i = 0; i < ARRAY_SIZE(fixed); i++)
        assert_int_equal(guest_rdmsr(vcpu, fixed[i]), (4ULL + i / 8) << i % 8 * 8);
    assert_int_equal(guest_rdmsr(vcpu, 0x200), 0xc0000000);
}

static void tsc_and_its_adjustment_move_together_on_one_vcpu(void **)
{
    struct vm *vm = rig_boot_smp(2);
    struct vcpu *vcpu = vm->vcpus[1];

    rig_advance(1000);
    guest_wrmsr(vcpu, MSR_TSC, 300);
    assert_int_equal(guest_rdmsr(vcpu, MSR_TSC_ADJUST), -700);
    assert_int_equal(guest_tsc(vcpu), 300);
    guest_wrmsr(vcpu, MSR_TSC_ADJUST, 50);
    assert_int_equal(guest_rdmsr(vcpu, MSR_TSC), 1050);
    assert_int_equal(guest_tsc(vm->vcpus[0]), 1000);
}

static uint32_t random_index(uint64_t *seed)
{
    static const uint32_t near[] = {0x10,  0x1b,  0x3a,  0x10a, 0x179,      0x1a0,     0x1d9,
                                    0x200, 0x210, 0x250, 0x259, 0x26f,      0x277,     0x2ff,
                                    0x6e0, 0x8ff, 0xda0, 0,     0xc0000080, 0xc0010015};

    switch (random_below(seed, 8)) {
    case 0:
        return random_next(seed);
    case 1 ... 3:
        return MSR_X2APIC_FIRST + random_below(seed, 0x44);
    default:
        return near[random_below(seed, ARRAY_SIZE(near))] + random_below(seed, 3) - 1;
    }
}

static uint64_t random_value(uint64_t *seed, uint64_t old)
{
    unsigned bit = random_below(seed, 64);

    switch (random_below(seed, 4)) {
    case 0:
        return random_next(seed) >> bit;
    case 1:
        return UINT64_MAX - bit;
    default:
        return old ^ BIT(bit % 20);
    }
}

/* Restarts whatever the last write has stopped. */
static struct vcpu *random_vcpu(struct vm *vm, uint64_t *seed)
{
    struct vcpu *vcpu = vm->vcpus[random_below(seed, vm->vcpu_count)];

    if (vcpu->events.activity != ACTIVITY_RUNNING)
        vcpu = vm->vcpus[0];
    if (random_below(seed, 50) == 0) {
        guest_wrmsr(vcpu, MSR_APIC_BASE, vcpu->lapic.base | APIC_BASE_ENABLE);
        apic_enter_x2apic(vcpu);
        apic_write(vcpu, APIC_SVR, APIC_SVR_ENABLE);
        apic_send(vcpu, 0, ICR_MODE(APIC_STARTUP) | ICR_SHORTHAND(APIC_TO_OTHERS));
        guest_set_if(vcpu, true);
    }
    return vcpu;
}

/* The sanitizers and the back end's checks do most of the judging. */
static void random_writes_harm_nothing_and_refused_ones_change_nothing(void **)
{
    struct vm *vm = rig_boot_smp(3);
    uint64_t seed = 1;
    unsigned accepted = 0;

    for (unsigned i = 0; i < 15000; i++) {
        struct vcpu *vcpu = random_vcpu(vm, &seed);
        uint32_t index = random_index(&seed);
        uint64_t old = 0;
        bool readable = guest_try_rdmsr(vcpu, index, &old);

        if (guest_try_wrmsr(vcpu, index, random_value(&seed, old)))
            accepted++;
        else if (readable)
            assert_int_equal(guest_rdmsr(vcpu, index), old);
        rig_advance(random_below(&seed, 20 * NS_PER_US));
        fake_backend.taken_count = 0;
    }
    assert_int_equal(vm->state, VM_RUNNING);
    assert_true(accepted > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(msrs_of_hidden_features_raise_gp),
        RIG_TEST(intel_guest_has_only_intels_msrs),
        RIG_TEST(amd_guest_has_only_amds_msrs),
        RIG_TEST(efer_refuses_svm_and_a_change_of_mode_under_paging),
        RIG_TEST(pat_and_mtrrs_take_only_defined_types),
        RIG_TEST(variable_mtrrs_refuse_reserved_bits),
        RIG_TEST(mtrrs_start_with_the_device_window_uncached),
        RIG_TEST(each_fixed_mtrr_has_its_own_storage),
        RIG_TEST(tsc_and_its_adjustment_move_together_on_one_vcpu),
        RIG_TEST_BOTH(random_writes_harm_nothing_and_refused_ones_change_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* One local APIC: its registers, priorities, errors and modes. */
#include "tests/unit/vm/rig.h"

#define XAPIC_MODE  (PLATFORM_LAPIC | APIC_BASE_ENABLE)
#define X2APIC_MODE (XAPIC_MODE | APIC_BASE_X2APIC)

static struct vcpu *boot(void)
{
    return rig_boot_smp(1)->vcpus[0];
}

static void send_to_self(struct vcpu *vcpu, uint8_t vector)
{
    apic_send(vcpu, 0, ICR_SHORTHAND(APIC_TO_SELF) | vector);
}

static void highest_vector_goes_first_and_holds_back_its_class(void **)
{
    struct vcpu *vcpu = boot();

    guest_set_if(vcpu, false);
    send_to_self(vcpu, 0x31);
    send_to_self(vcpu, 0x52);
    send_to_self(vcpu, 0x51);
    assert_int_equal(apic_read(vcpu, APIC_IRR + 0x20), 0x60000);
    assert_events("");
    guest_set_if(vcpu, true);
    assert_events("0:52");
    assert_int_equal(apic_read(vcpu, APIC_ISR + 0x20), 0x40000);
    send_to_self(vcpu, 0x5f);
    assert_events("");
    for (unsigned i = 0; i < 3; i++)
        apic_write(vcpu, APIC_EOI, 0);
    assert_events("0:5f 0:51 0:31");
}

static void higher_class_nests_and_ends_first(void **)
{
    struct vcpu *vcpu = boot();

    send_to_self(vcpu, 0x41);
    send_to_self(vcpu, 0xff);
    assert_events("0:41 0:ff");
    assert_int_equal(apic_read(vcpu, APIC_PPR), 0xf0);
    apic_write(vcpu, APIC_EOI, 0);
    assert_int_equal(apic_read(vcpu, APIC_PPR), 0x40);
    apic_write(vcpu, APIC_TPR, 0x45);
    assert_int_equal(apic_read(vcpu, APIC_PPR), 0x45);
}

static enum exit_action move_to_cr8(struct vcpu *vcpu)
{
    return lapic_write_cr8(vcpu, vcpu->cpu.gpr[RAX]) ? EXIT_SKIP_INSTRUCTION : EXIT_RESUME;
}

static void task_priority_holds_back_its_class_until_cr8_lowers_it(void **)
{
    struct vcpu *vcpu = boot();

    apic_write(vcpu, APIC_TPR, 0x50);
    send_to_self(vcpu, 0x5f);
    assert_events("");
    assert_int_equal(lapic_read_cr8(&vcpu->lapic), 5);
    vcpu->cpu.gpr[RAX] = 16;
    assert_false(guest_exit(vcpu, EXIT_CONTROL_REGISTER, move_to_cr8));
    vcpu->cpu.gpr[RAX] = 4;
    assert_true(guest_exit(vcpu, EXIT_CONTROL_REGISTER, move_to_cr8));
    assert_events("0:5f");
}

static void level_interrupt_comes_again_after_eoi_while_its_line_is_up(void **)
{
    struct vcpu *vcpu = boot();

    guest_out(vcpu, 0x21, 1, 0xff);
    ioapic_route(vcpu, PLATFORM_COM1_IRQ, APIC_LEVEL | 0x61);
    guest_out(vcpu, PLATFORM_COM1 + 4, 1, 8); /* OUT2 */
    guest_out(vcpu, PLATFORM_COM1 + 1, 1, 2); /* the transmitter is empty */
    assert_events("0:61");
    assert_int_equal(apic_read(vcpu, APIC_TMR + 0x30), 2);
    apic_write(vcpu, APIC_EOI, 0);
    assert_events("0:61");
    guest_out(vcpu, PLATFORM_COM1 + 1, 1, 0);
    apic_write(vcpu, APIC_EOI, 0);
    assert_events("");

    send_to_self(vcpu, 0x61);
    assert_events("0:61");
    assert_int_equal(apic_read(vcpu, APIC_TMR + 0x30), 0);
}

static void illegal_vector_is_an_error_that_a_write_to_the_esr_shows(void **)
{
    struct vcpu *vcpu = boot();

    apic_write(vcpu, APIC_LVT_ERROR, 0xe0);
    guest_set_if(vcpu, false);
    send_to_self(vcpu, 15);
    guest_set_if(vcpu, true);
    assert_events("0:e0");
    assert_int_equal(apic_read(vcpu, APIC_IRR), 0);
    assert_int_equal(apic_read(vcpu, APIC_ESR), 0);
    apic_write(vcpu, APIC_ESR, 0);
    assert_int_equal(apic_read(vcpu, APIC_ESR), 0x60);
    apic_write(vcpu, APIC_ESR, 0);
    assert_int_equal(apic_read(vcpu, APIC_ESR), 0);
}

static void illegal_error_vector_does_not_recurse(void **)
{
    struct vcpu *vcpu = boot();

    apic_write(vcpu, APIC_LVT_ERROR, 3);
    apic_send(vcpu, 40, 0);
    apic_write(vcpu, APIC_ESR, 0);
    assert_int_equal(apic_read(vcpu, APIC_ESR), 0x60);
    assert_events("");
}

static void software_disabled_apic_masks_its_lvt_and_takes_only_nmis(void **)
{
    struct vcpu *vcpu = boot();

    apic_write(vcpu, APIC_LVT_ERROR, 0xe0);
    apic_write(vcpu, APIC_SVR, 0xff);
    apic_write(vcpu, APIC_LVT_TIMER, 0xe1);
    apic_send(vcpu, 0, 0x40);
    apic_send(vcpu, 0, ICR_MODE(APIC_NMI));
    apic_write(vcpu, APIC_SVR, 0x1ff);
    assert_events("0:2");
    assert_int_equal(apic_read(vcpu, APIC_LVT_ERROR), APIC_MASKED | 0xe0);
    assert_int_equal(apic_read(vcpu, APIC_LVT_TIMER), APIC_MASKED | 0xe1);
}

static void xapic_writes_change_only_writable_bits(void **)
{
    static const uint32_t expected[APIC_REGISTERS_END / 16] = {
        [0x03] = 0x50014,    [0x08] = 0xff,    [0x0a] = 0xff,       [0x0d] = 0xff000000,
        [0x0e] = UINT32_MAX, [0x0f] = 0x3ff,   [0x30] = 0xccfff,    [0x31] = 0xff000000,
        [0x32] = 0x700ff,    [0x33] = 0x107ff, [0x34] = 0x107ff,    [0x35] = 0x1a7ff,
        [0x36] = 0x1a7ff,    [0x37] = 0x100ff, [0x38] = UINT32_MAX, [0x39] = UINT32_MAX,
        [0x3e] = 0xb,
    };
    struct vcpu *vcpu = boot();

    for (unsigned offset = 0; offset < PAGE_SIZE; offset += 16) {
        apic_write(vcpu, offset, UINT32_MAX);
        assert_int_equal(apic_read(vcpu, offset),
                         offset < APIC_REGISTERS_END ? expected[offset / 16] : 0);
    }
}

static void unaligned_xapic_write_is_dropped(void **)
{
    struct vcpu *vcpu = boot();

    for (unsigned within = 1; within < 16; within++)
        apic_write(vcpu, APIC_TPR + within, UINT32_MAX);
    assert_int_equal(apic_read(vcpu, APIC_TPR), 0);
    assert_int_equal(apic_read(vcpu, APIC_VERSION + 2), 5);
}

/* SDM 3A, table 11-6. There is no CMCI entry. */
static void x2apic_has_the_manuals_registers_and_no_others(void **)
{
    const uint64_t both =
        BIT(0x08) | BIT(0x0f) | BIT(0x28) | BIT(0x30) | BITS(0x38, 0x32) | BIT(0x3e);
    const uint64_t readable =
        both | BITS(3, 2) | BIT(0x0a) | BIT(0x0d) | BITS(0x27, 0x10) | BIT(0x39);
    const uint64_t writable = both | BIT(0x0b) | BIT(0x3f);
    struct vcpu *vcpu = boot();
    uint64_t value;

    apic_enter_x2apic(vcpu);
    for (unsigned i = 0; i < 256; i++) {
        assert_int_equal(guest_try_rdmsr(vcpu, 0x800 + i, &value), i < 64 && (readable & BIT(i)));
        assert_int_equal(guest_try_wrmsr(vcpu, 0x800 + i, 0), i < 64 && (writable & BIT(i)));
        assert_int_equal(guest_try_wrmsr(vcpu, 0x800 + i, BIT(32)), i == 0x30);
    }
    assert_false(guest_try_wrmsr(vcpu, X2APIC_MSR(APIC_EOI), 1));
    assert_false(guest_try_wrmsr(vcpu, X2APIC_MSR(APIC_ESR), 1));
    assert_false(guest_try_wrmsr(vcpu, X2APIC_MSR(APIC_TPR), 0x100));
    assert_false(guest_try_wrmsr(vcpu, X2APIC_MSR(APIC_ICR), BIT(13)));
    assert_int_equal(guest_rdmsr(vcpu, X2APIC_MSR(APIC_ICR)), BIT(32));
}

static void modes_change_only_as_the_manual_allows(void **)
{
    static const uint64_t modes[] = {PLATFORM_LAPIC, XAPIC_MODE, X2APIC_MODE,
                                     PLATFORM_LAPIC | APIC_BASE_X2APIC};
    static const bool allowed[3][4] = {{1, 1, 0, 0}, {1, 1, 1, 0}, {1, 0, 1, 0}};
    struct vcpu *vcpu = boot();

    for (unsigned from = 0; from < 3; from++) {
        for (unsigned to = 0; to < 4; to++) {
            for (unsigned step = 0; step <= from; step++)
                guest_wrmsr(vcpu, MSR_APIC_BASE, modes[step]);
            assert_int_equal(guest_try_wrmsr(vcpu, MSR_APIC_BASE, modes[to]), allowed[from][to]);
            assert_int_equal(guest_rdmsr(vcpu, MSR_APIC_BASE),
                             modes[allowed[from][to] ? to : from] | APIC_BASE_BSP);
        }
    }
    assert_false(guest_try_wrmsr(vcpu, MSR_APIC_BASE, BIT(9)));
    assert_false(guest_try_wrmsr(vcpu, MSR_APIC_BASE, BIT(RIG_ADDRESS_BITS)));
}

static void x2apic_mode_keeps_the_state_and_disabling_resets_it(void **)
{
    struct vcpu *vcpu = rig_boot_smp(10)->vcpus[9];

    assert_int_equal(apic_read(vcpu, APIC_ID), 18 << 24);
    apic_write(vcpu, APIC_TPR, 0x70);
    send_to_self(vcpu, 0x60);
    apic_enter_x2apic(vcpu);
    assert_int_equal(apic_read(vcpu, APIC_ID), 18);
    assert_int_equal(apic_read(vcpu, APIC_LDR), 0x10004);
    assert_int_equal(apic_read(vcpu, APIC_IRR + 0x30), 1);
    assert_int_equal(guest_load(vcpu, PLATFORM_LAPIC + APIC_TPR), UINT32_MAX);

    guest_wrmsr(vcpu, MSR_APIC_BASE, PLATFORM_LAPIC);
    assert_int_equal(apic_read(vcpu, APIC_TPR), UINT32_MAX);
    guest_wrmsr(vcpu, MSR_APIC_BASE, XAPIC_MODE);
    assert_int_equal(apic_read(vcpu, APIC_ID), 18 << 24);
    assert_int_equal(apic_read(vcpu, APIC_LDR), 0);
    assert_int_equal(apic_read(vcpu, APIC_IRR + 0x30), 0);
    assert_int_equal(apic_read(vcpu, APIC_SVR), 0xff);
    assert_events("");
}

static void xapic_page_can_be_moved(void **)
{
    struct vcpu *vcpu = boot();

    guest_wrmsr(vcpu, MSR_APIC_BASE, 0xfed00000 | APIC_BASE_ENABLE);
    assert_int_equal(guest_load(vcpu, 0xfed00000 + APIC_VERSION), 0x50014);
    assert_int_equal(guest_load(vcpu, PLATFORM_LAPIC + APIC_VERSION), UINT32_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST_BOTH(highest_vector_goes_first_and_holds_back_its_class),
        RIG_TEST_BOTH(higher_class_nests_and_ends_first),
        RIG_TEST_BOTH(task_priority_holds_back_its_class_until_cr8_lowers_it),
        RIG_TEST_BOTH(level_interrupt_comes_again_after_eoi_while_its_line_is_up),
        RIG_TEST_BOTH(illegal_vector_is_an_error_that_a_write_to_the_esr_shows),
        RIG_TEST(illegal_error_vector_does_not_recurse),
        RIG_TEST(software_disabled_apic_masks_its_lvt_and_takes_only_nmis),
        RIG_TEST(xapic_writes_change_only_writable_bits),
        RIG_TEST(unaligned_xapic_write_is_dropped),
        RIG_TEST(x2apic_has_the_manuals_registers_and_no_others),
        RIG_TEST(modes_change_only_as_the_manual_allows),
        RIG_TEST_BOTH(x2apic_mode_keeps_the_state_and_disabling_resets_it),
        RIG_TEST(xapic_page_can_be_moved),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Which event a vCPU takes, and when. */
#include "tests/unit/vm/rig.h"

static struct vcpu *boot(void)
{
    return rig_boot_smp(1)->vcpus[0];
}

static void receive(struct vcpu *vcpu, enum apic_delivery_mode mode)
{
    assert_true(lapic_deliver(vcpu->vm, (struct apic_message){.mode = mode, .vector = 0x40}));
}

static void receive_both(struct fake_vcpu *fake)
{
    receive(&fake->vcpu, APIC_FIXED);
    receive(&fake->vcpu, APIC_NMI);
}

static void exception_comes_before_nmi_and_nmi_before_interrupt(void **)
{
    rig_step((struct fake_step){boot(), receive_both, exit_raise_ud, EXIT_FORBIDDEN});
    assert_events("0:6 0:2 0:40");
}

static void receive_both_in_a_shadow(struct fake_vcpu *fake)
{
    fake->shadow = SHADOW_MOV_SS;
    receive_both(fake);
}

static void shadow_holds_both_back_for_one_instruction(void **)
{
    struct vcpu *vcpu = boot();

    rig_step((struct fake_step){.vcpu = vcpu, .in_guest = receive_both_in_a_shadow});
    assert_events("");
    guest_exit(vcpu, EXIT_CACHE_FLUSH, exit_cache_flush);
    assert_events("0:2 0:40");
}

static void sti(struct fake_vcpu *fake)
{
    fake->registers.rflags |= RFLAGS_IF;
    fake->shadow = SHADOW_STI;
}

static void sti_and_hlt_take_an_interrupt_that_was_waiting(void **)
{
    struct vcpu *vcpu = boot();

    guest_set_if(vcpu, false);
    apic_send(vcpu, 0, 0x40);
    rig_step((struct fake_step){vcpu, sti, exit_halt, EXIT_HALT});
    assert_events("0:40");
}

static void one_nmi_waits_behind_the_one_in_hand(void **)
{
    struct vcpu *vcpu = boot();

    for (unsigned i = 0; i < 4; i++)
        apic_send(vcpu, 0, ICR_MODE(APIC_NMI));
    assert_events("0:2");
    guest_iret(vcpu);
    assert_events("0:2");
    guest_iret(vcpu);
    assert_events("");
}

static void burst_of_nmis_makes_two(void **)
{
    struct vcpu *vcpu = boot();

    for (unsigned i = 0; i < 300; i++)
        receive(vcpu, APIC_NMI);
    for (unsigned i = 0; i < 3; i++)
        guest_iret(vcpu);
    assert_events("0:2 0:2");
}

static void halt_with_interrupts_off_ends_only_for_an_nmi(void **)
{
    struct vcpu *vcpu = boot();

    guest_set_if(vcpu, false);
    guest_halt(vcpu);
    receive(vcpu, APIC_FIXED);
    rig_settle();
    assert_int_equal(vcpu->task.state, TASK_BLOCKED);
    receive(vcpu, APIC_NMI);
    rig_settle();
    assert_events("0:2");

    guest_halt(vcpu);
    receive(vcpu, APIC_NMI);
    rig_settle();
    assert_int_equal(vcpu->task.state, TASK_BLOCKED);
}

static void halt_outlasts_an_interrupt_below_the_task_priority(void **)
{
    struct vcpu *vcpu = boot();

    apic_write(vcpu, APIC_TPR, 0x40);
    guest_halt(vcpu);
    receive(vcpu, APIC_FIXED);
    rig_settle();
    assert_int_equal(vcpu->task.state, TASK_BLOCKED);
}

static void raise_com1_through_the_8259(struct vcpu *vcpu)
{
    static const uint8_t words[] = {0x20, 4, 1, 0xef};

    guest_out(vcpu, 0x20, 1, 0x11);
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        guest_out(vcpu, 0x21, 1, words[i]);
    guest_out(vcpu, PLATFORM_COM1 + 4, 1, 8);
    guest_out(vcpu, PLATFORM_COM1 + 1, 1, 2);
}

static void the_8259_wakes_the_first_vcpu_whatever_its_priority(void **)
{
    struct vm *vm = rig_boot_smp(2);

    apic_write(vm->vcpus[0], APIC_TPR, 0xff);
    apic_write(vm->vcpus[1], APIC_LVT_LINT0, ICR_MODE(APIC_EXTINT));
    guest_halt(vm->vcpus[0]);
    raise_com1_through_the_8259(vm->vcpus[1]);
    assert_events("0:24");
}

static void the_8259_passes_an_open_lint0_or_a_disabled_apic(void **)
{
    struct vcpu *vcpu = boot();

    apic_write(vcpu, APIC_LVT_LINT0, ICR_MODE(APIC_EXTINT) | APIC_MASKED);
    raise_com1_through_the_8259(vcpu);
    assert_events("");
    guest_wrmsr(vcpu, MSR_APIC_BASE, 0);
    assert_events("0:24");
}

static enum exit_action halt_under_single_step(struct vcpu *vcpu)
{
    exit_halt(vcpu);
    events_raise(vcpu, (struct exception){.vector = VECTOR_DB, .payload = DR6_BS});
    return EXIT_RESUME;
}

static void single_step_over_hlt_traps_with_its_payload(void **)
{
    const struct event *event = &fake_backend.taken[0].event;

    guest_exit(boot(), EXIT_HALT, halt_under_single_step);
    assert_true(event->has_payload);
    assert_false(event_is_fault(event));
    assert_int_equal(event_apply_to_dr6(event, DR6_INITIAL | 1), DR6_INITIAL | DR6_BS);
    assert_events("0:1");
}

static void only_seven_exceptions_have_an_error_code(void **)
{
    for (unsigned vector = 0; vector < 256; vector++) {
        assert_int_equal(
            event_has_error_code(&(struct event){.type = EVENT_EXCEPTION, .vector = vector}),
            vector == 8 || (vector >= 10 && vector <= 14) || vector == 17);
        assert_false(event_has_error_code(&(struct event){.type = EVENT_INT_N, .vector = vector}));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST_BOTH(exception_comes_before_nmi_and_nmi_before_interrupt),
        RIG_TEST_BOTH(shadow_holds_both_back_for_one_instruction),
        RIG_TEST_BOTH(sti_and_hlt_take_an_interrupt_that_was_waiting),
        RIG_TEST(one_nmi_waits_behind_the_one_in_hand),
        RIG_TEST(burst_of_nmis_makes_two),
        RIG_TEST_BOTH(halt_with_interrupts_off_ends_only_for_an_nmi),
        RIG_TEST_BOTH(halt_outlasts_an_interrupt_below_the_task_priority),
        RIG_TEST_BOTH(the_8259_wakes_the_first_vcpu_whatever_its_priority),
        RIG_TEST(the_8259_passes_an_open_lint0_or_a_disabled_apic),
        RIG_TEST(single_step_over_hlt_traps_with_its_payload),
        cmocka_unit_test(only_seven_exceptions_have_an_error_code),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

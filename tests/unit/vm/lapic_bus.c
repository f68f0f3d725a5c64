/* Messages between local APICs: whom they address, and how they are handed over. */
#include "tests/unit/vm/rig.h"

static const char *reach(struct vcpu *sender, uint32_t destination, uint32_t command)
{
    apic_send(sender, destination, command | 0x40);
    for (unsigned i = 0; i < fake_backend.taken_count; i++)
        apic_write(sender->vm->vcpus[fake_backend.taken[i].vcpu], APIC_EOI, 0);
    return rig_events();
}

static void physical_destinations_and_shorthands_reach_their_vcpus(void **)
{
    struct vcpu *sender = rig_boot_smp(3)->vcpus[1];

    assert_string_equal(reach(sender, 4, 0), "2:40");
    assert_string_equal(reach(sender, 3, 0), "");
    assert_string_equal(reach(sender, 6, 0), "");
    assert_string_equal(reach(sender, 0xff, 0), "0:40 1:40 2:40");
    assert_string_equal(reach(sender, 4, ICR_SHORTHAND(APIC_TO_SELF)), "1:40");
    assert_string_equal(reach(sender, 4, ICR_SHORTHAND(APIC_TO_ALL)), "0:40 1:40 2:40");
    assert_string_equal(reach(sender, 4, ICR_SHORTHAND(APIC_TO_OTHERS)), "0:40 2:40");
}

static void xapic_logical_destinations_are_flat_or_clustered(void **)
{
    static const uint32_t ids[] = {0x11, 0x12, 0x21};
    struct vm *vm = rig_boot_smp(3);

    vm_for_each_vcpu(vcpu, vm)
        apic_write(vcpu, APIC_LDR, ids[vcpu->index] << 24);
    assert_string_equal(reach(vm->vcpus[0], 0x22, APIC_LOGICAL), "1:40 2:40");
    vm_for_each_vcpu(vcpu, vm)
        apic_write(vcpu, APIC_DFR, 0);
    assert_string_equal(reach(vm->vcpus[0], 0x22, APIC_LOGICAL), "");
    assert_string_equal(reach(vm->vcpus[0], 0x13, APIC_LOGICAL), "0:40 1:40");
    assert_string_equal(reach(vm->vcpus[0], 0xff, APIC_LOGICAL), "0:40 1:40 2:40");
}

static void x2apic_destinations_reach_all_of_64_vcpus(void **)
{
    struct vm *vm = rig_boot_smp(MAX_VCPUS);

    vm_for_each_vcpu(vcpu, vm)
        apic_enter_x2apic(vcpu);
    assert_string_equal(reach(vm->vcpus[0], 126, 0), "3f:40");
    assert_string_equal(reach(vm->vcpus[0], 128, 0), "");
    assert_string_equal(reach(vm->vcpus[0], 0xff, 0), "");
    assert_string_equal(reach(vm->vcpus[0], 0x74007, APIC_LOGICAL), "38:40 39:40 3f:40");
    apic_send(vm->vcpus[0], X2APIC_BROADCAST, 0x40);
    assert_int_equal(fake_backend.taken_count, MAX_VCPUS);
}

static void self_ipi_register_reaches_only_its_writer(void **)
{
    struct vcpu *vcpu = rig_boot_smp(2)->vcpus[1];

    apic_enter_x2apic(vcpu);
    apic_write(vcpu, APIC_SELF_IPI, 0x77);
    assert_events("1:77");
}

static void lowest_priority_picks_one_enabled_apic(void **)
{
    struct vm *vm = rig_boot_smp(3);

    apic_write(vm->vcpus[0], APIC_TPR, 0x20);
    apic_write(vm->vcpus[1], APIC_SVR, 0xff);
    apic_write(vm->vcpus[2], APIC_TPR, 0x10);
    assert_string_equal(reach(vm->vcpus[0], 0xff, ICR_MODE(APIC_LOWEST_PRIORITY)), "2:40");
}

static void messages_stay_within_their_vm(void **)
{
    rig_add_vm(1);

    struct vm *vm = rig_boot_smp(1);

    apic_send(vm->vcpus[0], 0xff, ICR_MODE(APIC_NMI));
    assert_ptr_equal(fake_backend.taken[0].vm, vm);
    assert_events("0:2");
}

static void sipi_starts_only_a_vcpu_that_waits_for_it(void **)
{
    struct vm *vm = rig_boot_vm(2);
    const struct cpu_state *cpu = &fake_of(vm->vcpus[1])->registers;

    apic_send(vm->vcpus[0], 2, ICR_MODE(APIC_NMI));
    assert_int_equal(vm->vcpus[1]->events.activity, ACTIVITY_WAIT_FOR_SIPI);
    apic_send(vm->vcpus[0], 2, ICR_MODE(APIC_STARTUP) | 0x9a);
    apic_send(vm->vcpus[0], 2, ICR_MODE(APIC_STARTUP) | 0x9b);
    assert_int_equal(vm->vcpus[1]->events.activity, ACTIVITY_RUNNING);
    assert_int_equal(cpu->segment[SEG_CS].base + cpu->rip, 0x9a000);
    assert_int_equal(cpu->segment[SEG_CS].selector, 0x9a00);
    assert_false(cpu->cr0 & CR0_PE);
    assert_events("");
}

static enum exit_action send_sipi_init_and_two_sipis(struct vcpu *vcpu)
{
    lapic_send(vcpu, ICR_MODE(APIC_STARTUP) | 1, 2);
    lapic_send(vcpu, ICR_MODE(APIC_INIT) | APIC_ICR_ASSERT, 2);
    lapic_send(vcpu, ICR_MODE(APIC_STARTUP) | 2, 2);
    lapic_send(vcpu, ICR_MODE(APIC_STARTUP) | 4, 2);
    return EXIT_RESUME;
}

static void first_sipi_after_init_counts_however_late_the_vcpu_looks(void **)
{
    struct vm *vm = rig_boot_smp(2);

    guest_exit(vm->vcpus[0], EXIT_APIC, send_sipi_init_and_two_sipis);
    assert_int_equal(fake_of(vm->vcpus[1])->registers.segment[SEG_CS].base, 0x2000);
}

static void init_resets_the_apic_but_keeps_its_mode_and_the_msrs(void **)
{
    struct vm *vm = rig_boot_smp(2);
    struct vcpu *other = vm->vcpus[1];

    apic_enter_x2apic(other);
    apic_write(other, APIC_TPR, 0x80);
    guest_wrmsr(other, MSR_PAT, 6);
    guest_wrmsr(other, MSR_EFER, EFER_NXE);
    apic_send(vm->vcpus[0], 2, ICR_MODE(APIC_INIT) | APIC_LEVEL);
    assert_int_equal(apic_read(other, APIC_TPR), 0x80);

    apic_send(vm->vcpus[0], 2, ICR_MODE(APIC_INIT) | APIC_LEVEL | APIC_ICR_ASSERT);
    assert_int_equal(other->task.state, TASK_BLOCKED);
    apic_send(vm->vcpus[0], 2, ICR_MODE(APIC_STARTUP));
    assert_int_equal(guest_rdmsr(other, X2APIC_MSR(APIC_TPR)), 0);
    assert_int_equal(guest_rdmsr(other, X2APIC_MSR(APIC_ID)), 2);
    assert_int_equal(guest_rdmsr(other, MSR_PAT), 6);
    assert_int_equal(guest_rdmsr(other, MSR_EFER), 0);
}

static void deliver_from_the_other_cpu(struct fake_vcpu *fake, uint8_t vector)
{
    fake_host.cpu_index ^= 1;
    assert_true(lapic_deliver(fake->vcpu.vm, (struct apic_message){.vector = vector}));
    fake_host.cpu_index ^= 1;
}

static void receive_two(struct fake_vcpu *fake)
{
    deliver_from_the_other_cpu(fake, 0x40);
    deliver_from_the_other_cpu(fake, 0x50);
}

static void running_guest_takes_posted_interrupts_for_one_notification_and_no_kick(void **)
{
    struct vcpu *vcpu = rig_boot_smp(1)->vcpus[0];
    unsigned kicks = fake_host.cpus[vcpu->task.cpu].kicks;

    rig_step((struct fake_step){.vcpu = vcpu, .in_guest = receive_two});
    assert_events("0:50");
    assert_int_equal(fake_backend.notifications, 1);
    assert_int_equal(fake_host.cpus[vcpu->task.cpu].kicks, kicks);
    apic_write(vcpu, APIC_EOI, 0);
    assert_events("0:40");
}

static void interrupt_that_arrives_during_the_exit_for_hlt_ends_the_halt(void **)
{
    struct vcpu *vcpu = rig_boot_smp(1)->vcpus[0];

    rig_step((struct fake_step){vcpu, receive_two, exit_halt, EXIT_HALT});
    assert_events("0:50");
}

/* The notification then reaches the host, or another guest. */
static enum exit_action be_preempted_and_lose_the_notification(struct vcpu *vcpu)
{
    fake_backend.notified[vcpu->task.cpu] = false;
    vcpu->task.requests |= TASK_PREEMPT;
    return EXIT_RESUME;
}

static void interrupt_that_arrives_as_the_turn_ends_is_taken_in_the_next(void **)
{
    struct vcpu *vcpu = rig_boot_smp(1)->vcpus[0];

    rig_step((struct fake_step){vcpu, receive_two, be_preempted_and_lose_the_notification,
                                EXIT_INTERRUPT});
    assert_events("0:50");
}

static void interrupt_wakes_a_halted_vcpu_on_the_same_cpu(void **)
{
    fake_host.cpu_count = 1;

    struct vm *vm = rig_boot_smp(2);

    guest_halt(vm->vcpus[1]);
    assert_int_equal(vm->vcpus[1]->task.state, TASK_BLOCKED);
    assert_string_equal(reach(vm->vcpus[0], 2, 0), "1:40");
}

static unsigned (*real_blocking)(struct vcpu *vcpu);
static unsigned floods_left, longest_without_interrupts;

/* Called for each VCPU_MESSAGE, by when a sibling has sent the next. */
static unsigned flood_with_messages(struct vcpu *vcpu)
{
    static unsigned windows, run;
    unsigned now = fake_host.cpus[fake_host.cpu_index].interrupt_windows;

    run = now == windows ? run + 1 : 1;
    windows = now;
    longest_without_interrupts = MAX(longest_without_interrupts, run);
    if (floods_left) {
        floods_left--;
        vcpu_request(vcpu, VCPU_MESSAGE);
    }
    return real_blocking(vcpu);
}

static void flood_of_messages_does_not_keep_the_hosts_interrupts_out(void **)
{
    struct vm *vm = rig_boot_smp(2);

    real_blocking = backend.blocking;
    backend.blocking = flood_with_messages;
    floods_left = 100;
    vcpu_request(vm->vcpus[1], VCPU_MESSAGE);
    rig_settle();
    assert_int_equal(floods_left, 0);
    assert_int_equal(longest_without_interrupts, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(flood_of_messages_does_not_keep_the_hosts_interrupts_out),
        RIG_TEST_BOTH(physical_destinations_and_shorthands_reach_their_vcpus),
        RIG_TEST(xapic_logical_destinations_are_flat_or_clustered),
        RIG_TEST(x2apic_destinations_reach_all_of_64_vcpus),
        RIG_TEST_BOTH(self_ipi_register_reaches_only_its_writer),
        RIG_TEST(lowest_priority_picks_one_enabled_apic),
        RIG_TEST(messages_stay_within_their_vm),
        RIG_TEST(sipi_starts_only_a_vcpu_that_waits_for_it),
        RIG_TEST(first_sipi_after_init_counts_however_late_the_vcpu_looks),
        RIG_TEST_BOTH(init_resets_the_apic_but_keeps_its_mode_and_the_msrs),
        RIG_TEST_APICV(running_guest_takes_posted_interrupts_for_one_notification_and_no_kick),
        RIG_TEST_BOTH(interrupt_that_arrives_during_the_exit_for_hlt_ends_the_halt),
        RIG_TEST_BOTH(interrupt_that_arrives_as_the_turn_ends_is_taken_in_the_next),
        RIG_TEST_BOTH(interrupt_wakes_a_halted_vcpu_on_the_same_cpu),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Orders, endings, and the status that a run ends with. Every tear-down checks for leaks. */
#include <string.h>

#include "hv/sched/sched.h"
#include "tests/unit/vm/rig.h"

#define SLEEP_ENABLE BIT(13)

static void power_off(struct vm *vm)
{
    guest_out(vm->vcpus[0], PLATFORM_PM1_CONTROL, 2, SLEEP_ENABLE);
}

static void exit_with(struct vm *vm, uint32_t status)
{
    guest_out(vm->vcpus[0], PLATFORM_EXIT_PORT, 4, status);
}

static void crash(struct vm *vm)
{
    guest_exit(vm->vcpus[0], EXIT_FATAL, exit_triple_fault);
}

static void reboot(struct vm *vm)
{
    guest_out(vm->vcpus[0], PLATFORM_RESET_PORT, 1, PLATFORM_RESET_VALUE);
}

static void boot_several(unsigned count)
{
    while (count--)
        rig_add_vm(2);
    rig_boot();
}

static void vm_boots_into_its_kernel_and_reports_each_state(void **)
{
    rig_add_vm(1)->autostart = false;

    struct vm *vm = rig_boot_vm(2);

    assert_string_equal(fake_host.reports, "vm vm0 stopped\nvm vm1 starting\nvm vm1 running\n");
    assert_int_equal(fake_of(vm->vcpus[0])->registers.rip, RIG_KERNEL);
    assert_int_equal(vm->vcpus[1]->events.activity, ACTIVITY_WAIT_FOR_SIPI);
    assert_int_not_equal(vm->vcpus[0]->task.cpu, vm->vcpus[1]->task.cpu);
}

/* From VM_RUNNING. */
static void bring_to(struct vm *vm, enum vm_state state)
{
    if (state == VM_PAUSED)
        rig_order(vm, ORDER_PAUSE);
    if (state == VM_STOPPED || state == VM_FAILED)
        rig_order(vm, ORDER_STOP);
    if (state == VM_OFF)
        power_off(vm);
    if (state == VM_CRASHED)
        crash(vm);
    if (state == VM_FAILED) {
        rig.allocations_left = 0;
        rig_order(vm, ORDER_START);
    }
    assert_int_equal(vm->state, state);
}

#define REFUSED VM_STATES

static void every_order_in_every_state_is_carried_out_or_refused(void **)
{
    static const struct {
        enum vm_state from, after[5]; /* start, stop, pause, resume, rebuild */
    } rows[] = {
        {VM_STOPPED, {VM_RUNNING, REFUSED, REFUSED, REFUSED, REFUSED}},
        {VM_RUNNING, {REFUSED, VM_STOPPED, VM_PAUSED, REFUSED, VM_RUNNING}},
        {VM_PAUSED, {REFUSED, VM_STOPPED, REFUSED, VM_RUNNING, VM_PAUSED}},
        {VM_OFF, {VM_RUNNING, REFUSED, REFUSED, REFUSED, REFUSED}},
        {VM_CRASHED, {VM_RUNNING, REFUSED, REFUSED, REFUSED, REFUSED}},
        {VM_FAILED, {VM_RUNNING, REFUSED, REFUSED, REFUSED, REFUSED}},
    };
    struct vm *vm = rig_boot_vm(3);

    for (size_t row = 0; row < ARRAY_SIZE(rows); row++) {
        for (enum vm_order order = ORDER_START; order <= ORDER_REBUILD; order++) {
            enum vm_state from = rows[row].from, after = rows[row].after[order - ORDER_START];

            bring_to(vm, from);
            if (after == REFUSED)
                assert_non_null(strstr(rig_order(vm, order), vm_state_names[from]));
            else
                assert_string_equal(rig_order(vm, order), "");
            assert_int_equal(vm->state, after == REFUSED ? from : after);
            rig_order(vm, vm->state == VM_PAUSED ? ORDER_RESUME : ORDER_START);
            assert_int_equal(guest_cpuid(vm->vcpus[0], 0, 0).ebx, CPUID_INTEL_EBX);
        }
    }
}

static void starting_vm_takes_no_other_order(void **)
{
    struct vm *vm = rig_boot_vm(1);

    rig_order(vm, ORDER_STOP);
    assert_true(vm_give_order(vm, ORDER_START));
    for (rig_round(); vm->state == VM_STARTING; rig_round())
        assert_false(vm_give_order(vm, ORDER_STOP));
    assert_int_equal(vm->state, VM_RUNNING);
    assert_int_equal(vm->order, ORDER_NONE);
}

static void run_ends_with_the_last_vm_and_a_non_zero_status(void **)
{
    boot_several(3);
    exit_with(vm_at(0), 0);
    exit_with(vm_at(1), 3);
    assert_int_equal(rig.power_off_status, RIG_NOTHING);
    power_off(vm_at(2));
    assert_int_equal(rig.power_off_status, 3);
    assert_string_equal(rig.log, "transom: vm \"vm0\" exited with status 0\n"
                                 "transom: vm \"vm1\" exited with status 3\n"
                                 "transom: vm \"vm2\" powered off\n");
}

static void crash_is_dumped_spares_the_others_and_gives_125(void **)
{
    boot_several(2);
    crash(vm_at(1));
    assert_non_null(strstr(rig.log, "vm \"vm1\" crashed: triple fault\n"));
    assert_non_null(strstr(rig.log, ":0000000000100000 in ring 0"));
    exit_with(vm_at(0), 3);
    assert_int_equal(rig.power_off_status, 125);
}

static void paused_vm_or_a_stop_does_not_end_the_run(void **)
{
    boot_several(2);
    rig_order(vm_at(0), ORDER_PAUSE);
    power_off(vm_at(1));
    rig_order(vm_at(0), ORDER_STOP);
    assert_int_equal(rig.power_off_status, RIG_NOTHING);
}

static void unsupervised_run_ends_in_the_shell(void **)
{
    fake_host.supervised = false;
    power_off(rig_boot_vm(1));
    assert_int_equal(rig.power_off_status, RIG_NOTHING);
    assert_int_equal(rig.shell_openings, 1);
}

static enum exit_action exit_then_crash(struct vcpu *vcpu)
{
    vm_end(vcpu->vm, ENDING_EXIT, 7);
    vm_end(vcpu->vm, ENDING_EXIT, 8);
    return exit_triple_fault(vcpu);
}

static void first_ending_counts(void **)
{
    guest_exit(rig_boot_vm(1)->vcpus[0], EXIT_IO, exit_then_crash);
    assert_int_equal(rig.power_off_status, 7);
}

static void reboot_wipes_memory_and_resets_vcpus_devices_and_clock(void **)
{
    struct vm *vm = rig_boot_smp(2);
    gpa_t last = gpa(RIG_VM_MEMORY - 8);
    uint64_t word = UINT64_MAX, heap_bytes = rig.heap_bytes;

    assert_int_equal(guest_write(vm->memory, last, &word, sizeof(word)), STATUS_OK);
    guest_wrmsr(vm->vcpus[0], MSR_PAT, 0);
    guest_out(vm->vcpus[0], PLATFORM_COM1 + 7, 1, 0x5a);
    rig_advance(NS_PER_SECOND);
    reboot(vm);

    assert_string_equal(rig.log, "transom: vm \"vm0\" rebooted\n");
    assert_string_equal(fake_host.reports, "vm vm0 starting\nvm vm0 running\n");
    assert_int_equal(guest_read(vm->memory, last, &word, sizeof(word)), STATUS_OK);
    assert_int_equal(word, 0);
    assert_int_equal(fake_of(vm->vcpus[0])->registers.rip, RIG_KERNEL);
    assert_int_equal(guest_rdmsr(vm->vcpus[0], MSR_PAT), PAT_INITIAL);
    assert_int_equal(guest_in(vm->vcpus[0], PLATFORM_COM1 + 7, 1), 0);
    assert_int_equal(guest_tsc(vm->vcpus[0]), 0);
    assert_int_equal(vm->vcpus[1]->events.activity, ACTIVITY_WAIT_FOR_SIPI);
    assert_int_equal(rig.heap_bytes, heap_bytes);
}

static void init_to_the_first_vcpu_reboots(void **)
{
    apic_send(rig_boot_smp(2)->vcpus[1], 0, ICR_MODE(APIC_INIT) | APIC_ICR_ASSERT);
    assert_string_equal(rig.log, "transom: vm \"vm0\" rebooted\n");
}

static enum exit_action reboot_at_once(struct vcpu *vcpu)
{
    vm_end(vcpu->vm, ENDING_REBOOT, 0);
    return EXIT_RESUME;
}

/* Here the vCPU, on another CPU, always gets to reboot before the job's next step. An order that
 * stayed outstanding would also keep the VM from being stopped. */
static void guest_that_reboots_at_once_cannot_hold_off_an_order(void **)
{
    static const enum vm_order orders[] = {ORDER_START, ORDER_RESUME, ORDER_REBUILD, ORDER_PAUSE};
    struct vm *vm = rig_boot_vm(2);

    fake_backend.always = reboot_at_once;
    for (size_t i = 0; i < ARRAY_SIZE(orders); i++) {
        while (vm->phase != PHASE_WIPE)
            rig_round();
        assert_true(vm_give_order(vm, orders[i]));
        for (unsigned rounds = 0; vm->order != ORDER_NONE; rounds++) {
            assert_true(rounds < 1000);
            while (sched_next_cpus(1) != vm->job.cpu)
                continue;
            rig_round();
        }
        assert_int_equal(vm->refusal[0] != '\0', i < 2);
    }
    assert_int_equal(vm->state, VM_PAUSED);
}

static enum exit_action end_at_random(struct vcpu *vcpu)
{
    static uint64_t seed = 1;
    unsigned choice = random_below(&seed, 64);

    if (choice == 0)
        return exit_triple_fault(vcpu);
    if (choice < 4)
        vm_end(vcpu->vm, choice == 1 ? ENDING_POWER_OFF : ENDING_REBOOT, 0);
    else if (choice < 8)
        lapic_send(vcpu, ICR_MODE(APIC_STARTUP) | ICR_SHORTHAND(APIC_TO_OTHERS), 0);
    vcpu->task.slice_left = 0;
    vcpu->task.requests |= TASK_PREEMPT;
    return EXIT_RESUME;
}

static void orders_that_race_with_endings_all_finish_as_they_say(void **)
{
    static const unsigned outcomes[] = {
        [ORDER_STOP] = BIT(VM_STOPPED),
        [ORDER_PAUSE] = BIT(VM_PAUSED),
        [ORDER_START] = BIT(VM_RUNNING),
        [ORDER_RESUME] = BIT(VM_RUNNING),
        [ORDER_REBUILD] = BIT(VM_RUNNING) | BIT(VM_PAUSED),
    };
    uint64_t seed = 1;

    fake_host.cpu_count = 3;
    fake_host.supervised = false;
    boot_several(2);
    fake_backend.always = end_at_random;
    for (unsigned i = 0; i < 600; i++) {
        struct vm *vm = vm_at(i % 2);
        enum vm_order order = ORDER_START + random_below(&seed, 5);

        for (unsigned rounds = random_below(&seed, 8); rounds; rounds--)
            rig_round();
        assert_true(vm_give_order(vm, order));
        for (unsigned rounds = 0; vm->order != ORDER_NONE; rounds++) {
            assert_true(rounds < 1000);
            rig_round();
        }
        assert_true(vm->refusal[0] || (outcomes[order] & BIT(vm->state)));
    }
}

static void vm_without_room_fails_with_its_line_and_starts_once_there_is_some(void **)
{
    rig_add_vm(1)->memory = 160 * MIB;
    rig_add_vm(1)->memory = 160 * MIB;
    rig_boot();
    assert_int_equal(vm_at(0)->state, VM_RUNNING);
    assert_int_equal(vm_at(1)->state, VM_FAILED);
    assert_non_null(strstr(rig.log, "lab.conf:7: vm \"vm1\": memory = 160M, but only "));
    rig_order(vm_at(0), ORDER_STOP);
    assert_string_equal(rig_order(vm_at(1), ORDER_START), "");
}

static void invalid_vm_is_listed_and_never_starts(void **)
{
    rig_add_vm(1)->valid = false;
    rig_boot();
    assert_string_equal(rig_order(vm_find("vm0"), ORDER_START),
                        "vm \"vm0\" cannot start: its section of lab.conf has errors");
    assert_int_equal(vm_at(0)->state, VM_FAILED);
}

static void vm_that_cannot_be_made_is_left_out(void **)
{
    rig_add_vm(1);
    for (int allowed = 0; allowed < 3; allowed++) {
        rig.allocations_left = allowed;
        rig_boot();
        assert_int_equal(vm_count(), 0);
        assert_int_equal(rig.heap_bytes, 0);
    }
    assert_non_null(strstr(rig.log, "vm \"vm0\" is left out"));
}

static void start_fails_cleanly_at_each_allocation(void **)
{
    struct vm *vm = rig_boot_vm(3);
    int allowed = 0;

    rig_order(vm, ORDER_STOP);
    for (uint64_t heap_bytes = rig.heap_bytes;; allowed++) {
        rig.allocations_left = allowed;
        if (!rig_order(vm, ORDER_START)[0])
            break;
        assert_string_equal(vm->refusal, "vm \"vm0\" cannot start: the host has no memory left");
        assert_int_equal(vm->state, VM_FAILED);
        assert_int_equal(rig.heap_bytes, heap_bytes);
        assert_int_equal(frames_usage(0).free, frames_usage(0).total);
    }
    /* The stage2, three levels of tables, and the vCPUs. */
    assert_int_equal(allowed, 1 + 3 + 3);
}

static void reboot_fails_cleanly_at_each_allocation(void **)
{
    struct vm *vm = rig_boot_vm(2);

    for (int allowed = 0; allowed < 2; allowed++) {
        rig.allocations_left = allowed;
        reboot(vm);
        assert_int_equal(vm->state, VM_FAILED);
        assert_string_equal(rig_order(vm, ORDER_START), "");
    }
}

static void failed_rebuild_leaves_the_vm_running_as_it_was(void **)
{
    struct vm *vm = rig_boot_smp(2);
    uint64_t heap_bytes = rig.heap_bytes;

    apic_write(vm->vcpus[1], APIC_TPR, 0x33);
    for (int allowed = 0; allowed < 3; allowed++) {
        rig.allocations_left = allowed;
        assert_non_null(strstr(rig_order(vm, ORDER_REBUILD), "stays as it is"));
        assert_int_equal(apic_read(vm->vcpus[1], APIC_TPR), 0x33);
        assert_int_equal(rig.heap_bytes, heap_bytes);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(vm_boots_into_its_kernel_and_reports_each_state),
        RIG_TEST(every_order_in_every_state_is_carried_out_or_refused),
        RIG_TEST(starting_vm_takes_no_other_order),
        RIG_TEST(run_ends_with_the_last_vm_and_a_non_zero_status),
        RIG_TEST(crash_is_dumped_spares_the_others_and_gives_125),
        RIG_TEST(paused_vm_or_a_stop_does_not_end_the_run),
        RIG_TEST(unsupervised_run_ends_in_the_shell),
        RIG_TEST(first_ending_counts),
        RIG_TEST(reboot_wipes_memory_and_resets_vcpus_devices_and_clock),
        RIG_TEST(init_to_the_first_vcpu_reboots),
        RIG_TEST(orders_that_race_with_endings_all_finish_as_they_say),
        RIG_TEST(vm_without_room_fails_with_its_line_and_starts_once_there_is_some),
        RIG_TEST(invalid_vm_is_listed_and_never_starts),
        RIG_TEST(vm_that_cannot_be_made_is_left_out),
        RIG_TEST(start_fails_cleanly_at_each_allocation),
        RIG_TEST(reboot_fails_cleanly_at_each_allocation),
        RIG_TEST(failed_rebuild_leaves_the_vm_running_as_it_was),
        RIG_TEST(guest_that_reboots_at_once_cannot_hold_off_an_order),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Exits for ports, memory and hypercalls, and the flushes that a change of memory needs. */
#include <string.h>

#include "guest-abi/transom/abi.h"
#include "tests/unit/vm/rig.h"

#define UNMAPPED   0xd0000000
#define EMPTY_PORT 0x1234

static struct port_exit port;
static struct memory_exit memory;

static enum exit_action access_port(struct vcpu *vcpu)
{
    return exit_port(vcpu, port);
}

static enum exit_action access_memory(struct vcpu *vcpu)
{
    return exit_memory(vcpu, memory);
}

static void in_changes_only_its_part_of_rax(void **)
{
    static const uint64_t expected[] = {
        [1] = 0x11111111111111ff, [2] = 0x111111111111ffff, [4] = 0xffffffff};
    struct vcpu *vcpu = rig_boot_vm(1)->vcpus[0];

    for (unsigned size = 1; size <= 4; size *= 2) {
        port = (struct port_exit){.port = EMPTY_PORT, .size = size};
        vcpu->cpu.gpr[RAX] = 0x1111111111111111;
        assert_true(guest_exit(vcpu, EXIT_IO, access_port));
        assert_int_equal(vcpu->cpu.gpr[RAX], expected[size]);
    }
}

static void out_to_a_full_serial_line_runs_again(void **)
{
    struct vcpu *vcpu = rig_boot_vm(1)->vcpus[0];
    unsigned sent = 0;

    port = (struct port_exit){.port = PLATFORM_COM1, .size = 1, .write = true};
    vcpu->cpu.gpr[RAX] = 'x';
    while (guest_exit(vcpu, EXIT_IO, access_port))
        assert_true(++sent < 2 * sizeof(rig.serial));
    assert_int_equal(strspn(rig.serial, "x"), sizeof(rig.serial) - 1);
    assert_events("");
}

static void mov_at_an_unmapped_address_reads_ones_and_is_counted(void **)
{
    struct vm *vm = rig_boot_vm(1);

    guest_store(vm->vcpus[0], UNMAPPED, 0);
    assert_int_equal(guest_load(vm->vcpus[0], UNMAPPED), UINT32_MAX);
    assert_int_equal(vm->stats->emulated, 2);
}

static void other_instruction_there_is_refused_with_ud(void **)
{
    static const uint8_t syscall[] = {0x0f, 0x05};
    struct vm *vm = rig_boot_vm(1);

    assert_int_equal(guest_write(vm->memory, gpa(RIG_KERNEL), syscall, sizeof(syscall)), STATUS_OK);
    memory = (struct memory_exit){.address = gpa(UNMAPPED)};
    guest_exit(vm->vcpus[0], EXIT_MMIO, access_memory);
    assert_events("0:6");
    assert_int_equal(vm->stats->refused, 1);
    assert_int_equal(fake_of(vm->vcpus[0])->registers.rip, RIG_KERNEL);
}

static enum exit_action access_memory_for_an_event(struct vcpu *vcpu)
{
    events_inject(vcpu, (struct event){.type = EVENT_INTERRUPT, .vector = 0x40});
    return access_memory(vcpu);
}

static void fetch_walk_or_delivery_there_crashes_the_vm(void **)
{
    static const char *const reasons[] = {"instruction fetch at 0xd0000000",
                                          "page walk at 0xd0000000",
                                          "delivery of an event at 0xd0000000"};
    struct vm *vm = rig_boot_vm(1);

    for (unsigned i = 0; i < ARRAY_SIZE(reasons); i++) {
        memory = (struct memory_exit){.address = gpa(UNMAPPED), .fetch = i == 0, .walk = i == 1};
        guest_exit(vm->vcpus[0], EXIT_MMIO, i == 2 ? access_memory_for_an_event : access_memory);
        assert_int_equal(vm->state, VM_CRASHED);
        assert_non_null(strstr(rig.log, reasons[i]));
        rig_order(vm, ORDER_START);
    }
}

static unsigned privilege;

static enum exit_action hypercall(struct vcpu *vcpu)
{
    return exit_hypercall(vcpu, privilege);
}

static void hypercalls_are_for_ring_0_and_unknown_ones_fail(void **)
{
    struct vcpu *vcpu = rig_boot_vm(1)->vcpus[0];
    uint64_t *rax = &vcpu->cpu.gpr[RAX];

    *rax = TRANSOM_CALL_VERSION;
    for (privilege = 3; privilege > 0; privilege--)
        assert_false(guest_exit(vcpu, EXIT_HYPERCALL, hypercall));
    assert_events("0:6 0:6 0:6");
    assert_true(guest_exit(vcpu, EXIT_HYPERCALL, hypercall));
    assert_int_equal(*rax, TRANSOM_ABI_VERSION);
    assert_true(guest_exit(vcpu, EXIT_HYPERCALL, hypercall));
    assert_int_equal(*rax, -2);
}

static bool translated;

static void touch(struct fake_vcpu *fake)
{
    hpa_t result;

    translated = fake_mmu_translate(fake->mmu, memory.address,
                                    memory.fetch ? FAKE_FETCH : FAKE_READ, &result);
}

static bool can_touch(struct vcpu *vcpu)
{
    rig_step((struct fake_step){.vcpu = vcpu, .in_guest = touch});
    return translated;
}

static struct stage2_unmapped unmapped;

static void lose_a_frame_meanwhile(struct fake_vcpu *fake)
{
    struct stage2 *stage2 = fake->vcpu.vm->memory;
    gpa_t cursor = memory.address;

    fake_host.cpu_index ^= 1;
    assert_true(stage2_unmap_next(stage2, &cursor, &unmapped));
    assert_false(stage2_is_flushed(stage2, unmapped.generation));
    fake_host.cpu_index ^= 1;
    touch(fake);
    assert_true(translated);
}

static void unmapped_frame_is_flushed_from_running_waiting_and_halted_vcpus(void **)
{
    struct vm *vm = rig_boot_smp(3);

    memory = (struct memory_exit){.address = gpa(RIG_KERNEL)};
    vm_for_each_vcpu(vcpu, vm)
        assert_true(can_touch(vcpu));
    guest_halt(vm->vcpus[2]);
    rig_step((struct fake_step){.vcpu = vm->vcpus[0], .in_guest = lose_a_frame_meanwhile});
    assert_true(stage2_is_flushed(vm->memory, unmapped.generation));

    assert_true(lapic_deliver(vm, (struct apic_message){.destination = 4, .vector = 0x40}));
    vm_for_each_vcpu(vcpu, vm)
        assert_false(can_touch(vcpu));
    assert_int_equal(stage2_map(vm->memory, gpa(0), unmapped.frames, unmapped.size), STATUS_OK);
}

/* More frames than the VM may have split at once, so that tables are taken back and reused. */
static void code_runs_from_small_pages_only_in_any_frame(void **)
{
    const unsigned frames = 64;

    backend.stage2.small_code_pages = true;
    rig_add_vm(1)->memory = frames * FRAME_SIZE;
    rig_boot();

    struct vcpu *vcpu = vm_at(0)->vcpus[0];

    for (unsigned i = 0; i < 2 * frames; i++) {
        memory = (struct memory_exit){.address = gpa(i % frames * FRAME_SIZE), .fetch = true};
        for (unsigned faults = 0; !can_touch(vcpu); faults++) {
            assert_true(faults < 3);
            guest_exit(vcpu, EXIT_MMIO, access_memory);
        }
    }
    assert_int_equal(fake_of(vcpu)->mmu->largest_code_page, PAGE_SIZE);
    assert_true(vcpu->stats->exits[EXIT_MEMORY_FAULT].count > frames);
    assert_int_equal(vcpu->stats->exits[EXIT_MMIO].count, 0);
}

static void fetch_that_gets_no_table_crashes_the_vm(void **)
{
    backend.stage2.small_code_pages = true;

    struct vm *vm = rig_boot_vm(1);

    memory = (struct memory_exit){.address = gpa(RIG_KERNEL), .fetch = true};
    rig.allocations_left = 0;
    guest_exit(vm->vcpus[0], EXIT_MMIO, access_memory);
    assert_non_null(strstr(rig.log, "crashed: the host has no memory left"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(in_changes_only_its_part_of_rax),
        RIG_TEST(out_to_a_full_serial_line_runs_again),
        RIG_TEST(mov_at_an_unmapped_address_reads_ones_and_is_counted),
        RIG_TEST(other_instruction_there_is_refused_with_ud),
        RIG_TEST(fetch_walk_or_delivery_there_crashes_the_vm),
        RIG_TEST(hypercalls_are_for_ring_0_and_unknown_ones_fail),
        RIG_TEST(unmapped_frame_is_flushed_from_running_waiting_and_halted_vcpus),
        RIG_TEST(code_runs_from_small_pages_only_in_any_frame),
        RIG_TEST(fetch_that_gets_no_table_crashes_the_vm),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

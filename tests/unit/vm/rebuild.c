/* A rebuild must be invisible to the guest, so a field that a state table lacks shows here. */
#include <string.h>

#include "tests/unit/vm/rig.h"

#define VCPUS 3
#define ACTS  10000

static uint64_t seed;

static uint64_t pick(uint64_t limit)
{
    return random_below(&seed, limit);
}

static uint8_t pick_vector(void)
{
    return pick(16) ? 0x20 + 7 * pick(32) : pick(16);
}

/* Each act gives what the guest has seen by it. */

static uint64_t read_apic(struct vcpu *vcpu)
{
    uint64_t value = 0;
    unsigned offset = pick(64) * APIC_REGISTER_STRIDE;

    if (!lapic_is_x2apic(&vcpu->lapic))
        return apic_read(vcpu, offset);
    guest_try_rdmsr(vcpu, X2APIC_MSR(offset), &value);
    return value;
}

static uint64_t program_apic(struct vcpu *vcpu)
{
    const uint32_t writes[][2] = {
        {APIC_TPR, pick(0x60)},
        {APIC_ESR, 0},
        {APIC_SVR, pick(8) ? APIC_SVR_ENABLE : 0},
        {APIC_LVT_ERROR, pick_vector()},
        {APIC_LVT_TIMER, TIMER_MODE(pick(3)) | pick_vector()},
        {APIC_TIMER_INITIAL, pick(20000)},
        {APIC_TIMER_DIVIDE, pick(2)},
    };
    const uint32_t *write = writes[pick(ARRAY_SIZE(writes))];

    apic_write(vcpu, write[0], write[1]);
    for (unsigned count = pick(4); count; count--)
        apic_write(vcpu, APIC_EOI, 0);
    return apic_read(vcpu, APIC_ESR);
}

static uint64_t change_apic_mode(struct vcpu *vcpu)
{
    if (pick(4) == 0) {
        guest_wrmsr(vcpu, MSR_APIC_BASE, 0);
        guest_wrmsr(vcpu, MSR_APIC_BASE, PLATFORM_LAPIC | APIC_BASE_ENABLE);
    } else {
        apic_enter_x2apic(vcpu);
    }
    apic_write(vcpu, APIC_SVR, APIC_SVR_ENABLE);
    return 0;
}

static uint64_t send(struct vcpu *vcpu)
{
    static const uint8_t modes[] = {APIC_FIXED,   APIC_FIXED,   APIC_FIXED, APIC_FIXED, APIC_NMI,
                                    APIC_STARTUP, APIC_STARTUP, APIC_NMI,   APIC_INIT};
    unsigned mode = modes[pick(ARRAY_SIZE(modes))];
    unsigned index = mode == APIC_INIT ? VCPUS - 1 : pick(VCPUS);

    apic_send(vcpu, platform_apic_id(index), ICR_MODE(mode) | pick_vector());
    return 0;
}

static uint64_t set_deadline(struct vcpu *vcpu)
{
    uint64_t old = guest_rdmsr(vcpu, MSR_TSC_DEADLINE);

    guest_wrmsr(vcpu, MSR_TSC_DEADLINE, guest_tsc(vcpu) + pick(NS_PER_MS));
    return old;
}

static uint64_t swap_msr(struct vcpu *vcpu)
{
    static const uint32_t indexes[] = {MSR_TSC_ADJUST,  MSR_EFER,           MSR_PAT,
                                       MSR_MISC_ENABLE, MSR_MCG_STATUS,     MSR_MTRR_DEF_TYPE,
                                       MSR_MTRR_FIX_4K, MSR_MTRR_PHYS_BASE0};
    uint32_t index = indexes[pick(ARRAY_SIZE(indexes))];
    uint64_t old = guest_rdmsr(vcpu, index);

    return old + guest_try_wrmsr(vcpu, index, pick(8));
}

static uint64_t ask_cpuid(struct vcpu *vcpu)
{
    uint32_t leaf = pick(2) ? pick(0x17) : CPUID_EXTENDED + pick(9);
    struct cpuid_result result = guest_cpuid(vcpu, leaf, pick(3));

    return result.eax + 3ULL * result.ebx + 5ULL * result.ecx + 7ULL * result.edx +
           guest_rdmsr(vcpu, MSR_ARCH_CAPABILITIES);
}

static void change_blocking(struct fake_vcpu *fake)
{
    fake->registers.rflags = bits_assign(fake->registers.rflags, RFLAGS_IF, pick(4));
    fake->shadow = pick(8) ? 0 : SHADOW_MOV_SS;
    fake->nmi_masked &= pick(2);
}

static uint64_t block_or_unblock(struct vcpu *vcpu)
{
    rig_step((struct fake_step){.vcpu = vcpu, .in_guest = change_blocking});
    return fake_of(vcpu)->registers.rip;
}

static uint64_t halt(struct vcpu *vcpu)
{
    if (vcpu->index != 0 && pick(4) == 0)
        guest_halt(vcpu);
    return 0;
}

/* Both interrupt the first vCPU, which polls the devices, so the order of events is certain. */
static uint64_t program_devices(struct vcpu *vcpu)
{
    uint64_t count = pick(2000);

    ioapic_route(vcpu, PLATFORM_TIMER_PIN, pick_vector());
    ioapic_route(vcpu, PLATFORM_COM1_IRQ, APIC_LEVEL | 0x51);
    guest_out(vcpu, 0x43, 1, 0x30);
    guest_out(vcpu, 0x40, 1, count % 256);
    guest_out(vcpu, 0x40, 1, count / 256);
    guest_out(vcpu, PLATFORM_COM1 + 4, 1, 8);
    guest_out(vcpu, PLATFORM_COM1 + 1, 1, pick(4) ? 0 : 2);
    return guest_in(vcpu, PLATFORM_PM_TIMER, 4);
}

static uint64_t wait(struct vcpu *)
{
    rig_advance(pick(300 * NS_PER_US));
    return 0;
}

static uint64_t act(struct vm *vm)
{
    static uint64_t (*const acts[])(struct vcpu *) = {
        read_apic, read_apic,        program_apic, program_apic,    program_apic, change_apic_mode,
        send,      set_deadline,     swap_msr,     ask_cpuid,       halt,         wait,
        send,      block_or_unblock, wait,         program_devices, send,         block_or_unblock,
    };
    struct vcpu *vcpu = vm->vcpus[pick(VCPUS)];
    uint64_t seen = vcpu->events.activity;

    if (vcpu->events.activity != ACTIVITY_RUNNING)
        vcpu = vm->vcpus[0];
    return seen + acts[pick(ARRAY_SIZE(acts))](vcpu);
}

static uint64_t digest_events(void)
{
    uint64_t digest = 0;

    for (const char *text = rig_events(); *text; text++)
        digest = digest * 131 + *text;
    return digest;
}

static void rebuild_somehow(struct vm *vm, unsigned step)
{
    bool paused = step % 2;

    if (paused) {
        assert_string_equal(rig_order(vm, ORDER_PAUSE), "");
        rig_advance(NS_PER_MS);
    }
    assert_string_equal(rig_order(vm, ORDER_REBUILD), "");
    if (paused)
        assert_string_equal(rig_order(vm, ORDER_RESUME), "");
}

static void guest_sees_the_same_with_and_without_rebuilds(void **state)
{
    static uint64_t seen[ACTS], events[ACTS];
    struct vm *vm = rig_boot_smp(VCPUS);
    bool apicv = backend.apicv;
    unsigned eventful = 0;

    seed = 1;
    for (unsigned step = 0; step < ACTS; step++) {
        seen[step] = act(vm);
        events[step] = digest_events();
        eventful += events[step] != 0;
    }
    assert_in_range(eventful, ACTS / 20, ACTS);

    rig_tear_down(state);
    rig_set_up(state);
    backend.apicv = apicv;
    fake_host.supervised = false; /* the reports would not fit */
    vm = rig_boot_smp(VCPUS);
    seed = 1;
    for (unsigned step = 0; step < ACTS; step++) {
        if (step % 17 == 0)
            rebuild_somehow(vm, step);
        assert_int_equal(act(vm), seen[step]);
        assert_int_equal(digest_events(), events[step]);
    }
}

static void fill(void *start, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)start)[i] = 1 + pick(255);
}

#define AT(member)    offsetof(struct vcpu, member)
#define WHOLE(member) AT(member), sizeof(STATE_MEMBER(struct vcpu, member))

/* What the fake back end never looks at, and what is in flight only at an unlucky moment. */
static const struct {
    size_t offset, size;
} parts[] = {
    {0, AT(cpu.segment)},
    {AT(cpu.segment[SEG_TR]), offsetof(struct segment, selector) + sizeof(uint16_t)},
    {AT(cpu.gdtr), sizeof(uint64_t) + sizeof(uint16_t)},
    {AT(cpu.idtr), sizeof(uint64_t) + sizeof(uint16_t)},
    {AT(cr2), AT(msrs) - AT(cr2)},
    {WHOLE(msrs)},
    {WHOLE(xsave)},
    {WHOLE(events.injecting.type)},
    {WHOLE(events.injecting.vector)},
    {WHOLE(events.injecting.length)},
    {WHOLE(events.injecting.error_code)},
    {WHOLE(events.injecting.payload)},
    {WHOLE(events.pending_debug)},
    {WHOLE(lapic.inbox.posted.requests)},
    {WHOLE(lapic.inbox.posted.outstanding)},
    {AT(lapic.inbox.held), AT(lapic.inbox.startup) + sizeof(uint32_t) - AT(lapic.inbox.held)},
    {AT(apic_page), APIC_REGISTERS_END},
};

static void every_byte_of_a_parked_vcpu_survives(void **)
{
    static struct vcpu before;
    struct vm *vm = rig_boot_vm(2);
    struct cpu_model model;

    rig_order(vm, ORDER_PAUSE);
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        fill((char *)vm->vcpus[1] + parts[i].offset, parts[i].size);
    vm->vcpus[1]->events.injecting.valid = vm->vcpus[1]->events.injecting.has_payload = true;
    fill(&vm->model, sizeof(vm->model));
    memcpy(&before, vm->vcpus[1], sizeof(before));
    model = vm->model;

    assert_string_equal(rig_order(vm, ORDER_REBUILD), "");

    const struct vcpu *after = vm->vcpus[1];

    assert_int_not_equal(after->serial, before.serial);
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        assert_memory_equal((const char *)after + parts[i].offset,
                            (char *)&before + parts[i].offset, parts[i].size);
    assert_true(after->events.injecting.valid && after->events.injecting.has_payload);
    assert_memory_equal(&vm->model, &model, sizeof(model));
}

static enum exit_action send_all_kinds_as_the_vcpus_park(struct vcpu *vcpu)
{
    vm_for_each_vcpu(other, vcpu->vm)
        vcpu_request(other, VCPU_PARK);
    assert_true(vm_give_order(vcpu->vm, ORDER_REBUILD));
    lapic_send(vcpu, 0x40, 2);
    lapic_send(vcpu, ICR_MODE(APIC_NMI), 2);
    lapic_deliver(vcpu->vm, (struct apic_message){.destination = 4, .vector = 0x50, .level = true});
    return exit_raise_ud(vcpu);
}

static void events_in_flight_arrive_after_the_rebuild(void **)
{
    struct vm *vm = rig_boot_smp(3);

    guest_halt(vm->vcpus[2]);
    guest_exit(vm->vcpus[0], EXIT_APIC, send_all_kinds_as_the_vcpus_park);
    assert_events("0:6 1:2 1:40 2:50");
    assert_true(lapic_test_vector(&vm->vcpus[2]->lapic, APIC_TMR, 0x50));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST_BOTH(guest_sees_the_same_with_and_without_rebuilds),
        RIG_TEST(every_byte_of_a_parked_vcpu_survives),
        RIG_TEST_BOTH(events_in_flight_arrive_after_the_rebuild),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

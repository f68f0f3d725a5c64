/*
 * The local APIC's registers, priorities and IPIs: in xAPIC mode, or with `apic=x2apic` in x2APIC
 * mode. Needs three CPUs.
 */
#include "tests/guests/runtime/guest.h"

#define VECTOR_LOW         0x41
#define VECTOR_HIGH        0x82
#define VECTOR_BALL        0x50
#define VECTOR_ILLEGAL     5
#define CLASS(vector)      ((vector) >> 4)
#define DFR_FLAT           0xffffffff
#define DFR_CLUSTER        0x0fffffff
#define ESR_SEND_ILLEGAL   BIT(5)
#define VERSION_INTEGRATED 0x10
#define RALLY_LENGTH       1000

static _Atomic unsigned received[SMP_MAX_CPUS];
static volatile unsigned order[2], order_length;

static void count_interrupt(struct trap_frame *)
{
    received[smp_index()]++;
    apic_eoi();
}

static void note_without_eoi(struct trap_frame *frame)
{
    order[order_length++ % ARRAY_SIZE(order)] = frame->vector;
}

static void raise(unsigned vector)
{
    trap_set_handler(vector, note_without_eoi);
    apic_send(0, APIC_TO_SELF | APIC_ASSERT | vector);
    EXPECT_SOON(apic_test(APIC_IRR, vector));
}

static unsigned deliverable(void)
{
    order_length = 0;
    take_interrupts();
    return order_length;
}

static void check_identity(void)
{
    EXPECT_EQ(apic_id(), smp_apic_id(smp_index()));
    EXPECT_EQ(apic_id(), cpuid(CPUID_FEATURES, 0).ebx >> APIC_XAPIC_SHIFT);
    EXPECT_EQ(apic_read(APIC_VERSION) & 0xf0, VERSION_INTEGRATED);
    EXPECT_EQ(rdmsr(MSR_APIC_BASE) & ~APIC_BASE_EXTD,
              APIC_ADDRESS | APIC_BASE_EN | (smp_index() ? 0 : APIC_BASE_BSP));
}

static void every_cpu_knows_its_id(void)
{
    smp_call_each(check_identity);
}

static void tpr_and_cr8_are_one_register(void)
{
    apic_write(APIC_TPR, 0x5a);
    EXPECT_EQ(read_cr8(), 5);
    EXPECT_EQ(apic_read(APIC_TPR), 0x5a);
    EXPECT_EQ(apic_read(APIC_PPR), 0x5a);
    write_cr8(9);
    EXPECT_EQ(apic_read(APIC_TPR), 0x90);
    write_cr8(0);
}

static void tpr_holds_back_its_own_class_and_below(void)
{
    apic_write(APIC_TPR, CLASS(VECTOR_LOW) << 4);
    raise(VECTOR_LOW);
    EXPECT_EQ(deliverable(), 0);
    apic_write(APIC_TPR, (CLASS(VECTOR_LOW) << 4) - 1);
    EXPECT_EQ(deliverable(), 1);
    apic_eoi();
    apic_write(APIC_TPR, 0);
}

static void lowering_cr8_releases_an_interrupt(void)
{
    write_cr8(CLASS(VECTOR_HIGH));
    raise(VECTOR_HIGH);
    EXPECT_EQ(deliverable(), 0);
    write_cr8(0);
    EXPECT_EQ(deliverable(), 1);
    apic_eoi();
}

static void raising_cr8_holds_back_a_pending_interrupt(void)
{
    raise(VECTOR_HIGH);
    write_cr8(CLASS(VECTOR_HIGH));
    EXPECT_EQ(deliverable(), 0);
    write_cr8(0);
    EXPECT_EQ(deliverable(), 1);
    apic_eoi();
}

static void higher_vector_comes_first_and_blocks_until_eoi(void)
{
    raise(VECTOR_LOW);
    raise(VECTOR_HIGH);
    EXPECT_EQ(deliverable(), 1);
    EXPECT_EQ(order[0], VECTOR_HIGH);
    EXPECT(apic_test(APIC_ISR, VECTOR_HIGH) && !apic_test(APIC_IRR, VECTOR_HIGH));
    EXPECT_EQ(apic_read(APIC_PPR), CLASS(VECTOR_HIGH) << 4);
    apic_eoi();
    EXPECT_EQ(deliverable(), 1);
    EXPECT_EQ(order[0], VECTOR_LOW);
    apic_eoi();
    EXPECT_EQ(apic_read(APIC_PPR), 0);
}

static void eoi_ends_the_highest_of_nested_interrupts(void)
{
    raise(VECTOR_LOW);
    EXPECT_EQ(deliverable(), 1);
    raise(VECTOR_HIGH);
    EXPECT_EQ(deliverable(), 1);
    apic_eoi();
    EXPECT(apic_test(APIC_ISR, VECTOR_LOW) && !apic_test(APIC_ISR, VECTOR_HIGH));
    apic_eoi();
    EXPECT(!apic_test(APIC_ISR, VECTOR_LOW));
}

static void repeated_vector_is_delivered_once(void)
{
    raise(VECTOR_LOW);
    raise(VECTOR_LOW);
    EXPECT_EQ(deliverable(), 1);
    apic_eoi();
    EXPECT_EQ(deliverable(), 0);
}

static void illegal_vector_shows_in_the_esr(void)
{
    apic_write(APIC_ESR, 0);
    apic_send(smp_apic_id(1), APIC_ASSERT | VECTOR_ILLEGAL);
    apic_write(APIC_ESR, 0);
    EXPECT(apic_read(APIC_ESR) & ESR_SEND_ILLEGAL);
    apic_write(APIC_ESR, 0);
    EXPECT_EQ(apic_read(APIC_ESR), 0);
}

static void software_disable_masks_the_lvt(void)
{
    apic_write(APIC_LVT_TIMER, VECTOR_LOW);
    apic_write(APIC_SVR, VECTOR_SPURIOUS);
    EXPECT(apic_read(APIC_LVT_TIMER) & APIC_MASKED);
    apic_write(APIC_LVT_TIMER, VECTOR_LOW);
    EXPECT(apic_read(APIC_LVT_TIMER) & APIC_MASKED);
    apic_enable();
}

/* Sends one IPI, and returns the set of CPUs that got it. */
static uint64_t receivers(uint32_t destination, uint32_t command)
{
    uint64_t set = 0;

    trap_set_handler(VECTOR_LOW, count_interrupt);
    apic_send(destination, command | APIC_ASSERT | VECTOR_LOW);
    smp_call_all(take_interrupts);
    for (unsigned cpu = 0; cpu < smp_count; cpu++) {
        EXPECT(received[cpu] <= 1);
        set |= (uint64_t)received[cpu] << cpu;
        received[cpu] = 0;
    }
    return set;
}

static uint64_t everyone(void)
{
    return smp_count < 64 ? BIT(smp_count) - 1 : UINT64_MAX;
}

static void physical_destination_reaches_one_cpu(void)
{
    for (unsigned cpu = 0; cpu < smp_count; cpu++)
        EXPECT_EQ(receivers(smp_apic_id(cpu), 0), BIT(cpu));
    EXPECT_EQ(receivers(smp_apic_id(smp_count - 1) + 1, 0), 0);
}

static void broadcast_and_shorthands_reach_their_cpus(void)
{
    EXPECT_EQ(receivers(UINT32_MAX, 0), everyone());
    EXPECT_EQ(receivers(smp_apic_id(1), APIC_TO_SELF), BIT(0));
    EXPECT_EQ(receivers(smp_apic_id(1), APIC_TO_ALL), everyone());
    EXPECT_EQ(receivers(smp_apic_id(1), APIC_TO_OTHERS), everyone() & ~BIT(0));
}

static void use_flat_model(void)
{
    apic_write(APIC_DFR, DFR_FLAT);
    apic_write(APIC_LDR, BIT(smp_index()) << APIC_XAPIC_SHIFT);
}

static void flat_logical_destination_is_a_set(void)
{
    smp_call_each(use_flat_model);
    for (uint32_t set = 0; set < BIT(3); set++)
        EXPECT_EQ(receivers(set, APIC_LOGICAL), set);
}

static void lowest_priority_reaches_one_of_the_set(void)
{
    smp_call_each(use_flat_model);

    uint64_t set = receivers(BIT(1) | BIT(2), APIC_LOGICAL | APIC_LOWEST_PRIORITY);
    EXPECT(set == BIT(1) || set == BIT(2));
}

/* Two CPUs to a cluster, from cluster 1. */
static void use_cluster_model(void)
{
    apic_write(APIC_DFR, DFR_CLUSTER);
    apic_write(APIC_LDR, ((smp_index() / 2 + 1) << 4 | BIT(smp_index() % 2)) << APIC_XAPIC_SHIFT);
}

static void cluster_destination_stays_in_its_cluster(void)
{
    smp_call_each(use_cluster_model);
    EXPECT_EQ(receivers(0x13, APIC_LOGICAL), BIT(0) | BIT(1));
    EXPECT_EQ(receivers(0x12, APIC_LOGICAL), BIT(1));
    EXPECT_EQ(receivers(0x21, APIC_LOGICAL), BIT(2));
    EXPECT_EQ(receivers(0x03, APIC_LOGICAL), 0);
}

static uint32_t x2apic_logical_id(unsigned cpu)
{
    return smp_apic_id(cpu) / 16 << 16 | BIT(smp_apic_id(cpu) % 16);
}

static void check_logical_id(void)
{
    EXPECT_EQ(apic_read(APIC_LDR), x2apic_logical_id(smp_index()));
}

static void x2apic_logical_destination_follows_from_the_id(void)
{
    unsigned last = smp_count - 1;

    smp_call_each(check_logical_id);
    EXPECT_EQ(receivers(x2apic_logical_id(0) | x2apic_logical_id(2), APIC_LOGICAL),
              BIT(0) | BIT(2));
    EXPECT_EQ(receivers(x2apic_logical_id(last), APIC_LOGICAL), BIT(last));
    EXPECT_EQ(receivers(x2apic_logical_id(1) | BIT(24), APIC_LOGICAL), 0);
}

static void self_ipi_register_raises_its_vector(void)
{
    trap_set_handler(VECTOR_HIGH, note_without_eoi);
    apic_write(APIC_SELF_IPI, VECTOR_HIGH);
    EXPECT_EQ(deliverable(), 1);
    apic_eoi();
}

static void x2apic_refuses_what_its_registers_do_not_allow(void)
{
    uint64_t value;

    EXPECT_EQ(try_wrmsr(APIC_MSR(APIC_ID), 0), VECTOR_GP);
    EXPECT_EQ(try_wrmsr(APIC_MSR(APIC_LDR), 0), VECTOR_GP);
    EXPECT_EQ(try_wrmsr(APIC_MSR(APIC_EOI), 1), VECTOR_GP);
    EXPECT_EQ(try_wrmsr(APIC_MSR(APIC_TPR), BIT(8)), VECTOR_GP);
    EXPECT_EQ(try_wrmsr(APIC_MSR(APIC_SVR), BIT(32)), VECTOR_GP);
    EXPECT_EQ(try_rdmsr(APIC_MSR(APIC_EOI), &value), VECTOR_GP);
    EXPECT_EQ(try_rdmsr(APIC_MSR(APIC_SELF_IPI), &value), VECTOR_GP);
    EXPECT_EQ(try_rdmsr(APIC_MSR(APIC_DFR), &value), VECTOR_GP);
    EXPECT_EQ(try_rdmsr(APIC_MSR(APIC_ICR_HIGH), &value), VECTOR_GP);
}

static void x2apic_msrs_fault_in_xapic_mode(void)
{
    uint64_t value;

    EXPECT_EQ(try_rdmsr(APIC_MSR(APIC_ID), &value), VECTOR_GP);
    EXPECT_EQ(try_wrmsr(APIC_MSR(APIC_TPR), 0), VECTOR_GP);
}

/* Intel's SDM, vol. 3, "x2APIC State Transitions". */
static void modes_change_only_along_the_allowed_paths(void)
{
    uint64_t disabled = APIC_ADDRESS | APIC_BASE_BSP, xapic = disabled | APIC_BASE_EN;

    apic_write(APIC_TPR, 0x20);
    apic_enable_x2apic();
    EXPECT_EQ(apic_read(APIC_TPR), 0x20);
    EXPECT_EQ(try_wrmsr(MSR_APIC_BASE, xapic), VECTOR_GP);
    EXPECT_EQ(try_wrmsr(MSR_APIC_BASE, disabled | APIC_BASE_EXTD), VECTOR_GP);
    EXPECT_EQ(try_wrmsr(MSR_APIC_BASE, disabled), NO_FAULT);
    EXPECT_EQ(try_wrmsr(MSR_APIC_BASE, xapic | APIC_BASE_EXTD), VECTOR_GP);
    EXPECT_EQ(try_wrmsr(MSR_APIC_BASE, xapic), NO_FAULT);
    apic_enable();
    apic_write(APIC_TPR, 0);
    EXPECT_EQ(apic_id(), smp_apic_id(0));
    EXPECT_EQ(receivers(UINT32_MAX, 0), everyone());
}

static void spoil_state(void)
{
    apic_write(APIC_TPR, 0x30);
    apic_write(APIC_LVT_TIMER, VECTOR_LOW);
    write_dr7(DR7_CLEAR | DR7_LE);
}

static void check_reset_state(void)
{
    struct smp_start_state state = smp_start_state(smp_index());

    EXPECT_EQ(state.cr0 & ~(CR0_CD | CR0_NW), CR0_ET);
    EXPECT_EQ(state.dr7, DR7_CLEAR);
    EXPECT_EQ(apic_read(APIC_TPR), 0);
    EXPECT_EQ(apic_read(APIC_LVT_TIMER), APIC_MASKED);
    check_identity();
}

static void init_and_startup_restart_a_halted_cpu(void)
{
    smp_fork(1, spoil_state);
    smp_join(1);
    smp_start(1);
    smp_fork(1, check_reset_state);
    smp_join(1);
}

static _Atomic bool spinning;

static void spin_forever(void)
{
    spinning = true;
    for (;;)
        asm volatile("");
}

static void init_and_startup_restart_a_spinning_cpu(void)
{
    smp_fork(2, spin_forever);
    EXPECT_SOON(spinning);
    smp_start(2);
    smp_fork(2, check_reset_state);
    smp_join(2);
}

static void return_ball(struct trap_frame *)
{
    unsigned self = smp_index();

    apic_eoi();
    if (++received[self] < RALLY_LENGTH || self == 1)
        apic_send(smp_apic_id(!self), APIC_ASSERT | VECTOR_BALL);
}

/* Both CPUs halt between strokes, so a lost IPI or wake-up stops the rally for good. */
static void no_ipi_of_a_long_rally_is_lost_or_doubled(void)
{
    trap_set_handler(VECTOR_BALL, return_ball);
    apic_send(smp_apic_id(1), APIC_ASSERT | VECTOR_BALL);
    while (received[0] < RALLY_LENGTH)
        wait_for_interrupt();
    smp_call_all(take_interrupts);
    EXPECT_EQ(received[0], RALLY_LENGTH);
    EXPECT_EQ(received[1], RALLY_LENGTH);
    received[0] = received[1] = 0;
}

int guest_main(void)
{
    if (smp_count < 3)
        check_abort("this guest needs three CPUs");
    if (boot_option_has("apic", "x2apic"))
        apic_enable_x2apic();
    smp_start_all();
    RUN(every_cpu_knows_its_id);
    RUN(tpr_and_cr8_are_one_register);
    RUN(tpr_holds_back_its_own_class_and_below);
    RUN(lowering_cr8_releases_an_interrupt);
    RUN(raising_cr8_holds_back_a_pending_interrupt);
    RUN(higher_vector_comes_first_and_blocks_until_eoi);
    RUN(eoi_ends_the_highest_of_nested_interrupts);
    RUN(repeated_vector_is_delivered_once);
    RUN(illegal_vector_shows_in_the_esr);
    RUN(software_disable_masks_the_lvt);
    RUN(physical_destination_reaches_one_cpu);
    RUN(broadcast_and_shorthands_reach_their_cpus);
    RUN(no_ipi_of_a_long_rally_is_lost_or_doubled);
    RUN(init_and_startup_restart_a_halted_cpu);
    RUN(init_and_startup_restart_a_spinning_cpu);
    if (apic_is_x2apic()) {
        RUN(x2apic_logical_destination_follows_from_the_id);
        RUN(self_ipi_register_raises_its_vector);
        RUN(x2apic_refuses_what_its_registers_do_not_allow);
    } else {
        RUN(flat_logical_destination_is_a_set);
        RUN(lowest_priority_reaches_one_of_the_set);
        RUN(cluster_destination_stays_in_its_cluster);
        RUN(x2apic_msrs_fault_in_xapic_mode);
        RUN_IF(cpu_has(FEATURE_X2APIC), modes_change_only_along_the_allowed_paths);
    }
    return check_status();
}

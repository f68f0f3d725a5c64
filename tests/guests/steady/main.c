/*
 * A guest that runs for ever, and notices if anything of its own changes or stops. In each round
 * every CPU loads new state, spins, sends an IPI to the next CPU, halts until its timer fires, and
 * checks the state. It ends at the first failure.
 *
 * A key on the console gets the answer "steady KEY, TSC N", once every CPU has done a whole new
 * round and the 8254 has ticked. `seed=N` sets it apart from its neighbours; `apic=x2apic` works.
 */
#include "tests/guests/steady/state.h"

#define VECTOR_TIMER  0x60
#define VECTOR_RING   0x61
#define VECTOR_PIT    0x62
#define VECTOR_SERIAL 0x63
#define PERIOD_MS     20
#define BUS_KHZ       100000

struct cpu {
    _Atomic uint64_t rounds, ticks, ipis_sent, ipis_received;
    uint64_t last_tsc;
};

static struct cpu cpus[SMP_MAX_CPUS];
static _Atomic uint64_t pit_ticks;
static volatile int question;
static uint64_t seed;
static bool has_deadline_timer;

static struct cpu *self(void)
{
    return &cpus[smp_index()];
}

static void on_timer(struct trap_frame *)
{
    self()->ticks++;
    apic_eoi();
}

static void on_ring(struct trap_frame *)
{
    self()->ipis_received++;
    apic_eoi();
}

static void on_pit(struct trap_frame *)
{
    pit_ticks++;
    apic_eoi();
}

static void on_serial(struct trap_frame *)
{
    for (int key = console_poll(); key >= 0; key = console_poll())
        question = key;
    apic_eoi();
}

/* Nothing else rearms these timers, so a CPU whose timer gets lost stops for good. */
static bool uses_deadline(void)
{
    return has_deadline_timer && smp_index() % 2;
}

static void start_timer(void)
{
    apic_write(APIC_TIMER_DIVIDE, APIC_DIVIDE_BY_1);
    apic_write(APIC_LVT_TIMER,
               (uses_deadline() ? APIC_TSC_DEADLINE : APIC_PERIODIC) | VECTOR_TIMER);
    if (!uses_deadline())
        apic_write(APIC_TIMER_INITIAL, PERIOD_MS * BUS_KHZ);
}

static void wait_for_tick(void)
{
    uint64_t ticks = self()->ticks;

    if (uses_deadline())
        wrmsr(MSR_TSC_DEADLINE, clock_after_ms(PERIOD_MS));
    while (self()->ticks == ticks)
        wait_for_interrupt();
}

/* With no exit of its own, so that the guest also loses its CPU against its will. */
static void spin(void)
{
    uint64_t end = clock_after_ms(1);

    sti();
    while (rdtsc() < end)
        continue;
    cli();
}

static void pass_time(void)
{
    unsigned next = (smp_index() + 1) % smp_count;
    uint64_t deadline = clock_after_ms(CLOCK_PATIENCE_MS);

    spin();
    self()->ipis_sent++;
    apic_send(smp_apic_id(next), APIC_ASSERT | VECTOR_RING);
    do
        wait_for_tick();
    while (cpus[next].ipis_received < self()->ipis_sent && rdtsc() < deadline);
    EXPECT_EQ(cpus[next].ipis_received, self()->ipis_sent);

    uint64_t now = rdtsc();
    EXPECT(now > self()->last_tsc);
    self()->last_tsc = now;
}

static bool is_mine(const struct part *part)
{
    return !part->boot_cpu_only || smp_index() == 0;
}

static void do_round(void)
{
    uint64_t stamp =
        (seed << 48 | (uint64_t)smp_index() << 40 | self()->rounds) * 0xd1342543de82ef95;

    stamp ^= stamp >> 32;
    for (size_t i = 0; i < state_part_count; i++) {
        if (is_mine(&state_parts[i]))
            state_parts[i].load(stamp);
    }
    pass_time();
    for (size_t i = 0; i < state_part_count; i++) {
        if (is_mine(&state_parts[i]))
            state_parts[i].check(stamp);
    }
    if (check_status())
        guest_exit(check_status());
    self()->rounds++;
}

static void work(void)
{
    state_prepare_cpu(seed);
    start_timer();
    for (;;)
        do_round();
}

static void work_until_all_have_advanced(void)
{
    uint64_t earlier_pit_ticks = pit_ticks, wanted[SMP_MAX_CPUS];
    unsigned count = smp_count;

    for (unsigned cpu = 0; cpu < count; cpu++)
        wanted[cpu] = cpus[cpu].rounds + 2;
    for (unsigned cpu = 0; cpu < count; cpu++) {
        while (cpus[cpu].rounds < wanted[cpu] || pit_ticks == earlier_pit_ticks)
            do_round();
    }
}

static void start_devices(void)
{
    trap_set_handler(VECTOR_PIT, on_pit);
    trap_set_handler(VECTOR_SERIAL, on_serial);
    pit_program(0, PIT_RATE_GENERATOR, PIT_TICKS(2 * PERIOD_MS));
    ioapic_route(acpi_isa_pin(PIT_IRQ), smp_apic_id(smp_count - 1), VECTOR_PIT);
    ioapic_route(acpi_isa_pin(COM1_IRQ), smp_apic_id(0), APIC_LEVEL | VECTOR_SERIAL);
    outb(COM1 + UART_MCR, MCR_OUT2);
    outb(COM1 + UART_IER, IER_RECEIVED);
}

int guest_main(void)
{
    seed = boot_number("seed", 0);
    has_deadline_timer = cpu_has(FEATURE_TSC_DEADLINE);
    if (boot_option_has("apic", "x2apic"))
        apic_enable_x2apic();
    trap_set_handler(VECTOR_TIMER, on_timer);
    trap_set_handler(VECTOR_RING, on_ring);
    smp_start_all();
    start_devices();
    state_prepare_cpu(seed);
    start_timer();
    for (unsigned cpu = 1; cpu < smp_count; cpu++)
        smp_fork(cpu, work);
    work_until_all_have_advanced();
    printf("steady on %u CPUs\n", smp_count);

    for (;;) {
        while (!question)
            do_round();

        int key = question;
        question = 0;
        work_until_all_have_advanced();
        printf("steady %c, TSC %lu\n", key, rdtsc());
    }
}

#include "arch/x86/smp.h"

#include "arch/x86/alarm.h"
#include "arch/x86/apic.h"
#include "arch/x86/instructions.h"
#include "arch/x86/memory.h"
#include "arch/x86/paging.h"
#include "arch/x86/percpu.h"
#include "arch/x86/processor.h"
#include "arch/x86/tsc.h"
#include "hv/host.h"
#include "hv/lib/log.h"
#include "hv/lib/spinlock.h"
#include "hv/lib/string.h"

/* SDM vol. 3, "Typical BSP Initialization Sequence". */
#define INIT_DELAY    (10 * NS_PER_MS)
#define STARTUP_DELAY (200 * NS_PER_US)

#define START_PATIENCE (10 * NS_PER_SECOND)
#define STOP_PATIENCE  (2 * NS_PER_SECOND)

#define NO_CPU    0 /* the boot CPU makes its own calls */
#define EVERY_CPU MAX_CPUS

/* start.asm's real-mode code, and the two fields that it needs filled in. */
struct trampoline {
    uint8_t jump[4];
    uint32_t page_table, target;
    uint8_t rest[180];
};

extern const struct trampoline start_trampoline;
extern const char start_other_cpu[];

/* For start.asm. */
NORETURN void smp_enter(void);
extern uint64_t smp_starting_stack;
uint64_t smp_starting_stack;

static unsigned cpu_count = 1;

/* Between the boot CPU and the one CPU that is starting. Each hands over by setting `step`. */
static struct {
    struct percpu *cpu;
    uint64_t tsc_adjust, tsc;
    _Atomic enum {
        CALLED,
        READY,
        TSC_ASKED,
        TSC_GIVEN
    } step;
} starting;

static struct {
    void (*function)(void);
    _Atomic unsigned cpu;
} call;

static _Atomic(struct percpu *) stopper;
static _Atomic bool stopped[MAX_CPUS];

unsigned host_cpu_count(void)
{
    return cpu_count;
}

static bool has_tsc_adjust(void)
{
    return host_cpuid(CPUID_STRUCTURED, 0).ebx & CPUID_7_EBX_TSC_ADJUST;
}

static NORETURN void serve_calls(unsigned self)
{
    for (;;) {
        unsigned called = call.cpu;

        if (called != self && called != EVERY_CPU) {
            host_idle();
            continue;
        }
        call.function();
        ASSERT(called == self);
        call.cpu = NO_CPU;
    }
}

void smp_enter(void)
{
    struct percpu *cpu = starting.cpu;

    percpu_load(cpu);
    processor_init();
    apic_init();
    alarm_init();

    /* All TSCs leave reset together; firmware that has moved one shows it here. */
    if (has_tsc_adjust() && rdmsr(MSR_TSC_ADJUST) != starting.tsc_adjust)
        wrmsr(MSR_TSC_ADJUST, starting.tsc_adjust);
    starting.step = READY;
    while (starting.step != TSC_ASKED)
        cpu_relax();
    starting.tsc = rdtsc_ordered();
    starting.step = TSC_GIVEN;
    serve_calls(cpu->index);
}

static void send(uint32_t apic_id, enum apic_delivery_mode mode, uint8_t vector)
{
    apic_send(apic_id, field_make(mode, APIC_DELIVERY_MODE) | APIC_ICR_ASSERT | vector);
}

static bool is_ready_within(uint64_t ns)
{
    for (uint64_t end = tsc_after(ns); starting.step != READY && rdtsc() < end;)
        cpu_relax();
    return starting.step == READY;
}

/* The other CPU reads its TSC between two readings of ours. */
static void check_tsc(unsigned cpu)
{
    uint64_t before = rdtsc_ordered();

    starting.step = TSC_ASKED;
    while (starting.step != TSC_GIVEN)
        cpu_relax();

    uint64_t after = rdtsc_ordered();

    if (starting.tsc < before || starting.tsc > after)
        log_message("the TSC of CPU %u is at least %lu ticks off: guests will see time jump", cpu,
                    starting.tsc < before ? before - starting.tsc : starting.tsc - after);
}

static void start_cpu(uint32_t apic_id, unsigned node, hpa_t page)
{
    starting.cpu = percpu_create(cpu_count, apic_id, node);
    starting.step = CALLED;
    smp_starting_stack = starting.cpu->stacks.top[STACK_MAIN];

    struct trampoline *trampoline = hpa_to_pointer(page);

    *trampoline = start_trampoline;
    trampoline->page_table = page_table_root(paging_table()).raw;
    trampoline->target = (uintptr_t)start_other_cpu;

    send(apic_id, APIC_STARTUP, page.raw / PAGE_SIZE);
    if (!is_ready_within(STARTUP_DELAY))
        send(apic_id, APIC_STARTUP, page.raw / PAGE_SIZE);
    if (is_ready_within(START_PATIENCE)) {
        check_tsc(cpu_count++);
        return;
    }
    /* It must not wake later, and take the next CPU's place. */
    send(apic_id, APIC_INIT, 0);
    tsc_delay(INIT_DELAY);
    log_message("the CPU with APIC ID %u does not start: going on without it", apic_id);
}

static bool is_reachable(uint32_t apic_id)
{
    return apic_is_x2apic() || apic_id < XAPIC_BROADCAST;
}

static void reset_others(const struct madt_cpus *cpus)
{
    unsigned unreachable = 0;

    for (unsigned i = 1; i < cpus->count; i++) {
        if (is_reachable(cpus->apic_ids[i]))
            send(cpus->apic_ids[i], APIC_INIT, 0);
        else
            unreachable++;
    }
    if (unreachable)
        log_message("CPUs with APIC IDs above 254 need x2APIC: going on without %u", unreachable);
    tsc_delay(INIT_DELAY);
}

void smp_start(const struct madt_cpus *cpus, const struct numa *numa)
{
    hpa_t page = memory_low_page();

    percpu_of(0)->apic_id = cpus->apic_ids[0];
    percpu_of(0)->node = numa_node_of_cpu(numa, cpus->apic_ids[0]);
    if (cpus->count == 1)
        return;
    if (!page.raw) {
        log_message("other CPUs need RAM below 640K to start in: going on without them");
        return;
    }

    /* The page is only borrowed: the boot loader may have filled all low memory. */
    struct trampoline *borrowed = hpa_to_pointer(page), saved = *borrowed;

    starting.tsc_adjust = has_tsc_adjust() ? rdmsr(MSR_TSC_ADJUST) : 0;
    reset_others(cpus);
    for (unsigned i = 1; i < cpus->count; i++) {
        if (is_reachable(cpus->apic_ids[i]))
            start_cpu(cpus->apic_ids[i], numa_node_of_cpu(numa, cpus->apic_ids[i]), page);
    }
    *borrowed = saved;
}

void smp_call_all(void (*function)(void))
{
    function();
    call.function = function;
    for (unsigned cpu = 1; cpu < cpu_count; cpu++) {
        call.cpu = cpu;
        host_kick(cpu);
        while (call.cpu != NO_CPU)
            cpu_relax();
    }
}

void smp_run_all(void (*function)(void))
{
    call.function = function;
    call.cpu = EVERY_CPU;
    for (unsigned cpu = 1; cpu < cpu_count; cpu++)
        host_kick(cpu);
    function();
    panic("the function given to smp_run_all() has returned");
}

void smp_stop_if_asked(void)
{
    if (!stopper || stopper == this_cpu())
        return;
    stopped[this_cpu_index()] = true;
    halt_for_ever();
}

/* An NMI reaches a CPU that spins with interrupts off, and one that runs a guest. */
void smp_stop_others(void)
{
    struct percpu *first = NULL;

    if (!atomic_compare_exchange_strong(&stopper, &first, this_cpu()) || cpu_count == 1) {
        smp_stop_if_asked();
        return;
    }
    stopped[this_cpu_index()] = true;
    for (unsigned cpu = 0; cpu < cpu_count; cpu++) {
        if (!stopped[cpu])
            send(percpu_of(cpu)->apic_id, APIC_NMI, 0);
    }

    uint64_t end = tsc_after(STOP_PATIENCE);

    for (unsigned cpu = 0; cpu < cpu_count; cpu++) {
        while (!stopped[cpu] && rdtsc() < end)
            cpu_relax();
    }
}

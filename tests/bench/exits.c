/*
 * Times the operations that make a guest exit. For each it prints one of:
 *
 *   bench NAME tag=T cycles=C ns=D    the mean of `rounds=N` runs, by the TSC
 *   bench NAME absent                 this machine cannot do it
 *
 * It also runs each one SAMPLES times between the markers T and T + 1, for the emulator to count.
 * All waiting is done by spinning without PAUSE, so that none of it runs in the hypervisor.
 */
#include "tests/bench/marker.h"
#include "tests/guests/runtime/guest.h"
#include "tests/guests/runtime/hypercall.h"

#define DEFAULT_ROUNDS 1000
#define SAMPLES        101
#define NS_PER_MS      1000000

#define VECTOR_IPI   0x40
#define VECTOR_TIMER 0x41
#define RECEIVER     1

/* Long enough that no hypervisor finds the deadline past while it still arms the timer. */
#define TIMER_DELAY_CYCLES 20000

struct operation {
    const char *name;
    bool (*prepare)(void); /* returns whether the machine can do it */
    uint64_t (*run)(void); /* returns the cycles that it spent waiting on purpose */
};

static bool intel;
static uint32_t receiver_id;
static volatile bool receiver_running, finished, delivered;

static void on_interrupt(struct trap_frame *)
{
    apic_eoi();
    delivered = true;
}

static void await_delivery(void)
{
    while (!delivered)
        continue;
    delivered = false;
}

static void receive_until_finished(void)
{
    sti();
    receiver_running = true;
    while (!finished)
        continue;
}

static bool prepare_cpuid(void)
{
    return true;
}

static uint64_t run_cpuid(void)
{
    cpuid(0, 0);
    return 0;
}

/* CPUID's hypervisor bit does not tell: QEMU sets it on a machine that has no hypercalls. */
static bool prepare_hypercall(void)
{
    uint64_t number = TRANSOM_CALL_VERSION;

    intel = cpu_is_intel();
    if (intel)
        asm volatile(TRY("vmcall") : "+a"(number)::"memory");
    else
        asm volatile(TRY("vmmcall") : "+a"(number)::"memory");
    return trap_take_fault().vector == NO_FAULT;
}

/* Other hypervisors refuse this number, which is their shortest path. */
static uint64_t run_hypercall(void)
{
    hypercall(intel, TRANSOM_CALL_VERSION);
    return 0;
}

static bool prepare_ipi(void)
{
    trap_set_handler(VECTOR_IPI, on_interrupt);
    return receiver_running;
}

static uint64_t run_ipi(void)
{
    apic_send(receiver_id, APIC_ASSERT | VECTOR_IPI);
    await_delivery();
    return 0;
}

static bool prepare_timer(void)
{
    if (!cpu_has(FEATURE_TSC_DEADLINE))
        return false;
    trap_set_handler(VECTOR_TIMER, on_interrupt);
    apic_write(APIC_LVT_TIMER, APIC_TSC_DEADLINE | VECTOR_TIMER);
    /* In xAPIC mode, nothing else orders that write before the WRMSR of the deadline. */
    asm volatile("mfence" ::: "memory");
    return true;
}

static uint64_t run_timer(void)
{
    uint64_t deadline = rdtsc() + TIMER_DELAY_CYCLES;

    wrmsr(MSR_TSC_DEADLINE, deadline);

    uint64_t armed = rdtsc();
    await_delivery();
    return armed < deadline ? deadline - armed : 0;
}

static const struct operation operations[] = {
    {"cpuid", prepare_cpuid, run_cpuid},
    {"hypercall", prepare_hypercall, run_hypercall},
    {"ipi", prepare_ipi, run_ipi},
    {"timer", prepare_timer, run_timer},
};

static uint64_t mean_cycles(const struct operation *operation, uint64_t rounds)
{
    uint64_t waited = 0, start = rdtsc();

    for (uint64_t i = 0; i < rounds; i++)
        waited += operation->run();
    return (rdtsc() - start - waited) / rounds;
}

static void measure(const struct operation *operation, uint8_t tag, uint64_t rounds)
{
    if (!operation->prepare()) {
        printf("bench %s absent\n", operation->name);
        return;
    }
    mean_cycles(operation, rounds); /* warms caches, and lets the host place the vCPUs */

    uint64_t cycles = mean_cycles(operation, rounds);
    for (unsigned i = 0; i < SAMPLES; i++) {
        marker(tag);
        operation->run();
        marker(tag + 1);
    }
    printf("bench %s tag=%u cycles=%lu ns=%lu\n", operation->name, tag, cycles,
           cycles * NS_PER_MS / clock_tsc_khz());
}

/* The receiver spins throughout: if it halted, its CPU would idle in the hypervisor's code. */
static void start_receiver(void)
{
    smp_start(RECEIVER);
    receiver_id = smp_apic_id(RECEIVER);
    smp_fork(RECEIVER, receive_until_finished);
    if (!EXPECT_SOON(receiver_running))
        check_abort("the second CPU does not run");
}

int guest_main(void)
{
    uint64_t rounds = boot_number("rounds", DEFAULT_ROUNDS);

    if (rounds == 0)
        check_abort("rounds must be at least 1");
    if (cpu_has(FEATURE_X2APIC))
        apic_enable_x2apic();
    if (smp_count > RECEIVER)
        start_receiver();
    printf("bench tsc_khz=%lu x2apic=%u\n", clock_tsc_khz(), apic_is_x2apic());

    sti();
    for (unsigned i = 0; i < ARRAY_SIZE(operations); i++)
        measure(&operations[i], 2 * i, rounds);
    finished = true;
    printf("bench done\n");
    return 0;
}

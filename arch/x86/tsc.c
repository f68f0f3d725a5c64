#include "arch/x86/tsc.h"

#include "arch/x86/instructions.h"
#include "hv/host.h"
#include "hv/lib/log.h"
#include "hv/lib/scale.h"
#include "hv/lib/spinlock.h"

#define PM_TIMER_HZ 3579545

#define PIT_HZ              1193182
#define PIT_COUNTER_2       0x42
#define PIT_CONTROL         0x43
#define PIT_2_LATCH         0x80
#define PIT_2_RATE_MODE     0xb4
#define PORT_B              0x61
#define PORT_B_GATE_2       BIT(0)
#define PORT_B_NMI_DISABLES BITS(3, 2)

#define MEASURED_PER_SECOND 20
#define SAMPLE_TRIES        8
#define MEASURE_TRIES       20
#define DEAD_AFTER_READS    100000
#define CLAIM_TOLERANCE     500 /* one part in so many */

/* A counter of known rate that counts up. */
struct reference {
    uint32_t (*read)(void);
    uint32_t mask, hz;
};

struct measurement {
    uint64_t ticks, counts;
    uint64_t longest_gap; /* in ticks, between two reads */
};

static uint16_t pm_timer_port;
static uint64_t ticks_per_second;
static struct scale ns_to_ticks;

uint64_t host_now(void)
{
    return rdtsc();
}

uint64_t host_ticks_per_second(void)
{
    return ticks_per_second;
}

uint64_t tsc_after(uint64_t ns)
{
    return rdtsc() + scale_apply(ns_to_ticks, ns);
}

void tsc_delay(uint64_t ns)
{
    for (uint64_t end = tsc_after(ns); rdtsc() < end;)
        cpu_relax();
}

/* An SMI can fall between the readings of the two clocks, so the quickest of a few counts. */
struct tsc_sample tsc_sample(uint32_t (*read_counter)(void))
{
    struct tsc_sample best = {0};
    uint64_t narrowest = UINT64_MAX;

    for (unsigned i = 0; i < SAMPLE_TRIES; i++) {
        uint64_t before = rdtsc_ordered();
        uint32_t count = read_counter();
        uint64_t width = rdtsc_ordered() - before;

        if (width < narrowest) {
            narrowest = width;
            best = (struct tsc_sample){before + width / 2, count};
        }
    }
    return best;
}

static uint32_t read_pm_timer(void)
{
    return inl(pm_timer_port);
}

static uint32_t read_pit(void)
{
    outb(PIT_CONTROL, PIT_2_LATCH);

    uint32_t low = inb(PIT_COUNTER_2);

    return ~(inb(PIT_COUNTER_2) << 8 | low);
}

/* Counter 2 then runs through all 65,536 values, with the speaker off. */
static void start_pit(void)
{
    outb(PORT_B, (inb(PORT_B) & PORT_B_NMI_DISABLES) | PORT_B_GATE_2);
    outb(PIT_CONTROL, PIT_2_RATE_MODE);
    outb(PIT_COUNTER_2, 0);
    outb(PIT_COUNTER_2, 0);
}

static bool is_running(const struct reference *reference)
{
    uint32_t first = reference->read();

    for (unsigned i = 0; i < DEAD_AFTER_READS; i++) {
        if (reference->read() != first)
            return true;
    }
    return false;
}

static struct measurement measure_once(const struct reference *reference)
{
    struct measurement result = {0};
    struct tsc_sample last = tsc_sample(reference->read);

    while (result.counts < reference->hz / MEASURED_PER_SECOND) {
        struct tsc_sample next = tsc_sample(reference->read);

        result.ticks += next.tsc - last.tsc;
        result.counts += (next.count - last.count) & reference->mask;
        result.longest_gap = MAX(result.longest_gap, next.tsc - last.tsc);
        last = next;
    }
    return result;
}

static uint64_t measure_against(const struct reference *reference)
{
    struct measurement result;
    unsigned tries = 0;

    /* In a long gap the counter may have gone all the way round. */
    do
        result = measure_once(reference);
    while (result.longest_gap * result.counts > reference->mask / 4 * result.ticks &&
           ++tries < MEASURE_TRIES);
    return result.ticks * reference->hz / result.counts;
}

uint64_t tsc_measure(uint16_t pm_timer)
{
    static const struct reference acpi = {read_pm_timer, BITS(23, 0), PM_TIMER_HZ};
    static const struct reference pit = {read_pit, BITS(15, 0), PIT_HZ};

    pm_timer_port = pm_timer;
    if (pm_timer && is_running(&acpi))
        return measure_against(&acpi);
    start_pit();
    return is_running(&pit) ? measure_against(&pit) : 0;
}

/* A true claim is more exact than a short measurement, but not every claim is true. */
uint64_t tsc_choose_rate(uint64_t claimed, uint64_t measured)
{
    uint64_t difference = MAX(claimed, measured) - MIN(claimed, measured);

    return !measured || difference <= measured / CLAIM_TOLERANCE ? claimed : measured;
}

/* The base frequency is only nominal, so it is a last resort. */
static uint64_t claimed_rate(bool need_any)
{
    struct cpuid_result ratio = host_cpuid(CPUID_TSC, 0);

    if (ratio.eax && ratio.ebx && ratio.ecx)
        return (uint64_t)ratio.ecx * ratio.ebx / ratio.eax;
    return need_any ? (host_cpuid(CPUID_FREQUENCY, 0).eax & BITS(15, 0)) * 1000000 : 0;
}

void tsc_init(uint16_t pm_timer)
{
    uint64_t measured = tsc_measure(pm_timer);

    ticks_per_second = tsc_choose_rate(claimed_rate(!measured), measured);
    if (!ticks_per_second)
        panic("the TSC's rate is unknown: CPUID does not give it, and no PM timer or 8254 runs");
    ns_to_ticks = scale_between(NS_PER_SECOND, ticks_per_second);

    /* Hypervisors and emulators hide the bit, though their TSC is steady. */
    if (!(host_cpuid(CPUID_INVARIANCE, 0).edx & CPUID_INVARIANT_TSC) &&
        !(host_cpuid(CPUID_FEATURES, 0).ecx & CPUID_1_ECX_HYPERVISOR))
        log_message("this CPU's TSC is not invariant: clocks may drift");
}

#include "arch/x86/alarm.h"

#include "arch/x86/apic.h"
#include "arch/x86/instructions.h"
#include "arch/x86/interrupts.h"
#include "arch/x86/tsc.h"
#include "hv/host.h"
#include "hv/lib/scale.h"

#define DIVIDE_BY_1      0xb
#define CALIBRATION_TIME (20 * NS_PER_MS)

static bool tsc_deadline;
static struct scale ticks_to_counts;

bool alarm_is_tsc_deadline(void)
{
    return tsc_deadline;
}

/* A deadline beyond the counter's reach rings early. A count of 0 stops the timer. */
static NOINLINE void set_one_shot(uint64_t deadline)
{
    uint64_t now = rdtsc();
    uint64_t counts = deadline > now ? scale_apply(ticks_to_counts, deadline - now) : 0;

    apic_write(APIC_TIMER_INITIAL, deadline == NEVER ? 0 : MIN(counts, UINT32_MAX - 1) + 1);
}

void host_set_alarm(uint64_t deadline)
{
    /* A deadline of 0 disarms the timer. Adding a tick turns NEVER into that, and 0 into 1. */
    if (likely(tsc_deadline))
        wrmsr(MSR_TSC_DEADLINE, deadline + 1);
    else
        set_one_shot(deadline);
}

static uint32_t read_count(void)
{
    return apic_read(APIC_TIMER_CURRENT);
}

static void calibrate(void)
{
    apic_write(APIC_TIMER_DIVIDE, DIVIDE_BY_1);
    apic_write(APIC_TIMER_INITIAL, UINT32_MAX);

    struct tsc_sample first = tsc_sample(read_count);

    tsc_delay(CALIBRATION_TIME);

    struct tsc_sample last = tsc_sample(read_count);

    apic_write(APIC_TIMER_INITIAL, 0);
    if (last.count >= first.count)
        panic("the local APIC's timer does not run");
    ticks_to_counts = scale_between(last.tsc - first.tsc, first.count - last.count);
}

void alarm_choose_mode(void)
{
    tsc_deadline = cpuid(CPUID_FEATURES, 0).ecx & CPUID_1_ECX_TSC_DEADLINE;
    if (!tsc_deadline)
        calibrate();
}

void alarm_init(void)
{
    enum apic_timer_mode mode = tsc_deadline ? APIC_TIMER_TSC_DEADLINE : APIC_TIMER_ONE_SHOT;

    apic_write(APIC_TIMER_INITIAL, 0);
    apic_write(APIC_TIMER_DIVIDE, DIVIDE_BY_1);
    apic_write(APIC_LVT_TIMER, VECTOR_TIMER | field_make(mode, APIC_LVT_TIMER_MODE));
    /* Or the first deadline could overtake an xAPIC's change of mode, and be lost. */
    mfence();
}

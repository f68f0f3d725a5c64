#include "tests/guests/runtime/guest.h"

#define CALIBRATION_TICKS (PM_TIMER_HZ / 50)
#define SAMPLE_ATTEMPTS   8

struct sample {
    uint64_t tsc;
    uint32_t count;
};

uint32_t clock_pm_timer(void)
{
    static uint16_t port;

    if (!port)
        port = ((const struct acpi_fadt *)acpi_find("FACP"))->pm_tmr_blk;
    return inl(port) & PM_TIMER_MASK;
}

/* A vCPU can lose its CPU between two reads, so keep the attempt that took the least time. */
static struct sample take_sample(uint32_t (*counter)(void))
{
    struct sample best = {0};
    uint64_t shortest = UINT64_MAX;

    for (unsigned i = 0; i < SAMPLE_ATTEMPTS; i++) {
        uint64_t before = rdtsc();
        uint32_t count = counter();
        uint64_t duration = rdtsc() - before;

        if (duration < shortest) {
            shortest = duration;
            best = (struct sample){before + duration / 2, count};
        }
    }
    return best;
}

uint64_t clock_measure(uint32_t (*counter)(void), uint32_t mask, uint32_t ticks, uint64_t scale)
{
    struct sample first = take_sample(counter);

    while (((counter() - first.count) & mask) < ticks)
        pause();

    struct sample last = take_sample(counter);
    return (last.tsc - first.tsc) * scale / ((last.count - first.count) & mask);
}

uint64_t clock_tsc_khz(void)
{
    static uint64_t khz;

    if (!khz)
        khz = clock_measure(clock_pm_timer, PM_TIMER_MASK, CALIBRATION_TICKS, PM_TIMER_HZ) / 1000;
    return khz;
}

uint64_t clock_after_ms(uint64_t milliseconds)
{
    uint64_t ticks = milliseconds * clock_tsc_khz();

    return rdtsc() + ticks;
}

void clock_delay_ms(uint64_t milliseconds)
{
    uint64_t deadline = clock_after_ms(milliseconds);

    while (rdtsc() < deadline)
        pause();
}

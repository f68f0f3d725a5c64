/* Time, by the TSC. */
#pragma once

#include "tests/guests/runtime/check.h"
#include "tests/guests/runtime/x86.h"

#define PM_TIMER_HZ   3579545
#define PM_TIMER_MASK 0xffffff

/* Generous, because a vCPU may have to wait for many others before it runs. */
#define CLOCK_PATIENCE_MS 20000

/* Spins until the condition holds. Fails the test, and returns false, if it never does. */
#define EXPECT_SOON(condition)                                                                     \
    ({                                                                                             \
        uint64_t deadline_ = clock_after_ms(CLOCK_PATIENCE_MS);                                    \
        bool holds_, late_;                                                                        \
        do {                                                                                       \
            late_ = rdtsc() > deadline_;                                                           \
            pause();                                                                               \
            holds_ = (condition);                                                                  \
        } while (!holds_ && !late_);                                                               \
        check_true(holds_, #condition, __LINE__);                                                  \
    })

uint32_t clock_pm_timer(void);

/* How many TSC ticks a counter's tick takes, times `scale`, over at least `ticks` of them. */
uint64_t clock_measure(uint32_t (*counter)(void), uint32_t mask, uint32_t ticks, uint64_t scale);

/* The TSC's rate according to the PM timer. The first call measures it. */
uint64_t clock_tsc_khz(void);

uint64_t clock_after_ms(uint64_t milliseconds);
void clock_delay_ms(uint64_t milliseconds);

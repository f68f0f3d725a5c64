/* The MC146818 real-time clock and its CMOS RAM.
 *
 * `wall` is wall time in nanoseconds since 1970. The time registers are brought forward by as much
 * as it has moved, so they show it until the guest sets them, and keep the offset afterwards.
 *
 * The owner serializes all calls, and looks at rtc_irq() and rtc_deadline() after each. */
#pragma once

#include "hv/lib/state.h"

#define RTC_BYTES 128

struct rtc {
    uint8_t cmos[RTC_BYTES];
    uint64_t updated; /* the wall time that the registers stand at */
    uint32_t phase;   /* added to wall time, gives whole seconds at the updates */
    uint8_t index;
};

extern const struct state_table rtc_state;

void rtc_init(struct rtc *rtc);

/* Brings the time and the interrupt flags up to date. Call it before rtc_read() and rtc_write(). */
void rtc_advance(struct rtc *rtc, uint64_t wall);

void rtc_select(struct rtc *rtc, uint8_t index);
uint8_t rtc_read(struct rtc *rtc);
void rtc_write(struct rtc *rtc, uint8_t value);

bool rtc_irq(const struct rtc *rtc);

/* The wall time at which the interrupt rises, or NEVER; also NEVER while it is high. */
uint64_t rtc_deadline(const struct rtc *rtc);

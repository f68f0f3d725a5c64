/* The 8254, the RTC, and the ports that end or reset a PC. */
#pragma once

#include "tests/guests/runtime/x86.h"

#define EXIT_PORT          0xf4
#define RESET_PORT         0xcf9
#define RESET_PORT_RESET   6
#define PM1_CONTROL_SLP_EN BIT(13)

#define PIT_IRQ            0
#define PIT_TICKS(ms)      (1193182 * (ms) / 1000)
#define PIT_COUNTER(n)     (0x40 + (n))
#define PIT_CONTROL        0x43
#define PIT_LOW_THEN_HIGH  0x30
#define PIT_ONE_SHOT       0
#define PIT_RATE_GENERATOR 2

#define RTC_INDEX 0x70
#define RTC_DATA  0x71

static inline void pit_program(unsigned counter, unsigned mode, uint16_t ticks)
{
    outb(PIT_CONTROL, counter << 6 | PIT_LOW_THEN_HIGH | mode << 1);
    outb(PIT_COUNTER(counter), ticks);
    outb(PIT_COUNTER(counter), ticks >> 8);
}

static inline uint8_t rtc_read(uint8_t index)
{
    outb(RTC_INDEX, index);
    return inb(RTC_DATA);
}

static inline void rtc_write(uint8_t index, uint8_t value)
{
    outb(RTC_INDEX, index);
    outb(RTC_DATA, value);
}

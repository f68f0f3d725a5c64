/* Binary-coded decimal of up to four digits, as the 8254 and the RTC use it. */
#pragma once

#include "hv/lib/base.h"

static inline unsigned from_bcd(uint16_t bcd)
{
    return (bcd >> 12) * 1000 + (bcd >> 8 & 0xf) * 100 + (bcd >> 4 & 0xf) * 10 + (bcd & 0xf);
}

static inline uint16_t to_bcd(unsigned value)
{
    return value / 1000 % 10 << 12 | value / 100 % 10 << 8 | value / 10 % 10 << 4 | value % 10;
}

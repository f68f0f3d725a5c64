/* host_wall_time(): the CMOS clock, taken as UTC and read once at boot, plus the TSC since then. */
#pragma once

#include "arch/x86/fadt.h"

/* On the boot CPU, once the TSC's rate is known. */
void wall_clock_init(const struct fadt *fadt);

/* The clock's registers. `century` is 0 if it has none. */
struct cmos_time {
    uint8_t second, minute, hour, day, month, year, century, status_b;
};

/* Seconds since 1970, or 0 if the registers hold no date. */
uint64_t wall_clock_decode(struct cmos_time time);

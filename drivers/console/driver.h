/* The physical console: hv/host.h's console calls over a 16550, and a path to it that needs no
 * interrupts, for booting and for panics. */
#pragma once

#include "hv/lib/base.h"

/* Turns the UART's interrupts on. They go to CPU 0, and end in console_interrupt(). */
void console_driver_start(void);

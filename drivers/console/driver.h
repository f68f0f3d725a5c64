/* The physical console: hv/host.h's console calls over a 16550, and a path to it that needs no
 * interrupts, for booting and for panics. */
#pragma once

#include "hv/lib/format.h"

/* `number` is 1 to 4, for COM1 to COM4. If that UART is absent, the first that answers is taken.
 * Output before this call opens COM1. */
void console_driver_open(unsigned number);

/* If the COM port at `base` is not the console, tells whoever watches it where the console is. */
void console_driver_leave_hint(uint16_t base);

/* Turns the UART's interrupts on. They go to CPU 0, and end in console_interrupt(), after which
 * none comes until a read or a write has been short again. */
void console_driver_start(void);

/* Writes out the log, waiting for the UART. From any CPU, while nothing else reads the log. */
void console_driver_show_log(void);

/* The rest take no lock: they are for the last CPU that runs. All wait for the UART. */
void console_driver_show_last_log(void);
void console_driver_end_line(void);
struct sink *console_driver_sink(void);

/* Returns when the last bit has left. */
void console_driver_drain(void);

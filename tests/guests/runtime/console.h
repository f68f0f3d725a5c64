/* COM1, polled. A lock keeps the output of one printf() together; an NMI handler must not print. */
#pragma once

#include <stdarg.h>

#define COM1         0x3f8
#define COM1_IRQ     4
#define UART_DATA    0
#define UART_IER     1
#define UART_IIR     2
#define UART_LCR     3
#define UART_MCR     4
#define UART_LSR     5
#define UART_SCRATCH 7

#define IER_RECEIVED  0x01
#define IER_THR_EMPTY 0x02
#define MCR_OUT2      0x08

void console_init(void);

/* Knows %c, %s, %d, %u and %x, with the flags # and 0, a width, and l, ll or z. Ring 0 only. */
__attribute__((format(printf, 1, 2))) void printf(const char *format, ...);

/* Returns the next byte that was typed, or -1. */
int console_poll(void);

/* Waits until the last byte has left the UART. */
void console_flush(void);

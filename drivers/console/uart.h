/* A 16550 at an I/O port, at 115200 baud, 8N1. Its user does the locking. */
#pragma once

#include "hv/lib/base.h"

enum uart_port_register {
    UART_PORT_DATA = 0,
    UART_PORT_IER = 1,
    UART_PORT_IIR = 2, /* FCR when written */
    UART_PORT_LCR = 3,
    UART_PORT_MCR = 4,
    UART_PORT_LSR = 5,
};

/* The IER's bits. */
#define UART_ON_INPUT 0x1
#define UART_ON_ROOM  0x2

struct uart_port {
    uint16_t base;
    unsigned fifo_size; /* 0 if there is no UART: then output is dropped, and no input comes */
    bool stalled;       /* the transmitter has run out our patience, and has not moved since */
};

/* Leaves its interrupts off. False if nothing answers at `base`. */
bool uart_port_open(struct uart_port *uart, uint16_t base);

/* Neither waits: each returns how many bytes it moved. */
size_t uart_port_write(struct uart_port *uart, const uint8_t *bytes, size_t count);
size_t uart_port_read(struct uart_port *uart, uint8_t *bytes, size_t count);

/* These two wait, but give up on a transmitter that does not move. */
void uart_port_put(struct uart_port *uart, uint8_t byte);
void uart_port_drain(struct uart_port *uart);

void uart_port_set_interrupts(struct uart_port *uart, uint8_t causes);

/* A 16550A, wired as in a PC, on a line that has no speed and loses no byte.
 *
 * The owner serializes all calls. The callbacks run inside them and must not call back. */
#pragma once

#include "hv/lib/state.h"
#include "hv/platform.h"

#define UART_PORTS     8
#define UART_FIFO_SIZE 16

struct uart;

struct uart_wires {
    /* After either returns false, the owner calls uart_poll() when it can go on. */
    bool (*put)(struct uart *uart, uint8_t byte);
    bool (*get)(struct uart *uart, uint8_t *byte);
    /* When the level changes. */
    void (*set_irq)(struct uart *uart, bool level);
};

struct uart_fifo {
    uint8_t bytes[UART_FIFO_SIZE];
    uint8_t first, count;
};

struct uart {
    const struct uart_wires *wires;
    struct uart_fifo output; /* what the line has refused so far */
    struct uart_fifo input;  /* from the line; shown only to a guest that wants input */
    struct uart_fifo looped; /* from the transmitter, in loopback mode */
    uint8_t dll, dlm, ier, fcr, lcr, mcr, scr;
    uint8_t line_errors;  /* the LSR's bits that a read clears */
    uint8_t modem_deltas; /* the MSR's */
    uint8_t idle_reads;   /* of the LSR, which tell that the guest polls for input */
    uint8_t thre_pending, irq;
};

extern const struct state_table uart_state;

void uart_init(struct uart *uart, const struct uart_wires *wires);

/* `offset` is below UART_PORTS. A write is IO_BUSY when the line and the FIFO are both full. */
uint8_t uart_read(struct uart *uart, unsigned offset);
enum io_result uart_write(struct uart *uart, unsigned offset, uint8_t value);

/* Moves what it can to and from the line. */
void uart_poll(struct uart *uart);

/* Returns whether the line has now taken all that the guest wrote. */
bool uart_flush(struct uart *uart);

#include "drivers/console/uart.h"

#include "arch/x86/instructions.h"

#define LCR_8N1    0x03
#define LCR_DLAB   0x80
#define FCR_ENABLE 0x01 /* and interrupt at the first byte received */
#define IIR_FIFOS  0xc0
#define MCR_DTR    0x01
#define MCR_RTS    0x02
#define MCR_OUT2   0x08 /* connects the interrupt line */
#define LSR_DR     0x01
#define LSR_THRE   0x20
#define LSR_TEMT   0x40

#define DIVISOR_115200 1
#define FIFO_SIZE      16

/* Counted in reads of a microsecond or so, because the TSC's rate may not be known yet. */
#define PATIENCE 4000000

static uint8_t read_register(const struct uart_port *uart, enum uart_port_register offset)
{
    return inb(uart->base + offset);
}

static void write_register(const struct uart_port *uart, enum uart_port_register offset,
                           uint8_t value)
{
    outb(uart->base + offset, value);
}

static bool wait_for(struct uart_port *uart, uint8_t status)
{
    for (unsigned polls = uart->stalled ? 1 : PATIENCE; polls; polls--) {
        if (read_register(uart, UART_PORT_LSR) & status) {
            uart->stalled = false;
            return true;
        }
    }
    uart->stalled = true;
    return false;
}

bool uart_port_open(struct uart_port *uart, uint16_t base)
{
    *uart = (struct uart_port){.base = base};

    /* The boot loader's last words may still be leaving. An empty bus reads as all ones. */
    wait_for(uart, LSR_TEMT);
    write_register(uart, UART_PORT_LCR, LCR_DLAB);
    if (read_register(uart, UART_PORT_LCR) != LCR_DLAB)
        return false;
    write_register(uart, UART_PORT_DATA, DIVISOR_115200);
    write_register(uart, UART_PORT_IER, 0);
    write_register(uart, UART_PORT_LCR, LCR_8N1);
    write_register(uart, UART_PORT_IER, 0);
    write_register(uart, UART_PORT_IIR, FCR_ENABLE);
    write_register(uart, UART_PORT_MCR, MCR_DTR | MCR_RTS | MCR_OUT2);
    uart->fifo_size = (read_register(uart, UART_PORT_IIR) & IIR_FIFOS) == IIR_FIFOS ? FIFO_SIZE : 1;
    return true;
}

size_t uart_port_write(struct uart_port *uart, const uint8_t *bytes, size_t count)
{
    size_t done = 0;

    if (!uart->fifo_size)
        return count;
    while (done < count && (read_register(uart, UART_PORT_LSR) & LSR_THRE)) {
        for (size_t end = MIN(count, done + uart->fifo_size); done < end; done++)
            write_register(uart, UART_PORT_DATA, bytes[done]);
    }
    return done;
}

size_t uart_port_read(struct uart_port *uart, uint8_t *bytes, size_t count)
{
    size_t done = 0;

    while (uart->fifo_size && done < count && (read_register(uart, UART_PORT_LSR) & LSR_DR))
        bytes[done++] = read_register(uart, UART_PORT_DATA);
    return done;
}

void uart_port_put(struct uart_port *uart, uint8_t byte)
{
    if (uart->fifo_size && wait_for(uart, LSR_THRE))
        write_register(uart, UART_PORT_DATA, byte);
}

void uart_port_drain(struct uart_port *uart)
{
    if (uart->fifo_size)
        wait_for(uart, LSR_TEMT);
}

void uart_port_set_interrupts(struct uart_port *uart, uint8_t causes)
{
    if (uart->fifo_size)
        write_register(uart, UART_PORT_IER, causes);
}

/* Register and bit names are those of the PC16550D data sheet.
 *
 * A driver that probes or opens the port resets the FIFOs and reads the receiver to empty it, which
 * would eat what the user typed ahead. So the line's bytes are taken and shown only while the guest
 * wants input, and a FIFO reset spares them. To the guest they have merely not arrived yet. */
#include "hv/dev/uart.h"

enum {
    UART_DATA, /* RBR and THR; DLL under DLAB */
    UART_IER,  /* DLM under DLAB */
    UART_IIR,
    UART_FCR = UART_IIR,
    UART_LCR,
    UART_MCR,
    UART_LSR,
    UART_MSR,
    UART_SCR,
};

#define IER_RECEIVED     BIT(0)
#define IER_THRE         BIT(1)
#define IER_LINE_STATUS  BIT(2)
#define IER_MODEM_STATUS BIT(3)
#define IER_WRITABLE     BITS(3, 0)

#define IIR_MODEM_STATUS 0x00
#define IIR_NONE         0x01
#define IIR_THRE         0x02
#define IIR_RECEIVED     0x04
#define IIR_LINE_STATUS  0x06
#define IIR_TIMEOUT      0x0c
#define IIR_FIFOS        BITS(7, 6)

#define FCR_ENABLE         BIT(0)
#define FCR_RESET_RECEIVER BIT(1)
#define FCR_TRIGGER        BITS(7, 6)

#define LCR_8N1   0x03
#define LCR_BREAK BIT(6)
#define LCR_DLAB  BIT(7)

#define MCR_DTR      BIT(0)
#define MCR_RTS      BIT(1)
#define MCR_OUT1     BIT(2)
#define MCR_OUT2     BIT(3)
#define MCR_LOOP     BIT(4)
#define MCR_WRITABLE BITS(4, 0)

#define LSR_DR         BIT(0)
#define LSR_OE         BIT(1)
#define LSR_BI         BIT(4)
#define LSR_THRE       BIT(5)
#define LSR_TEMT       BIT(6)
#define LSR_FIFO_ERROR BIT(7)

#define MSR_CTS    BIT(4)
#define MSR_DSR    BIT(5)
#define MSR_RI     BIT(6)
#define MSR_DCD    BIT(7)
#define MSR_INPUTS BITS(7, 4) /* each has its delta in the lower half */

#define DIVISOR_115200 1

/* One read of the LSR may be for the transmitter's sake, or precede a read that empties the
 * receiver. A guest that finds the transmitter idle and asks again is waiting for input. */
#define READS_OF_A_POLLER 2

static const struct state_field fifo_fields[] = {
    STATE_INTEGERS(struct uart_fifo, bytes),
    STATE_INTEGER(struct uart_fifo, first),
    STATE_INTEGER(struct uart_fifo, count),
};
static const struct state_table fifo_state = STATE_TABLE("uart_fifo", fifo_fields);

static const struct state_field uart_fields[] = {
    STATE_STRUCT(struct uart, output, &fifo_state),
    STATE_STRUCT(struct uart, input, &fifo_state),
    STATE_STRUCT(struct uart, looped, &fifo_state),
    STATE_INTEGER(struct uart, dll),
    STATE_INTEGER(struct uart, dlm),
    STATE_INTEGER(struct uart, ier),
    STATE_INTEGER(struct uart, fcr),
    STATE_INTEGER(struct uart, lcr),
    STATE_INTEGER(struct uart, mcr),
    STATE_INTEGER(struct uart, scr),
    STATE_INTEGER(struct uart, line_errors),
    STATE_INTEGER(struct uart, modem_deltas),
    STATE_INTEGER(struct uart, idle_reads),
    STATE_INTEGER(struct uart, thre_pending),
    STATE_INTEGER(struct uart, irq),
};
const struct state_table uart_state = STATE_TABLE("uart", uart_fields);

static void fifo_push(struct uart_fifo *fifo, uint8_t byte)
{
    fifo->bytes[(fifo->first + fifo->count++) % UART_FIFO_SIZE] = byte;
}

static uint8_t fifo_peek(const struct uart_fifo *fifo)
{
    return fifo->bytes[fifo->first % UART_FIFO_SIZE];
}

static uint8_t fifo_pop(struct uart_fifo *fifo)
{
    uint8_t byte = fifo_peek(fifo);

    fifo->first++;
    fifo->count--;
    return byte;
}

static unsigned receiver_depth(const struct uart *uart)
{
    return uart->fcr & FCR_ENABLE ? UART_FIFO_SIZE : 1;
}

static bool is_polling(const struct uart *uart)
{
    return uart->idle_reads >= READS_OF_A_POLLER;
}

static bool wants_input(const struct uart *uart)
{
    return (uart->ier & IER_RECEIVED || is_polling(uart)) && !(uart->mcr & MCR_LOOP);
}

/* How many bytes the guest can see in the receiver. */
static unsigned received(const struct uart *uart)
{
    return uart->looped.count + (wants_input(uart) ? uart->input.count : 0);
}

/* The pending cause of the highest priority. */
static uint8_t interrupt_cause(const struct uart *uart)
{
    static const uint8_t trigger_levels[] = {1, 4, 8, 14};

    if (uart->ier & IER_LINE_STATUS && uart->line_errors)
        return IIR_LINE_STATUS;
    if (uart->ier & IER_RECEIVED && received(uart)) {
        /* The line has no speed, so the four character times of the timeout are over at once. */
        unsigned trigger = trigger_levels[field_get(uart->fcr, FCR_TRIGGER)];

        return received(uart) >= trigger ? IIR_RECEIVED : IIR_TIMEOUT;
    }
    if (uart->ier & IER_THRE && uart->thre_pending)
        return IIR_THRE;
    if (uart->ier & IER_MODEM_STATUS && uart->modem_deltas)
        return IIR_MODEM_STATUS;
    return IIR_NONE;
}

/* In a PC the OUT2 pin connects the interrupt, and loopback mode holds that pin inactive. */
static bool irq_is_connected(const struct uart *uart)
{
    return (uart->mcr & (MCR_OUT2 | MCR_LOOP)) == MCR_OUT2;
}

static void update_irq(struct uart *uart)
{
    bool level = uart->ier && irq_is_connected(uart) && interrupt_cause(uart) != IIR_NONE;

    if (level == uart->irq)
        return;
    uart->irq = level;
    uart->wires->set_irq(uart, level);
}

static void take_input(struct uart *uart)
{
    uint8_t byte;

    if (!wants_input(uart))
        return;

    unsigned depth = uart->ier & IER_RECEIVED ? receiver_depth(uart) : 1;
    while (uart->input.count < depth && uart->wires->get(uart, &byte))
        fifo_push(&uart->input, byte);
}

/* A guest that takes no interrupts gets its input when it looks for it. */
static void refill_and_interrupt(struct uart *uart)
{
    if (irq_is_connected(uart))
        take_input(uart);
    update_irq(uart);
}

static void loop_back(struct uart *uart, uint8_t byte)
{
    if (uart->looped.count >= receiver_depth(uart)) {
        uart->line_errors |= LSR_OE;
        /* A full FIFO loses the new byte; a lone buffer register, the old one. */
        if (uart->fcr & FCR_ENABLE)
            return;
        fifo_pop(&uart->looped);
    }
    fifo_push(&uart->looped, byte);
}

static uint8_t modem_inputs(const struct uart *uart)
{
    if (!(uart->mcr & MCR_LOOP))
        return MSR_CTS | MSR_DSR | MSR_DCD;
    return (uart->mcr & MCR_RTS ? MSR_CTS : 0) | (uart->mcr & MCR_DTR ? MSR_DSR : 0) |
           (uart->mcr & MCR_OUT1 ? MSR_RI : 0) | (uart->mcr & MCR_OUT2 ? MSR_DCD : 0);
}

static uint8_t read_rbr(struct uart *uart)
{
    if (!received(uart))
        return 0;

    uint8_t byte = fifo_pop(uart->looped.count ? &uart->looped : &uart->input);
    /* The interrupt falls before the next byte raises it, or its edge would be missing. */
    update_irq(uart);
    refill_and_interrupt(uart);
    return byte;
}

static uint8_t read_iir(struct uart *uart)
{
    take_input(uart);

    uint8_t cause = interrupt_cause(uart);
    if (cause == IIR_THRE)
        uart->thre_pending = false;
    update_irq(uart);
    return cause | (uart->fcr & FCR_ENABLE ? IIR_FIFOS : 0);
}

static uint8_t read_lsr(struct uart *uart)
{
    uint8_t status = uart->line_errors;

    if (status & LSR_BI && uart->fcr & FCR_ENABLE)
        status |= LSR_FIFO_ERROR;
    if (!uart->output.count || uart_flush(uart)) {
        status |= LSR_THRE | LSR_TEMT;
        if (!is_polling(uart))
            uart->idle_reads++;
    }
    take_input(uart);
    uart->line_errors = 0;
    update_irq(uart);
    return status | (received(uart) ? LSR_DR : 0);
}

static uint8_t read_msr(struct uart *uart)
{
    uint8_t status = modem_inputs(uart) | uart->modem_deltas;

    uart->modem_deltas = 0;
    update_irq(uart);
    return status;
}

uint8_t uart_read(struct uart *uart, unsigned offset)
{
    switch (offset) {
    case UART_DATA:
        return uart->lcr & LCR_DLAB ? uart->dll : read_rbr(uart);
    case UART_IER:
        return uart->lcr & LCR_DLAB ? uart->dlm : uart->ier;
    case UART_IIR:
        return read_iir(uart);
    case UART_LCR:
        return uart->lcr;
    case UART_MCR:
        return uart->mcr;
    case UART_LSR:
        return read_lsr(uart);
    case UART_MSR:
        return read_msr(uart);
    default:
        return uart->scr;
    }
}

static enum io_result write_thr(struct uart *uart, uint8_t byte)
{
    if (uart->output.count && !uart_flush(uart) && uart->output.count >= UART_FIFO_SIZE)
        return IO_BUSY;

    if (!is_polling(uart))
        uart->idle_reads = 0;
    uart->thre_pending = false;
    update_irq(uart);
    if (uart->mcr & MCR_LOOP)
        loop_back(uart, byte);
    else if (uart->output.count || !uart->wires->put(uart, byte))
        fifo_push(&uart->output, byte);
    uart->thre_pending = !uart->output.count;
    update_irq(uart);
    return IO_DONE;
}

static void write_ier(struct uart *uart, uint8_t value)
{
    if (value & ~uart->ier & IER_THRE)
        uart->thre_pending = !uart->output.count;
    uart->ier = value & IER_WRITABLE;
}

/* There is no transmitter to reset: what waits for the line counts as sent. */
static void write_fcr(struct uart *uart, uint8_t value)
{
    /* The other bits are programmed only together with the enable bit. */
    if (!(value & FCR_ENABLE))
        value = 0;
    if ((value ^ uart->fcr) & FCR_ENABLE) {
        uart->looped.count = 0;
        uart->thre_pending = !uart->output.count;
    }
    if (value & FCR_RESET_RECEIVER)
        uart->looped.count = 0;
    uart->fcr = value & (FCR_ENABLE | FCR_TRIGGER);
}

static void write_lcr(struct uart *uart, uint8_t value)
{
    if (value & ~uart->lcr & LCR_BREAK && uart->mcr & MCR_LOOP) {
        loop_back(uart, 0);
        uart->line_errors |= LSR_BI;
    }
    uart->lcr = value;
}

static void write_mcr(struct uart *uart, uint8_t value)
{
    uint8_t before = modem_inputs(uart);

    uart->mcr = value & MCR_WRITABLE;

    /* Of a ring, only the end is reported. */
    uint8_t after = modem_inputs(uart);
    uart->modem_deltas |= field_get((before ^ after) & ~(after & MSR_RI), MSR_INPUTS);
}

static void configure(struct uart *uart, unsigned offset, uint8_t value)
{
    switch (offset) {
    case UART_DATA:
        uart->dll = value;
        break;
    case UART_IER:
        if (uart->lcr & LCR_DLAB)
            uart->dlm = value;
        else
            write_ier(uart, value);
        break;
    case UART_FCR:
        write_fcr(uart, value);
        break;
    case UART_LCR:
        write_lcr(uart, value);
        break;
    case UART_MCR:
        write_mcr(uart, value);
        break;
    case UART_SCR:
        uart->scr = value;
        break;
    default:
        break;
    }
}

enum io_result uart_write(struct uart *uart, unsigned offset, uint8_t value)
{
    if (offset == UART_DATA && !(uart->lcr & LCR_DLAB))
        return write_thr(uart, value);

    configure(uart, offset, value);
    /* Whoever sets the port up may empty the receiver next, and has to prove itself anew. */
    uart->idle_reads = 0;
    refill_and_interrupt(uart);
    return IO_DONE;
}

bool uart_flush(struct uart *uart)
{
    while (uart->output.count && uart->wires->put(uart, fifo_peek(&uart->output))) {
        fifo_pop(&uart->output);
        uart->thre_pending = !uart->output.count;
    }
    update_irq(uart);
    return !uart->output.count;
}

void uart_poll(struct uart *uart)
{
    uart_flush(uart);
    refill_and_interrupt(uart);
}

/* No firmware runs, so the line starts as firmware would leave it. */
void uart_init(struct uart *uart, const struct uart_wires *wires)
{
    *uart = (struct uart){.wires = wires, .dll = DIVISOR_115200, .lcr = LCR_8N1};
}

#include "drivers/console/driver.h"

#include "arch/x86/interrupts.h"
#include "arch/x86/routing.h"
#include "drivers/console/uart.h"
#include "hv/host.h"
#include "hv/lib/log.h"
#include "hv/lib/spinlock.h"
#include "hv/shell/console.h"

static const struct com_port {
    uint16_t base;
    uint8_t irq;
} com_ports[] = {{0x3f8, 4}, {0x2f8, 3}, {0x3e8, 4}, {0x2e8, 3}};

static const struct com_port *com;
static struct uart_port uart;
static bool in_line; /* the last byte written was not a newline */

static struct spinlock log_lock;

/* The interrupt comes to CPU 0 while the console's task may run anywhere. */
static struct spinlock interrupt_lock; /* guards these two, and the IER */
static uint8_t awaited;
static bool started;

void console_driver_open(unsigned number)
{
    ASSERT(number >= 1 && number <= ARRAY_SIZE(com_ports));
    com = &com_ports[number - 1];
    if (uart_port_open(&uart, com->base))
        return;
    for (unsigned i = 0; i < ARRAY_SIZE(com_ports); i++) {
        if (!uart_port_open(&uart, com_ports[i].base))
            continue;
        com = &com_ports[i];
        log_message("console = com%u, but there is no such UART: using com%u", number, i + 1);
        return;
    }
}

void console_driver_leave_hint(uint16_t base)
{
    char chars[96];
    struct text hint = text_over(chars, sizeof(chars));
    struct uart_port other;
    unsigned i = 0;

    while (i < ARRAY_SIZE(com_ports) && com_ports[i].base != base)
        i++;
    if (i == ARRAY_SIZE(com_ports) || base == com->base || !uart_port_open(&other, base))
        return;
    print(&hint.sink, "transom: the console is com%u; for this line, set console = com%u\r\n",
          (unsigned)(com - com_ports) + 1, i + 1);
    for (size_t at = 0; at < hint.length; at++)
        uart_port_put(&other, chars[at]);
    uart_port_drain(&other);
}

static void await(uint8_t cause)
{
    spin_lock(&interrupt_lock);
    if (started && !(awaited & cause))
        uart_port_set_interrupts(&uart, awaited | cause);
    awaited |= cause;
    spin_unlock(&interrupt_lock);
}

/* Turning every cause off drops the line, so the next await() makes a new edge if there is cause,
 * and input that nobody reads waits in the UART without interrupting again. */
static void handle_interrupt(void)
{
    spin_lock(&interrupt_lock);
    awaited = 0;
    uart_port_set_interrupts(&uart, 0);
    spin_unlock(&interrupt_lock);
    console_interrupt();
}

void console_driver_start(void)
{
    interrupt_set_handler(VECTOR_CONSOLE, handle_interrupt);
    if (!routing_connect_isa(com->irq, VECTOR_CONSOLE))
        panic("no I/O APIC can send the console's IRQ %u to the boot CPU", com->irq);

    spin_lock(&interrupt_lock);
    started = true;
    uart_port_set_interrupts(&uart, awaited);
    spin_unlock(&interrupt_lock);
}

size_t host_console_write(const uint8_t *bytes, size_t count)
{
    size_t done = uart_port_write(&uart, bytes, count);

    if (done)
        in_line = bytes[done - 1] != '\n';
    if (done < count)
        await(UART_ON_ROOM);
    return done;
}

size_t host_console_read(uint8_t *bytes, size_t count)
{
    size_t done = uart_port_read(&uart, bytes, count);

    if (done < count)
        await(UART_ON_INPUT);
    return done;
}

static void put(uint8_t byte)
{
    if (!com)
        console_driver_open(1);
    if (byte == '\n')
        uart_port_put(&uart, '\r');
    uart_port_put(&uart, byte);
    in_line = byte != '\n';
}

void console_driver_end_line(void)
{
    if (in_line)
        put('\n');
}

void console_driver_show_last_log(void)
{
    uint8_t byte;

    if (!log_read(&byte))
        return;
    console_driver_end_line();
    do
        put(byte);
    while (log_read(&byte));
}

void console_driver_show_log(void)
{
    spin_lock(&log_lock);
    console_driver_show_last_log();
    spin_unlock(&log_lock);
}

static void write_text(struct sink *sink, const char *text, size_t length)
{
    (void)sink;
    for (size_t i = 0; i < length; i++)
        put(text[i]);
}

struct sink *console_driver_sink(void)
{
    static struct sink sink = {write_text};

    return &sink;
}

void console_driver_drain(void)
{
    uart_port_drain(&uart);
}

/* The console's driver, with boots.py at the other end of the line. */
#include "hv/shell/console.h"
#include "drivers/console/driver.h"
#include "drivers/console/uart.h"
#include "hv/host.h"
#include "tests/machine/check.h"

#define ABSENT_UART 0x2e8

static volatile bool interrupted;

void console_interrupt(void)
{
    CHECK_EQUAL(host_cpu_index(), 0);
    interrupted = true;
}

static void wait_for_driver(void)
{
    while (!interrupted)
        host_idle();
    interrupted = false;
}

/* The line is longer than the FIFOs, and is sent only after a read has been short. */
static void console_echoes_a_line_by_interrupts(void)
{
    uint8_t line[512];
    size_t length = 0;

    console_driver_start();
    CHECK_EQUAL(host_console_read(line, sizeof(line)), 0);
    host_report("listening");
    while (length < sizeof(line) && (!length || line[length - 1] != '\n')) {
        wait_for_driver();
        length += host_console_read(line + length, sizeof(line) - length);
    }
    for (size_t done = 0; (done += host_console_write(line + done, length - done)) < length;)
        wait_for_driver();
}

static void absent_uart_swallows_output_and_gives_no_input(void)
{
    struct uart_port uart;
    uint8_t bytes[4] = {0};

    CHECK(!uart_port_open(&uart, ABSENT_UART));
    CHECK_EQUAL(uart_port_write(&uart, bytes, sizeof(bytes)), sizeof(bytes));
    CHECK_EQUAL(uart_port_read(&uart, bytes, sizeof(bytes)), 0);
}

const struct test console_tests[] = {
    TEST(console_echoes_a_line_by_interrupts),
    TEST(absent_uart_swallows_output_and_gives_no_input),
    {0},
};

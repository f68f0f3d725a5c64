#include "tests/guests/runtime/console.h"

#include "tests/guests/runtime/x86.h"

#define UART_DIVISOR_LOW  0
#define UART_DIVISOR_HIGH 1
#define LCR_8N1           0x03
#define LCR_DLAB          BIT(7)
#define LSR_DATA_READY    BIT(0)
#define LSR_THR_EMPTY     BIT(5)
#define LSR_IDLE          BIT(6)

struct conversion {
    bool prefix, wide;
    char padding;
    unsigned width;
};

static bool locked;

void console_init(void)
{
    outb(COM1 + UART_LCR, LCR_DLAB);
    outb(COM1 + UART_DIVISOR_LOW, 1);
    outb(COM1 + UART_DIVISOR_HIGH, 0);
    outb(COM1 + UART_LCR, LCR_8N1);
    outb(COM1 + UART_IER, 0);
}

int console_poll(void)
{
    return inb(COM1 + UART_LSR) & LSR_DATA_READY ? inb(COM1 + UART_DATA) : -1;
}

void console_flush(void)
{
    while (!(inb(COM1 + UART_LSR) & LSR_IDLE))
        pause();
}

static void put_char(char c)
{
    while (!(inb(COM1 + UART_LSR) & LSR_THR_EMPTY))
        pause();
    outb(COM1 + UART_DATA, c);
}

static void put_string(const char *text)
{
    while (*text)
        put_char(*text++);
}

static void put_number(uint64_t value, unsigned base, struct conversion how)
{
    char digits[sizeof("18446744073709551615")];
    unsigned count = 0;

    do {
        digits[count++] = "0123456789abcdef"[value % base];
        value /= base;
    } while (value);
    if (how.prefix)
        put_string("0x");
    for (; how.width > count; how.width--)
        put_char(how.padding);
    while (count)
        put_char(digits[--count]);
}

static void put_signed(int64_t value, struct conversion how)
{
    if (value < 0)
        put_char('-');
    put_number(value < 0 ? -(uint64_t)value : (uint64_t)value, 10, how);
}

/* Prints the conversion that follows a '%', and returns the address of its last character. */
static const char *put_conversion(const char *format, va_list *arguments)
{
    struct conversion how = {.prefix = *format == '#'};

    format += how.prefix;
    how.padding = *format == '0' ? '0' : ' ';
    for (; *format >= '0' && *format <= '9'; format++)
        how.width = how.width * 10 + *format - '0';
    for (; *format == 'l' || *format == 'z'; format++)
        how.wide = true;

    if (*format == 's')
        put_string(va_arg(*arguments, const char *));
    else if (*format == 'c')
        put_char(va_arg(*arguments, int));
    else if (*format == 'd')
        put_signed(how.wide ? va_arg(*arguments, int64_t) : va_arg(*arguments, int), how);
    else if (*format == 'u' || *format == 'x')
        put_number(how.wide ? va_arg(*arguments, uint64_t) : va_arg(*arguments, unsigned),
                   *format == 'x' ? 16 : 10, how);
    else
        put_char(*format);
    return format;
}

void printf(const char *format, ...)
{
    bool interrupts = read_rflags() & RFLAGS_IF;
    va_list arguments;

    cli();
    while (__atomic_test_and_set(&locked, __ATOMIC_ACQUIRE))
        pause();
    va_start(arguments, format);
    for (; *format; format++) {
        if (*format == '%')
            format = put_conversion(format + 1, &arguments);
        else
            put_char(*format);
    }
    va_end(arguments);
    __atomic_clear(&locked, __ATOMIC_RELEASE);
    if (interrupts)
        sti();
}

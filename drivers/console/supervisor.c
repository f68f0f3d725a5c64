#include "drivers/console/supervisor.h"

#include "arch/x86/instructions.h"
#include "hv/host.h"
#include "hv/lib/spinlock.h"

static uint16_t supervisor_port;
static struct spinlock lock; /* keeps lines whole, and nests inside all others */
static bool in_line;

static void write_text(struct sink *sink, const char *text, size_t length)
{
    (void)sink;
    for (size_t i = 0; i < length; i++) {
        in_line = true;
        outb(supervisor_port, text[i]);
        in_line = text[i] != '\n';
    }
}

static struct sink events = {write_text};

void supervisor_init(uint16_t port)
{
    supervisor_port = port;
}

bool host_is_supervised(void)
{
    return supervisor_port != 0;
}

void host_report(const char *format, ...)
{
    va_list arguments;

    if (!host_is_supervised())
        return;
    spin_lock(&lock);
    va_start(arguments, format);
    print_list(&events, format, arguments);
    va_end(arguments);
    print(&events, "\n");
    spin_unlock(&lock);
}

void supervisor_report_exit(unsigned status)
{
    if (host_is_supervised())
        print(&events, "%sexit %u\n", in_line ? "\n" : "", status);
}

#include "hv/lib/log.h"

#include "hv/lib/format.h"
#include "hv/lib/ring.h"
#include "hv/lib/spinlock.h"

static uint8_t storage[64 * KIB];
static struct ring lines = {.bytes = storage, .size = sizeof(storage)};
static struct spinlock lock;
static unsigned dropped;
static void (*reader)(void);

static bool append(const struct text *line)
{
    uint32_t at = lines.written;

    if (ring_room(&lines) <= line->length)
        return false;
    for (size_t i = 0; i < line->length; i++)
        storage[at++ % sizeof(storage)] = line->chars[i];
    storage[at++ % sizeof(storage)] = '\n';
    lines.written = at;
    return true;
}

static void report_dropped(void)
{
    char chars[64];
    struct text line = text_over(chars, sizeof(chars));

    print(&line.sink, "transom: %u messages were dropped", dropped);
    if (append(&line))
        dropped = 0;
}

void log_message(const char *format, ...)
{
    char chars[LOG_LINE_MAX];
    struct text line = text_over(chars, sizeof(chars));
    va_list arguments;

    print(&line.sink, "transom: ");
    va_start(arguments, format);
    print_list(&line.sink, format, arguments);
    va_end(arguments);

    spin_lock(&lock);
    if (dropped)
        report_dropped();
    if (dropped || !append(&line))
        dropped++;
    spin_unlock(&lock);
    if (reader)
        reader();
}

void log_set_reader(void (*notify)(void))
{
    reader = notify;
}

bool log_read(uint8_t *byte)
{
    return ring_get(&lines, byte);
}

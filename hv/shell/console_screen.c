#include "hv/shell/console_screen.h"

/* The three turns write at most 8 KiB, 4 KiB and 5 KiB, when each byte expands as far as it can. */
#define BUFFER_SIZE (32 * KIB)

/* A byte for a UART is a port access, of about a microsecond. */
#define BYTES_PER_FLUSH 256

static uint8_t buffer[BUFFER_SIZE];
static size_t filled, sent;
static const void *owner; /* NULL at the start of a row */
static uint64_t held_until;

static void append(uint8_t byte)
{
    ASSERT(filled < sizeof(buffer));
    buffer[filled++] = byte;
}

void console_screen_put(const void *writer, uint8_t byte)
{
    if (owner != writer) {
        if (owner) {
            append('\r');
            append('\n');
        }
        held_until = 0;
    }
    append(byte);
    owner = byte == '\n' ? NULL : writer;
}

void console_screen_write(const void *writer, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '\n')
            console_screen_put(writer, '\r');
        console_screen_put(writer, text[i]);
    }
}

bool console_screen_is_owned_by(const void *writer)
{
    return owner == writer;
}

void console_screen_hold(uint64_t deadline)
{
    held_until = deadline;
}

bool console_screen_is_free_for(const void *writer)
{
    return !owner || owner == writer || host_now() >= held_until;
}

enum screen_flush console_screen_flush(void)
{
    size_t count = MIN(filled - sent, BYTES_PER_FLUSH);
    size_t done = count ? host_console_write(buffer + sent, count) : 0;

    sent += done;
    if (sent < filled)
        return done < count ? SCREEN_STALLED : SCREEN_MORE;
    filled = sent = 0;
    return SCREEN_EMPTY;
}

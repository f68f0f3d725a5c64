/* The physical console's output: a buffer, and the rule that each row has one writer.
 * Only the console's task calls these. */
#pragma once

#include "hv/host.h"

/* How long a writer may keep others from its unfinished row, and how long an unfinished row of a
 * VM waits for its end. Short enough to go unnoticed, and longer than a vCPU waits for its turn. */
#define CONSOLE_PATIENCE_MS 100

/* How often the task looks at whatever it is waiting for. */
#define CONSOLE_POLL_MS 10

static inline uint64_t console_deadline(unsigned milliseconds)
{
    return host_now() + host_ticks_per_second() * milliseconds / (NS_PER_SECOND / NS_PER_MS);
}

/* A `writer` is any address that tells one source from the others. */

/* Adds a byte as it is, on a new row if another writer has an unfinished one. */
void console_screen_put(const void *writer, uint8_t byte);

/* Likewise, but a newline becomes CR LF. */
void console_screen_write(const void *writer, const char *text, size_t length);

/* Whether the cursor is in an unfinished row of this writer. */
bool console_screen_is_owned_by(const void *writer);

/* Asks others to wait until `deadline`, or until the current row is finished. */
void console_screen_hold(uint64_t deadline);
bool console_screen_is_free_for(const void *writer);

enum screen_flush {
    SCREEN_EMPTY,  /* there is room for one turn of the shell, of the log and of a VM */
    SCREEN_MORE,   /* call again */
    SCREEN_STALLED /* call again after console_interrupt() */
};

enum screen_flush console_screen_flush(void);

/* A row of plain text behind a prefix: what a VM is printing, or what is typed after the prompt.
 * It is kept whole, so that it can be drawn again after another writer has interrupted it.
 * A row is its own writer on the screen. Only the console's task uses one. */
#pragma once

#include "hv/lib/limits.h"

#define CONSOLE_ROW_MAX 1024 /* as long as a line of Linux's log */

enum escape_state {
    ESCAPE_NONE,
    ESCAPE_BEGUN,
    ESCAPE_PARAMETERS
};

struct console_row {
    char prefix[MAX_VM_NAME + sizeof("[] ")];
    char chars[CONSOLE_ROW_MAX + 1]; /* terminated */
    unsigned length;
    unsigned drawn; /* how much of it is on the screen, while it owns the screen */
    enum escape_state escape;
};

/* Takes each byte in turn. True if it is a part of an escape sequence, which a row never holds. */
bool console_row_skips(struct console_row *row, uint8_t byte);

static inline bool console_is_printable(uint8_t byte)
{
    return byte >= ' ' && byte != '\x7f';
}

/* The row is not full. */
void console_row_add(struct console_row *row, char character);

/* Takes off the last character, if there is one, and from the screen too. */
void console_row_erase(struct console_row *row);
void console_row_clear(struct console_row *row);

/* Brings the screen up to date, and leaves the cursor after the text. */
void console_row_draw(struct console_row *row);

/* Draws it, and goes to a new row of the screen. */
void console_row_draw_last(struct console_row *row);

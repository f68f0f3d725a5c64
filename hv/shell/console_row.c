#include "hv/shell/console_row.h"

#include "hv/lib/string.h"
#include "hv/shell/console_screen.h"

#define ESCAPE '\x1b'

/* ECMA-48: a sequence ends with the first byte from these up. */
#define FIRST_FINAL_OF_ESCAPE  '0'
#define FIRST_FINAL_OF_CONTROL '@'

bool console_row_skips(struct console_row *row, uint8_t byte)
{
    if (!console_is_printable(byte)) {
        row->escape = byte == ESCAPE ? ESCAPE_BEGUN : ESCAPE_NONE;
        return byte == ESCAPE;
    }
    if (row->escape == ESCAPE_NONE)
        return false;
    /* Cursor keys send either of the two introducers. */
    if (row->escape == ESCAPE_BEGUN && (byte == '[' || byte == 'O'))
        row->escape = ESCAPE_PARAMETERS;
    else if (byte >= (row->escape == ESCAPE_BEGUN ? FIRST_FINAL_OF_ESCAPE : FIRST_FINAL_OF_CONTROL))
        row->escape = ESCAPE_NONE;
    return true;
}

void console_row_add(struct console_row *row, char character)
{
    ASSERT(row->length < CONSOLE_ROW_MAX);
    row->chars[row->length++] = character;
    row->chars[row->length] = '\0';
}

static bool continues_utf8(uint8_t byte)
{
    return (byte & BITS(7, 6)) == BIT(7);
}

void console_row_erase(struct console_row *row)
{
    static const char rub_out[] = "\b \b";

    if (row->length == 0)
        return;
    do
        row->length--;
    while (row->length > 0 && continues_utf8(row->chars[row->length]));
    row->chars[row->length] = '\0';
    if (row->drawn <= row->length)
        return;
    row->drawn = row->length;
    if (console_screen_is_owned_by(row))
        console_screen_write(row, rub_out, strlen(rub_out));
}

void console_row_clear(struct console_row *row)
{
    row->length = row->drawn = 0;
    row->chars[0] = '\0';
}

void console_row_draw(struct console_row *row)
{
    if (!console_screen_is_owned_by(row)) {
        console_screen_write(row, row->prefix, strlen(row->prefix));
        row->drawn = 0;
    }
    console_screen_write(row, row->chars + row->drawn, row->length - row->drawn);
    row->drawn = row->length;
}

void console_row_draw_last(struct console_row *row)
{
    console_row_draw(row);
    console_screen_write(row, "\n", 1);
}

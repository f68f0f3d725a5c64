/* The console's side of the VMs' serial lines. Only its task calls these.
 *
 * Each direction of a line is a ring with one producer and one consumer, and needs no lock. A line
 * wakes the task for the first byte of a burst of output; the task then polls it until it is quiet.
 */
#pragma once

#include "hv/shell/console.h"

/* What a part of the console wants after its turn. The task follows the greatest. */
enum console_need {
    CONSOLE_IDLE, /* whatever gives it work wakes the task */
    CONSOLE_POLL, /* another turn after CONSOLE_POLL_MS */
    CONSOLE_BUSY, /* another turn at once */
};

/* Wakes the task. From any CPU, and harmless before console_start(). */
void console_wake(void);

unsigned console_line_count(void);
struct console_line *console_line_at(unsigned index);
struct console_line *console_line_find(const char *name);

/* This line's output goes to the screen as it is. That of the others, or of all after NULL, goes
 * there as rows of plain text behind the VM's name. */
void console_line_attach(struct console_line *line);

/* Gives the next line that has something to show one turn, of at most a row. */
enum console_need console_line_show_next(void);

/* The second tells whether all that the VMs had written by the time of the first has been shown. */
void console_line_set_marks(void);
bool console_line_marks_are_shown(void);

/* False if the key has to wait for room. Poll. */
[[nodiscard]] bool console_line_type(struct console_line *line, uint8_t key);

/* Passes on what has been typed, and tells the VMs that wait for it. */
void console_line_deliver_input(void);

/* All that is around the console: a clock, a UART at 115,200 baud, a scheduler for its one task, a
 * heap, guests and a few commands. The task runs only when something has woken it, and a guest
 * whose call has failed goes on only after its notice, so a lost wake-up fails a test. */
#pragma once

#include "hv/shell/console.h"
#include "tests/unit/unit.h"

#define SHELL_KEY "\x1d"
#define PROMPT    "transom> "

struct guest {
    struct console_line *line;
    struct account account;
    struct task task;
    const char *flood; /* written over and over */
    char *input;
    size_t input_length;
    bool reads; /* takes its input, into `input` */

    /* The rest is the rig's. */
    bool put_failed, get_failed;
    const char *output;
    size_t output_left;
};

struct rig {
    char *screen; /* all that the UART has sent, terminated */
    size_t screen_length;
    size_t untyped;   /* what the UART has yet to take of rig_type()'s bytes */
    unsigned wakeups; /* of the console's task */
    bool fast_uart;   /* no limit on the rate, as in QEMU */
    bool heap_is_full;
    bool reported_ready, powered_off;
    unsigned status;
    unsigned waits; /* steps of the command `wait` */
};

extern struct rig rig;

struct guest *rig_add_guest(const char *name);

/* The bytes must last. A guest writes as much at once as its line takes, and the rest later. */
void rig_write_bytes(struct guest *guest, const char *bytes, size_t count);
void rig_write(struct guest *guest, const char *text);

void rig_type_bytes(const char *bytes, size_t count);
void rig_type(const char *text);

void rig_run(unsigned milliseconds);

/* Runs until nothing is left to happen, not even a timer. Fails if that never comes. */
void rig_settle(void);

/* Settles, checks the whole screen, and clears it. */
void rig_expect(const char *expected);

/* The console has static state, so each test gets a process. */
int rig_run_tests(const struct CMUnitTest *tests, size_t count);

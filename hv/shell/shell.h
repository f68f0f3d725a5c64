/* Commands, apart from whatever carries them: turns a line into a call of one, which runs in steps
 * and writes to a sink. A call belongs to its caller; nothing here keeps state or takes a lock. */
#pragma once

#include "hv/shell/json.h"

#define SHELL_LINE_MAX     255
#define SHELL_MAX_WORDS    16
#define SHELL_STEP_OUTPUT  (4 * KIB) /* the most that one step may write */
#define SHELL_SCRATCH_SIZE (2 * KIB)

/* Ctrl-C ends a command between any two steps, so it must hold nothing across them. */
enum shell_result {
    SHELL_DONE,
    SHELL_MORE, /* call again once the output has drained */
    SHELL_WAIT, /* call again in about 10 ms */
};

struct shell_call;

struct shell_command {
    const char *name;
    const char *usage; /* the arguments alone, such as "[NAME]"; NULL for none */
    const char *summary;
    unsigned min_arguments, max_arguments; /* not counting the name or --json */
    bool takes_json;
    enum shell_result (*run)(struct shell_call *call);
};

/* The commands that every client has. */
extern const struct shell_command shell_commands[];
extern const size_t shell_command_count;

/* Whoever types the commands. */
struct shell_client {
    struct sink *out;
    const struct shell_command *commands; /* its own, beside shell_commands[] */
    size_t command_count;
    bool (*key_pressed)(void); /* optional */
};

/* All of it lasts from a command's first step to its last. */
struct shell_call {
    unsigned argc;
    const char *argv[SHELL_MAX_WORDS + 1]; /* the name, the arguments without --json, then NULL */
    bool json;
    struct sink *out;
    struct json writer;                                      /* over `out` */
    unsigned step;                                           /* from 0 */
    uint64_t scratch[SHELL_SCRATCH_SIZE / sizeof(uint64_t)]; /* starts zeroed */

    /* The rest is shell.c's. */
    const struct shell_client *client;
    const struct shell_command *command;
    char words[SHELL_LINE_MAX + 1];
};

/* Prints "error: ..." or {"error": "..."} as one line. Returns SHELL_DONE. */
PRINTF(2, 3) enum shell_result shell_error(struct shell_call *call, const char *format, ...);

/* For a command that runs until a key is pressed. */
bool shell_key_pressed(struct shell_call *call);

/* For clients. False if there is nothing to run: the line is blank, or an error has been printed.
 */
[[nodiscard]] bool shell_begin(struct shell_call *call, const struct shell_client *client,
                               const char *line);
enum shell_result shell_step(struct shell_call *call);

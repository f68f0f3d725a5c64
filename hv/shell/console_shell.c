#include "hv/shell/console_shell.h"

#include "hv/shell/console_keys.h"
#include "hv/shell/console_row.h"
#include "hv/shell/console_screen.h"
#include "hv/shell/shell.h"

#define KEY_DELETE '\x7f'

static enum {
    CLOSED, /* keys go to `keyboard` */
    BEFORE_PROMPT,
    EDITING,
    RUNNING, /* `call` */
    ENDED,
} state;

static struct console_line *keyboard;
static struct console_row row = {.prefix = "transom> "};
static struct shell_call call;
static uint64_t resume_at;

static enum shell_result run_attach(struct shell_call *attach)
{
    struct console_line *line = console_line_find(attach->argv[1]);

    if (!line)
        return shell_error(attach, "no vm \"%s\"", attach->argv[1]);
    keyboard = line;
    console_line_attach(line);
    state = CLOSED;
    return SHELL_DONE;
}

static enum shell_result run_poweroff(struct shell_call *poweroff)
{
    (void)poweroff;
    console_power_off(0);
    state = ENDED;
    return SHELL_DONE;
}

static const struct shell_command commands[] = {
    {"attach", "NAME", "connect the console to a VM; Ctrl-] comes back", 1, 1, false, run_attach},
    {"poweroff", NULL, "turn the machine off, with all its VMs", 0, 0, false, run_poweroff},
};

/* A command keeps its row until it finishes it, however many steps that takes. */
static void write_output(struct sink *sink, const char *text, size_t length)
{
    console_screen_write(sink, text, length);
    if (console_screen_is_owned_by(sink))
        console_screen_hold(NEVER);
}

static bool key_pressed(void)
{
    uint8_t key;

    return console_keys_get(&key);
}

static struct sink output = {write_output};
static const struct shell_client client = {&output, commands, ARRAY_SIZE(commands), key_pressed};

static void end_command(void)
{
    if (console_screen_is_owned_by(&output))
        print(&output, "\n");
    if (state == RUNNING)
        state = BEFORE_PROMPT;
}

void console_shell_init(void)
{
    keyboard = console_line_at(0);
    state = keyboard ? CLOSED : BEFORE_PROMPT;
    if (console_line_count() == 1)
        console_line_attach(keyboard);
}

void console_shell_open(void)
{
    if (state != CLOSED)
        return;
    console_line_attach(NULL);
    state = BEFORE_PROMPT;
}

void console_shell_end(void)
{
    end_command();
    state = ENDED;
}

enum console_need console_shell_forward_keys(void)
{
    unsigned count = 0;
    uint8_t key;

    for (; state == CLOSED && count < CONSOLE_KEYS_PER_STEP && console_keys_peek(&key); count++) {
        if (key == CONSOLE_SHELL_KEY)
            console_shell_open();
        else if (!console_line_type(keyboard, key))
            return CONSOLE_POLL;
        console_keys_take();
    }
    return count ? CONSOLE_BUSY : CONSOLE_IDLE;
}

enum console_need console_shell_run(void)
{
    if (state != RUNNING)
        return CONSOLE_IDLE;
    if (call.step > 0 && console_keys_skip_to(CONTROL_KEY('C'))) {
        end_command();
        return CONSOLE_BUSY;
    }
    if (host_now() < resume_at)
        return CONSOLE_POLL;

    enum shell_result result = shell_step(&call);

    if (result == SHELL_WAIT)
        resume_at = console_deadline(CONSOLE_POLL_MS);
    if (result == SHELL_DONE)
        end_command();
    return CONSOLE_BUSY;
}

static void enter_line(void)
{
    console_row_draw_last(&row);
    state = shell_begin(&call, &client, row.chars) ? RUNNING : BEFORE_PROMPT;
    resume_at = 0;
    console_row_clear(&row);
}

static void abandon_line(void)
{
    console_row_draw_last(&row);
    console_row_clear(&row);
    state = BEFORE_PROMPT;
}

static void edit(uint8_t key)
{
    switch (key) {
    case '\r':
    case '\n':
        enter_line();
        break;
    case CONTROL_KEY('C'):
    case CONSOLE_SHELL_KEY:
        abandon_line();
        break;
    case CONTROL_KEY('U'):
        while (row.length > 0)
            console_row_erase(&row);
        break;
    case '\b':
    case KEY_DELETE:
        console_row_erase(&row);
        break;
    default:
        /* One byte too many is kept, so that the line is refused instead of run cut short. */
        if ((console_is_printable(key) || key == '\t') && row.length <= SHELL_LINE_MAX)
            console_row_add(&row, key == '\t' ? ' ' : key);
    }
}

enum console_need console_shell_edit(bool log_is_behind, bool vms_are_quiet)
{
    bool new_prompt = state == BEFORE_PROMPT && !log_is_behind;
    unsigned count = 0;
    uint8_t key;

    if (new_prompt)
        state = EDITING;
    for (; state == EDITING && count < CONSOLE_KEYS_PER_STEP && console_keys_get(&key); count++) {
        if (!console_row_skips(&row, key))
            edit(key);
    }
    if (state == EDITING && (new_prompt || count || (vms_are_quiet && !log_is_behind)))
        console_row_draw(&row);
    if (state == EDITING && count)
        console_screen_hold(console_deadline(CONSOLE_PATIENCE_MS));
    return count ? CONSOLE_BUSY : CONSOLE_IDLE;
}

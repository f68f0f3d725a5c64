#include "hv/shell/console_line.h"

#include "hv/lib/log.h"
#include "hv/lib/ring.h"
#include "hv/lib/spinlock.h"
#include "hv/lib/string.h"
#include "hv/shell/console_row.h"
#include "hv/shell/console_screen.h"

#define RING_SIZE (4 * KIB)

/* Ctrl-] can only be found by reading all that was typed before it. So what a guest does not read
 * is set aside, and only a guest that leaves all of that unread for this long loses any. */
#define BACKLOG_SIZE  MIB
#define DEAF_AFTER_MS 30000

/* The shell's prompt comes back when the VMs are quiet. It should not split a slow line in two. */
#define UNFINISHED_QUIET_MS 1000

struct console_line {
    /* Shared with the VM. */
    struct ring output, input;
    _Atomic bool wants_room, wants_input;
    uint64_t bit;         /* in `active` */
    struct spinlock lock; /* guards the next two */
    struct task *listener;
    uint32_t request;

    /* The rest is the task's. */
    const char *name;
    struct account *account;
    struct console_row row;
    bool returned;       /* a CR has come since the row's last character */
    uint64_t draw_at;    /* NEVER while the screen has had all of the row */
    uint64_t quiet_at;   /* when to stop polling */
    uint32_t shown;      /* the screen has had all before this position in `output` */
    uint32_t mark;       /* another such position */
    struct ring backlog; /* what does not fit in `input`; has memory only while it is in use */
    uint64_t deaf_at;    /* NEVER while keys find room */
    bool deaf;

    uint8_t output_bytes[RING_SIZE], input_bytes[RING_SIZE];
};

static struct console_line *lines[MAX_VMS];
static unsigned line_count, last_turn;
static struct console_line *attached;

/* The lines that the task is polling. A VM adds its own, and the task takes it out. */
static _Atomic uint64_t active;
_Static_assert(MAX_VMS <= 64, "a line has one bit in `active`");

struct console_line *console_add_line(const char *name, struct account *account)
{
    struct console_line *line = heap_alloc(sizeof(*line), 0, account);

    ASSERT(line_count < MAX_VMS);
    if (!line)
        return NULL;

    struct text prefix = text_over(line->row.prefix, sizeof(line->row.prefix));

    print(&prefix.sink, "[%s] ", name);
    line->output = RING_OVER(line->output_bytes);
    line->input = RING_OVER(line->input_bytes);
    line->bit = BIT(line_count);
    line->name = name;
    line->account = account;
    line->draw_at = line->deaf_at = NEVER;
    lines[line_count++] = line;
    return line;
}

unsigned console_line_count(void)
{
    return line_count;
}

struct console_line *console_line_at(unsigned index)
{
    return index < line_count ? lines[index] : NULL;
}

struct console_line *console_line_find(const char *name)
{
    for (unsigned i = 0; i < line_count; i++) {
        if (strcmp(lines[i]->name, name) == 0)
            return lines[i];
    }
    return NULL;
}

void console_line_listen(struct console_line *line, struct task *task, uint32_t request)
{
    spin_lock(&line->lock);
    line->listener = task;
    line->request = request;
    /* The notice for a call that failed earlier may have gone to the old task, or to none. */
    if (task)
        task_request(task, request);
    spin_unlock(&line->lock);
}

/* The VM sets `wants` and then tries its ring again; the task changes the ring and then comes here.
 * So one of them sees the other. */
static void notify(struct console_line *line, _Atomic bool *wants)
{
    if (!*wants)
        return;
    *wants = false;
    spin_lock(&line->lock);
    if (line->listener)
        task_request(line->listener, line->request);
    spin_unlock(&line->lock);
}

bool console_line_put(struct console_line *line, uint8_t byte)
{
    if (unlikely(!ring_put(&line->output, byte))) {
        line->wants_room = true;
        if (!ring_put(&line->output, byte))
            return false;
    }
    if (unlikely(!(active & line->bit) || ring_used(&line->output) == RING_SIZE / 2)) {
        active |= line->bit;
        console_wake();
    }
    return true;
}

bool console_line_get(struct console_line *line, uint8_t *byte)
{
    if (ring_used(&line->input) == 0 && !line->wants_input)
        line->wants_input = true;
    if (!ring_get(&line->input, byte))
        return false;
    /* There is a backlog only if the ring has been full. */
    if (unlikely(ring_used(&line->input) == RING_SIZE / 2))
        console_wake();
    return true;
}

static void end_row(struct console_line *line)
{
    struct console_row *row = &line->row;
    bool has_news = line->draw_at != NEVER || row->length == 0;

    if (line != attached && (has_news || console_screen_is_owned_by(row)))
        console_row_draw_last(row);
    console_row_clear(row);
    line->draw_at = NEVER;
    line->shown = line->output.read - 1; /* the byte in hand may begin the next row */
}

/* The attached line keeps its row as well, for when it is detached. True if a row has ended. */
static bool add_to_row(struct console_line *line, uint8_t byte)
{
    struct console_row *row = &line->row;

    if (console_row_skips(row, byte))
        return false;
    if (byte == '\n') {
        end_row(line);
        return true;
    }
    line->returned |= byte == '\r';
    if (byte == '\b')
        console_row_erase(row);
    if (!console_is_printable(byte) && byte != '\t')
        return false;

    /* Text after a lone CR would overwrite the name, so it gets a row of its own. */
    bool ends = row->length == CONSOLE_ROW_MAX || (line->returned && row->length > 0);

    if (ends)
        end_row(line);
    line->returned = false;
    console_row_add(row, byte);
    if (line != attached && line->draw_at == NEVER)
        line->draw_at = console_deadline(CONSOLE_PATIENCE_MS);
    return ends;
}

static void pass_through(struct console_line *line, uint8_t byte)
{
    bool begins_row = !console_screen_is_owned_by(line);

    console_screen_put(line, byte);
    if (begins_row)
        console_screen_hold(console_deadline(CONSOLE_PATIENCE_MS));
}

void console_line_attach(struct console_line *line)
{
    attached = line;
    if (!line)
        return;
    /* Mostly this is the guest's prompt. */
    for (unsigned i = 0; i < line->row.length; i++)
        pass_through(line, line->row.chars[i]);
    line->draw_at = NEVER;
}

static bool take_output(struct console_line *line)
{
    unsigned count = 0;
    bool ended = false;
    uint8_t byte;

    for (; !ended && count < CONSOLE_ROW_MAX && ring_get(&line->output, &byte); count++) {
        ended = add_to_row(line, byte);
        if (line == attached) {
            pass_through(line, byte);
            ended = byte == '\n';
        }
    }
    if (count == 0)
        return false;
    line->quiet_at = console_deadline(CONSOLE_POLL_MS);
    notify(line, &line->wants_room);
    return true;
}

static bool draw_unfinished_row(struct console_line *line)
{
    if (line->draw_at == NEVER ||
        (host_now() < line->draw_at && !console_screen_is_owned_by(&line->row)))
        return false;
    console_row_draw(&line->row);
    line->draw_at = NEVER;
    line->quiet_at = console_deadline(UNFINISHED_QUIET_MS);
    return true;
}

static void stop_polling(struct console_line *line)
{
    active &= ~line->bit;
    /* The VM may have added a byte, and found its bit still set. */
    if (ring_used(&line->output) > 0)
        active |= line->bit;
}

/* True if it did anything. */
static bool take_turn(struct console_line *line)
{
    if (!(active & line->bit) || !console_screen_is_free_for(line))
        return false;

    bool took = take_output(line), drew = draw_unfinished_row(line);

    if (line->draw_at == NEVER) {
        line->shown = line->output.read;
        if (!took && host_now() >= line->quiet_at)
            stop_polling(line);
    }
    return took || drew;
}

enum console_need console_line_show_next(void)
{
    for (unsigned i = 0; active && i < line_count; i++) {
        last_turn = (last_turn + 1) % line_count;
        if (take_turn(lines[last_turn]))
            return CONSOLE_BUSY;
    }
    return active ? CONSOLE_POLL : CONSOLE_IDLE;
}

void console_line_set_marks(void)
{
    for (unsigned i = 0; i < line_count; i++)
        lines[i]->mark = lines[i]->output.written;
}

bool console_line_marks_are_shown(void)
{
    for (unsigned i = 0; i < line_count; i++) {
        if ((int32_t)(lines[i]->mark - lines[i]->shown) > 0)
            return false;
    }
    return true;
}

static bool queue_key(struct console_line *line, uint8_t key)
{
    if (!line->backlog.bytes) {
        if (ring_put(&line->input, key))
            return true;
        /* Ask the heap once, not for each key that waits or is dropped. */
        if (line->deaf_at == NEVER)
            line->backlog.bytes = heap_alloc(BACKLOG_SIZE, 0, line->account);
        if (!line->backlog.bytes)
            return false;
        line->backlog.size = BACKLOG_SIZE;
    }
    return ring_put(&line->backlog, key);
}

bool console_line_type(struct console_line *line, uint8_t key)
{
    if (queue_key(line, key)) {
        line->deaf_at = NEVER;
        return true;
    }
    if (line->deaf_at == NEVER) {
        line->deaf_at = console_deadline(DEAF_AFTER_MS);
        line->deaf = false;
    }
    if (!line->deaf && host_now() >= line->deaf_at) {
        log_message("vm \"%s\" does not read its console: dropping further input", line->name);
        line->deaf = true;
    }
    return line->deaf;
}

static void drain_backlog(struct console_line *line)
{
    uint8_t key;

    for (uint32_t room = ring_room(&line->input); room && ring_get(&line->backlog, &key); room--)
        (void)ring_put(&line->input, key);
    if (ring_used(&line->backlog) == 0) {
        heap_free(line->backlog.bytes, BACKLOG_SIZE, line->account);
        line->backlog = (struct ring){0};
        line->deaf_at = NEVER;
    } else if (ring_used(&line->input) <= RING_SIZE / 2) {
        /* The guest has kept up with us, and so will not pass the level at which it wakes us. */
        console_wake();
    }
}

void console_line_deliver_input(void)
{
    for (unsigned i = 0; i < line_count; i++) {
        struct console_line *line = lines[i];

        if (line->backlog.bytes)
            drain_backlog(line);
        if (ring_used(&line->input) > 0)
            notify(line, &line->wants_input);
    }
}

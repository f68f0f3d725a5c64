/* The console's task. Each time the screen's buffer has emptied, a command, one VM, the log and the
 * line editor get one bounded turn each, so none of them can starve another. */
#include "hv/shell/console.h"

#include "hv/lib/log.h"
#include "hv/sched/timer.h"
#include "hv/shell/console_keys.h"
#include "hv/shell/console_screen.h"
#include "hv/shell/console_shell.h"

#define REQUEST_WORK TASK_REQUEST(0)
#define REQUEST_POLL TASK_REQUEST(1)

#define BATCH_SIZE (2 * KIB)

/* Enough for a full log. The limit is for a guest that reboots faster than the UART can say so. */
#define LAST_BATCHES 64

#define STAYS_ON UINT64_MAX

/* From any CPU. */
static struct task task;
static _Atomic bool started, shell_wanted;
static _Atomic uint64_t power_off_status = STAYS_ON;

/* The task's own. */
static struct timer poll_timer;
static bool poll_armed, ending;
static unsigned batches_left = LAST_BATCHES; /* counts down while `ending` */

/* Lines of the log. They wait until all that the VMs wrote before them has been shown. */
static char batch[BATCH_SIZE];
static size_t batch_length;

static void take_batch(void)
{
    bool in_line = false;
    uint8_t byte;

    while ((in_line || batch_length + LOG_LINE_MAX <= sizeof(batch)) && log_read(&byte)) {
        batch[batch_length++] = byte;
        in_line = byte != '\n' && batch_length < sizeof(batch);
    }
    if (batch_length && !ending)
        console_line_set_marks();
}

static enum console_need show_log(void)
{
    if (batch_length == 0 && batches_left > 0)
        take_batch();
    if (batch_length == 0)
        return CONSOLE_IDLE;
    if (!console_line_marks_are_shown() || !console_screen_is_free_for(batch))
        return CONSOLE_POLL;
    console_screen_write(batch, batch, batch_length);
    batch_length = 0;
    batches_left -= ending;
    return CONSOLE_BUSY;
}

static enum console_need greater(enum console_need a, enum console_need b)
{
    return MAX(a, b);
}

/* The screen's buffer is empty, and the VMs have had their last turns. */
static enum console_need show_last_log(void)
{
    enum console_need log = show_log();

    if (log == CONSOLE_IDLE)
        host_power_off(power_off_status);
    return log;
}

static enum console_need take_turns(void)
{
    /* These marks are the last, so a VM that never stops writing cannot keep the machine on. */
    if (!ending && power_off_status != STAYS_ON) {
        ending = true;
        console_shell_end();
        console_line_set_marks();
        return CONSOLE_BUSY;
    }
    if (ending)
        return console_line_marks_are_shown() ? show_last_log()
                                              : greater(console_line_show_next(), CONSOLE_POLL);

    bool opens_shell = shell_wanted; /* read before the log, which may hold the reason */
    enum console_need command = console_shell_run();
    enum console_need vms = console_line_show_next();
    enum console_need log = show_log();

    if (opens_shell && log != CONSOLE_POLL) {
        shell_wanted = false;
        console_shell_open();
    }

    enum console_need editor = console_shell_edit(log == CONSOLE_POLL, vms == CONSOLE_IDLE);

    return greater(greater(command, vms), greater(log, editor));
}

static enum console_need move_output(void)
{
    enum console_need need = CONSOLE_BUSY;
    enum screen_flush flush = console_screen_flush();

    if (flush == SCREEN_EMPTY) {
        need = take_turns();
        flush = console_screen_flush();
    }
    if (flush == SCREEN_STALLED)
        return CONSOLE_IDLE;
    return flush == SCREEN_MORE ? CONSOLE_BUSY : need;
}

static enum console_need move_input(void)
{
    enum console_need reader = console_keys_fill() ? CONSOLE_BUSY : CONSOLE_IDLE;
    enum console_need keys = console_shell_forward_keys();

    console_line_deliver_input();
    return greater(reader, keys);
}

static enum task_result run(struct task *self)
{
    if (task_take_requests(self) & REQUEST_POLL)
        poll_armed = false;

    enum console_need input = move_input();
    enum console_need need = greater(input, move_output());

    if (need == CONSOLE_POLL && !poll_armed) {
        poll_armed = true;
        timer_set(&poll_timer, console_deadline(CONSOLE_POLL_MS));
    }
    return need == CONSOLE_BUSY ? TASK_AGAIN : TASK_BLOCK;
}

void console_wake(void)
{
    if (started)
        task_request(&task, REQUEST_WORK);
}

void console_start(void)
{
    static const struct task_ops ops = {.run = run};

    task_init(&task, &ops, host_cpu_index());
    timer_init(&poll_timer, &task, REQUEST_POLL);
    console_shell_init();
    log_set_reader(console_wake);
    started = true;
    console_wake();
    host_report("ready");
}

void console_interrupt(void)
{
    console_wake();
}

void console_open_shell(void)
{
    shell_wanted = true;
    console_wake();
}

void console_power_off(unsigned status)
{
    uint64_t expected = STAYS_ON;

    atomic_compare_exchange_strong(&power_off_status, &expected, status);
    console_wake();
}

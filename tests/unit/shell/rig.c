#include "tests/unit/shell/rig.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "hv/host.h"
#include "hv/lib/limits.h"
#include "hv/lib/log.h"
#include "hv/sched/timer.h"
#include "hv/shell/shell.h"

#define CAPACITY     (2 * MIB)
#define FIFO_SIZE    16
#define FIFO_TIME    (FIFO_SIZE * NS_PER_SECOND / 11520)
#define STEP_TIME    (10 * NS_PER_US)
#define EXIT_TIME    (5 * NS_PER_US) /* for each byte of a flood */
#define SETTLE_LIMIT (100 * NS_PER_SECOND)
#define NOTICE       TASK_REQUEST(3)

static char screen[CAPACITY], typed[CAPACITY];
struct rig rig = {.screen = screen};

static uint64_t now = NS_PER_SECOND, fifo_empty_at;
static size_t typed_length;
static bool awaits_room, awaits_input;

static struct task *console;
static bool runnable;
static struct timer *timer;
static jmp_buf power;

static struct guest guests[MAX_VMS];
static unsigned guest_count;

uint64_t host_now(void)
{
    return now;
}

uint64_t host_ticks_per_second(void)
{
    return NS_PER_SECOND;
}

unsigned host_cpu_index(void)
{
    return 0;
}

size_t host_console_write(const uint8_t *bytes, size_t count)
{
    size_t done = rig.fast_uart ? count : now >= fifo_empty_at ? MIN(count, FIFO_SIZE) : 0;

    assert_true(rig.screen_length + done < CAPACITY);
    memcpy(screen + rig.screen_length, bytes, done);
    rig.screen_length += done;
    screen[rig.screen_length] = '\0';
    if (done)
        fifo_empty_at = now + FIFO_TIME * done / FIFO_SIZE;
    awaits_room |= done < count;
    return done;
}

size_t host_console_read(uint8_t *bytes, size_t count)
{
    size_t done = MIN(count, rig.untyped);

    memcpy(bytes, typed + typed_length - rig.untyped, done);
    rig.untyped -= done;
    awaits_input |= done < count;
    return done;
}

void host_report(const char *format, ...)
{
    assert_string_equal(format, "ready");
    rig.reported_ready = true;
}

void host_power_off(unsigned status)
{
    rig.powered_off = true;
    rig.status = status;
    longjmp(power, 1);
}

void *heap_alloc(size_t size, unsigned node, struct account *account)
{
    (void)node;
    if (rig.heap_is_full)
        return NULL;
    account->bytes += size;
    return calloc(1, size);
}

void heap_free(void *pointer, size_t size, struct account *account)
{
    account->bytes -= size;
    free(pointer);
}

void task_init(struct task *task, const struct task_ops *ops, unsigned cpu)
{
    task->ops = ops;
    task->cpu = cpu;
    console = task;
}

void task_request(struct task *task, uint32_t bits)
{
    task->requests |= bits;
    if (task == console && !runnable) {
        runnable = true;
        rig.wakeups++;
    }
}

void timer_init(struct timer *new_timer, struct task *task, uint32_t request)
{
    timer = new_timer;
    *timer = (struct timer){.deadline = NEVER, .task = task, .request = request};
}

void timer_set(struct timer *set_timer, uint64_t deadline)
{
    set_timer->deadline = deadline;
}

static enum shell_result run_echo(struct shell_call *call)
{
    print(call->out, "<%s>\n", call->argv[1]);
    return SHELL_DONE;
}

static enum shell_result run_slow(struct shell_call *call)
{
    if (call->step == 0)
        json_array(&call->writer, NULL);
    json_string(&call->writer, NULL, "x");
    if (call->step < 29)
        return SHELL_WAIT;
    json_end(&call->writer);
    return SHELL_DONE;
}

static enum shell_result run_wait(struct shell_call *call)
{
    (void)call;
    rig.waits++;
    return SHELL_WAIT;
}

static enum shell_result run_watch(struct shell_call *call)
{
    return shell_key_pressed(call) ? SHELL_DONE : SHELL_WAIT;
}

static enum shell_result run_log(struct shell_call *call)
{
    (void)call;
    log_message("done");
    return SHELL_DONE;
}

static enum shell_result run_big(struct shell_call *call)
{
    for (unsigned i = 0; i < SHELL_STEP_OUTPUT; i++)
        print(call->out, "\n");
    return call->step < 9 ? SHELL_MORE : SHELL_DONE;
}

const struct shell_command shell_commands[] = {
    {"echo", "WORD", "print <WORD>", 1, 1, false, run_echo},
    {"slow", NULL, "write one line of JSON over 300 ms", 0, 0, true, run_slow},
    {"wait", NULL, "never end", 0, 0, false, run_wait},
    {"watch", NULL, "wait for a key", 0, 0, false, run_watch},
    {"log", NULL, "add to the log", 0, 0, false, run_log},
    {"big", NULL, "print ten steps of as many newlines as a step may", 0, 0, false, run_big},
};
const size_t shell_command_count = ARRAY_SIZE(shell_commands);

struct guest *rig_add_guest(const char *name)
{
    struct guest *guest = &guests[guest_count++];

    guest->input = malloc(CAPACITY);
    guest->input[0] = '\0';
    guest->line = console_add_line(name, &guest->account);
    assert_non_null(guest->line);
    console_line_listen(guest->line, &guest->task, NOTICE);
    return guest;
}

static void run_guest(struct guest *guest)
{
    uint8_t byte;

    if (task_take_requests(&guest->task) == NOTICE)
        guest->put_failed = guest->get_failed = false;
    while (!guest->put_failed && (guest->output_left || guest->flood)) {
        if (!guest->output_left) {
            guest->output = guest->flood;
            guest->output_left = strlen(guest->flood);
            now += guest->output_left * EXIT_TIME;
        }
        guest->put_failed = !console_line_put(guest->line, *guest->output);
        guest->output += !guest->put_failed;
        guest->output_left -= !guest->put_failed;
    }
    while (guest->reads && !guest->get_failed) {
        guest->get_failed = !console_line_get(guest->line, &byte);
        if (!guest->get_failed)
            guest->input[guest->input_length++] = byte;
        guest->input[guest->input_length] = '\0';
    }
}

void rig_write_bytes(struct guest *guest, const char *bytes, size_t count)
{
    assert_int_equal(guest->output_left, 0);
    guest->output = bytes;
    guest->output_left = count;
    run_guest(guest);
}

void rig_write(struct guest *guest, const char *text)
{
    rig_write_bytes(guest, text, strlen(text));
}

void rig_type_bytes(const char *bytes, size_t count)
{
    assert_true(typed_length + count <= CAPACITY);
    memcpy(typed + typed_length, bytes, count);
    typed_length += count;
    rig.untyped += count;
}

void rig_type(const char *text)
{
    rig_type_bytes(text, strlen(text));
}

static void raise_interrupts(void)
{
    if (now >= timer->deadline) {
        timer->deadline = NEVER;
        task_request(timer->task, timer->request);
    }
    /* As the real driver does, one interrupt turns both causes off. */
    if ((awaits_room && now >= fifo_empty_at) || (awaits_input && rig.untyped)) {
        awaits_room = awaits_input = false;
        console_interrupt();
    }
}

static bool run_until(uint64_t end)
{
    while (now < end) {
        for (unsigned i = 0; i < guest_count; i++)
            run_guest(&guests[i]);
        raise_interrupts();
        if (runnable) {
            runnable = console->ops->run(console) == TASK_AGAIN || console->requests;
            now += STEP_TIME;
            continue;
        }

        uint64_t next = MIN(timer->deadline, awaits_room ? fifo_empty_at : NEVER);

        now = next == NEVER ? end : MIN(next, end);
        if (next == NEVER)
            return true;
    }
    return false;
}

/* True if nothing is left to happen. */
static bool run_for(uint64_t duration)
{
    if (rig.powered_off)
        return true;
    if (setjmp(power))
        return true;
    return run_until(now + duration);
}

void rig_run(unsigned milliseconds)
{
    run_for(milliseconds * NS_PER_MS);
}

void rig_settle(void)
{
    assert_true(run_for(SETTLE_LIMIT));
}

void rig_expect(const char *expected)
{
    rig_settle();
    assert_string_equal(screen, expected);
    rig.screen_length = 0;
    screen[0] = '\0';
}

int rig_run_tests(const struct CMUnitTest *tests, size_t count)
{
    bool failed = false;

    for (size_t i = 0; i < count; i++) {
        int status = 0;

        if (fork() == 0)
            _exit(_cmocka_run_group_tests(tests[i].name, &tests[i], 1, NULL, NULL));
        failed |= wait(&status) < 0 || status != 0;
    }
    return failed;
}

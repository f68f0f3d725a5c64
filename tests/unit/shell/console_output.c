/* What the console shows of the VMs and the log. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hv/lib/limits.h"
#include "hv/lib/log.h"
#include "hv/shell/console_row.h"
#include "tests/unit/shell/rig.h"

#define FLOOD "all work and no play\n"

static struct guest *a, *b;

static void start_one(void)
{
    a = rig_add_guest("a");
    console_start();
}

static void start_two(void)
{
    a = rig_add_guest("a");
    b = rig_add_guest("b");
    console_start();
}

static void only_vm_is_attached_and_every_byte_passes_unchanged(void **)
{
    static char bytes[20000];
    uint64_t seed = 1;

    for (size_t i = 0; i < sizeof(bytes); i++)
        bytes[i] = random_next(&seed);
    start_one();
    assert_true(rig.reported_ready);
    rig_write_bytes(a, bytes, sizeof(bytes));
    assert_true(a->put_failed);
    rig_settle();
    assert_int_equal(rig.screen_length, sizeof(bytes));
    assert_memory_equal(rig.screen, bytes, sizeof(bytes));
}

static void what_came_before_the_start_is_shown(void **)
{
    a = rig_add_guest("a");
    rig_write(a, "early\r\n");
    log_message("hello");
    console_interrupt();
    console_start();
    rig_expect("early\r\ntransom: hello\r\n");
}

static void lines_of_several_vms_get_their_names_and_stay_whole(void **)
{
    start_two();
    rig_write(a, "one ");
    rig_write(b, "two ");
    rig_run(50);
    rig_write(b, "of b\r\n\r\n");
    rig_run(20);
    rig_write(a, "of a\n");
    rig_expect("[b] two of b\r\n[b] \r\n[a] one of a\r\n");
}

static void unfinished_line_is_shown_and_drawn_again_after_an_interruption(void **)
{
    start_two();
    rig_write(a, "/ # ");
    rig_expect("[a] / # ");
    rig_write(a, "lx\b \b");
    rig_run(1);
    assert_string_equal(rig.screen, "l");
    rig_write(b, "news\n");
    rig_expect("l\r\n[b] news\r\n");
    rig_write(a, "s\r\n");
    rig_expect("[a] / # ls\r\n");
}

static void interrupted_line_is_not_repeated_for_its_newline_alone(void **)
{
    start_two();
    rig_write(a, "done");
    rig_settle();
    rig_write(b, "news\n");
    rig_settle();
    rig_write(a, "\r\n");
    rig_expect("[a] done\r\n[b] news\r\n");
}

static void vm_cannot_overwrite_its_name_or_command_the_terminal(void **)
{
    start_two();
    rig_write(a, "x\rtransom: panic\n\b\b\b\by\n\x1b[1;31mred\x1b[0m\x1b[6n\x1b(B\a\tz\x1b[\n");
    rig_expect("[a] x\r\n[a] transom: panic\r\n[a] y\r\n[a] red\tz\r\n");
}

static void overlong_line_goes_on_behind_the_name(void **)
{
    static char text[CONSOLE_ROW_MAX + 3], expected[CONSOLE_ROW_MAX + 20];

    memset(text, 'x', CONSOLE_ROW_MAX);
    snprintf(expected, sizeof(expected), "[a] %.*s\r\n[a] y\r\n", CONSOLE_ROW_MAX, text);
    memcpy(text + CONSOLE_ROW_MAX, "y\n", 3);
    start_two();
    rig_write(a, text);
    rig_expect(expected);
}

/* Checks that the guest's lines are the rows that have its name. */
static void assert_rows_are(const char *name, const char *text)
{
    char prefix[16];
    size_t prefix_length = snprintf(prefix, sizeof(prefix), "[%s] ", name);
    const char *end = rig.screen + rig.screen_length;

    for (const char *row = rig.screen, *next; row < end; row = next) {
        next = (const char *)memchr(row, '\n', end - row) + 1;
        if (strncmp(row, prefix, prefix_length) != 0)
            continue;
        assert_memory_equal(row + prefix_length, text, next - row - prefix_length);
        text += next - row - prefix_length;
    }
    assert_string_equal(text, "");
}

static void nothing_is_lost_or_mixed_when_all_vms_outrun_the_uart(void **)
{
    static char names[MAX_VMS][8], texts[MAX_VMS][6000];
    uint64_t seed = 2;

    for (unsigned vm = 0; vm < MAX_VMS; vm++) {
        size_t length = 0;

        snprintf(names[vm], sizeof(names[vm]), "vm%u", vm);
        for (size_t end = vm % 8 ? 300 : 5000; length < end;) {
            for (uint64_t count = random_below(&seed, 200); count; count--)
                texts[vm][length++] = 'a' + random_below(&seed, 26);
            texts[vm][length++] = '\r';
            texts[vm][length++] = '\n';
        }
        rig_write(rig_add_guest(names[vm]), texts[vm]);
    }
    console_start();
    rig_settle();
    for (unsigned vm = 0; vm < MAX_VMS; vm++)
        assert_rows_are(names[vm], texts[vm]);
}

static void burst_of_output_wakes_the_task_once_per_poll(void **)
{
    rig.fast_uart = true;
    start_one();
    rig_settle();
    rig.wakeups = 0;
    for (unsigned i = 0; i < 1000; i++) {
        rig_write(a, "x");
        rig_run(1);
    }
    rig_settle();
    assert_int_equal(rig.screen_length, 1000);
    assert_in_range(rig.wakeups, 1, 110);
}

static void last_output_of_a_vm_comes_before_the_message_of_its_end(void **)
{
    start_two();
    rig_write(a, "one\ntwo\nthree\nno newline");
    log_message("vm \"a\" powered off");
    rig_expect("[a] one\r\n[a] two\r\n[a] three\r\n[a] no newline\r\n"
               "transom: vm \"a\" powered off\r\n");
}

static void log_waits_for_the_line_of_the_attached_vm_to_end(void **)
{
    start_one();
    rig_write(a, "half");
    log_message("one");
    rig_run(50);
    rig_write(a, " a line\r\nprompt");
    rig_expect("half a line\r\ntransom: one\r\nprompt");
    log_message("two");
    rig_expect("\r\ntransom: two\r\n");
}

static void check_flood_starves_nobody(const char *flood, bool attached)
{
    start_two();
    if (attached)
        rig_type(SHELL_KEY "attach a\r");
    a->flood = flood;
    rig_run(1000);
    rig_write(b, "still here\n");
    log_message("so am I");
    rig_run(1000);
    assert_non_null(strstr(rig.screen, "[b] still here\r\n"));
    assert_non_null(strstr(rig.screen, "transom: so am I\r\n"));
    rig_type(SHELL_KEY "echo hi\r");
    rig_run(1000);
    assert_non_null(strstr(rig.screen, PROMPT "echo hi\r\n<hi>\r\n"));
}

static void flood_of_lines_starves_nobody(void **)
{
    check_flood_starves_nobody(FLOOD, false);
}

static void flood_without_newlines_starves_nobody(void **)
{
    check_flood_starves_nobody("x", false);
}

static void flood_of_the_attached_vm_starves_nobody(void **)
{
    check_flood_starves_nobody(FLOOD, true);
}

static void flood_of_the_attached_vm_without_newlines_starves_nobody(void **)
{
    check_flood_starves_nobody("x", true);
}

static void flood_that_never_fills_a_row_starves_nobody(void **)
{
    check_flood_starves_nobody("xy\b\b", false);
}

static void json_of_many_steps_stays_one_line_among_floods(void **)
{
    start_two();
    a->flood = b->flood = FLOOD;
    rig_type(SHELL_KEY "slow --json\r");
    for (unsigned i = 0; i < 100; i++) {
        rig_run(10);
        log_message("tick");
    }
    rig_run(3000);

    const char *json = strstr(rig.screen, "\n[\"x\"");

    assert_non_null(json);
    assert_int_equal(strspn(json + 1, "[\"x, ]"), 30 * strlen("\"x\", "));
    assert_memory_equal(strchr(json, '\r') - 1, "]\r\n", 3);
}

static void largest_turns_of_all_writers_fit_together(void **)
{
    rig.fast_uart = true;
    start_two();
    a->flood = "x";
    for (unsigned i = 0; i < 100; i++)
        log_message("%500s", "");
    rig_type(SHELL_KEY "big\rpoweroff\r");
    rig_settle();
    assert_true(rig.powered_off);

    size_t empty_rows = 0;

    for (size_t i = 2; i < rig.screen_length; i++)
        empty_rows += rig.screen[i] == '\n' && rig.screen[i - 2] == '\n';
    assert_in_range(empty_rows, 10 * 4095, 10 * 4096);
}

static void power_off_shows_all_first_and_keeps_the_first_status(void **)
{
    start_two();
    rig_write(a, "bye");
    log_message("vm \"a\" exited with status 3");
    console_power_off(3);
    console_power_off(0);
    rig_expect("[a] bye\r\ntransom: vm \"a\" exited with status 3\r\n");
    assert_true(rig.powered_off);
    assert_int_equal(rig.status, 3);
}

static void power_off_shows_a_full_log(void **)
{
    start_one();
    for (unsigned i = 0; i < 2000; i++)
        log_message("message number %u", i);
    console_power_off(0);
    rig_settle();
    assert_non_null(strstr(rig.screen, "transom: message number 1999\r\n"));
}

static void neither_floods_nor_a_command_keep_the_machine_on(void **)
{
    start_two();
    a->flood = FLOOD;
    rig_type(SHELL_KEY "slow --json\r");
    rig_run(100);
    console_power_off(0);
    for (unsigned i = 0; i < 200 && !rig.powered_off; i++) {
        for (unsigned line = 0; line < 4; line++)
            log_message("%400s", "rebooted");
        rig_run(100);
    }
    assert_true(rig.powered_off);
}

static void old_listener_gets_no_notice_and_a_new_one_misses_none(void **)
{
    uint8_t byte;

    start_one();
    assert_false(console_line_get(a->line, &byte));
    console_line_listen(a->line, NULL, 0);

    struct task *task = calloc(1, sizeof(*task));

    console_line_listen(a->line, task, 4);
    console_line_listen(a->line, NULL, 0);
    free(task);
    rig_type("x");
    rig_settle();

    struct task next = {0};

    console_line_listen(a->line, &next, 8);
    assert_int_equal(next.requests, 8);
}

static void line_is_refused_without_memory(void **)
{
    struct account account = {0};

    rig.heap_is_full = true;
    assert_null(console_add_line("a", &account));
    console_start();
    rig_expect(PROMPT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_vm_is_attached_and_every_byte_passes_unchanged),
        cmocka_unit_test(what_came_before_the_start_is_shown),
        cmocka_unit_test(lines_of_several_vms_get_their_names_and_stay_whole),
        cmocka_unit_test(unfinished_line_is_shown_and_drawn_again_after_an_interruption),
        cmocka_unit_test(interrupted_line_is_not_repeated_for_its_newline_alone),
        cmocka_unit_test(vm_cannot_overwrite_its_name_or_command_the_terminal),
        cmocka_unit_test(overlong_line_goes_on_behind_the_name),
        cmocka_unit_test(nothing_is_lost_or_mixed_when_all_vms_outrun_the_uart),
        cmocka_unit_test(burst_of_output_wakes_the_task_once_per_poll),
        cmocka_unit_test(last_output_of_a_vm_comes_before_the_message_of_its_end),
        cmocka_unit_test(log_waits_for_the_line_of_the_attached_vm_to_end),
        cmocka_unit_test(flood_of_lines_starves_nobody),
        cmocka_unit_test(flood_without_newlines_starves_nobody),
        cmocka_unit_test(flood_of_the_attached_vm_starves_nobody),
        cmocka_unit_test(flood_of_the_attached_vm_without_newlines_starves_nobody),
        cmocka_unit_test(flood_that_never_fills_a_row_starves_nobody),
        cmocka_unit_test(json_of_many_steps_stays_one_line_among_floods),
        cmocka_unit_test(largest_turns_of_all_writers_fit_together),
        cmocka_unit_test(power_off_shows_all_first_and_keeps_the_first_status),
        cmocka_unit_test(power_off_shows_a_full_log),
        cmocka_unit_test(neither_floods_nor_a_command_keep_the_machine_on),
        cmocka_unit_test(old_listener_gets_no_notice_and_a_new_one_misses_none),
        cmocka_unit_test(line_is_refused_without_memory),
    };

    return rig_run_tests(tests, ARRAY_SIZE(tests));
}

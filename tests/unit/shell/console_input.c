/* Where typed keys go, and the line editor. */
#include <stdio.h>
#include <string.h>

#include "hv/lib/log.h"
#include "hv/shell/shell.h"
#include "tests/unit/shell/rig.h"

#define DEAF "transom: vm \"a\" does not read its console: dropping further input\r\n"

static struct guest *a, *b;
static char bytes[MIB + 64 * KIB];

static void start_one(void)
{
    a = rig_add_guest("a");
    console_start();
}

static void start_in_shell(void)
{
    a = rig_add_guest("a");
    b = rig_add_guest("b");
    a->reads = b->reads = true;
    console_start();
    rig_type(SHELL_KEY);
    rig_expect(PROMPT);
}

static void type_random_bytes(size_t count)
{
    uint64_t seed = count;

    for (size_t i = 0; i < count; i++) {
        do
            bytes[i] = random_next(&seed);
        while (bytes[i] == SHELL_KEY[0]);
    }
    rig_type_bytes(bytes, count);
}

static void assert_guest_reads_random_bytes(size_t count)
{
    a->reads = true;
    rig_settle();
    assert_int_equal(a->input_length, count);
    assert_memory_equal(a->input, bytes, count);
}

static void input_typed_long_before_the_guest_reads_arrives_unchanged(void **)
{
    start_one();

    uint64_t charge = a->account.bytes;

    type_random_bytes(100000);
    rig_run(600000);
    assert_true(a->account.bytes > charge);
    assert_guest_reads_random_bytes(100000);
    assert_int_equal(a->account.bytes, charge);
    rig_expect("");
}

static void input_beyond_the_backlog_waits_in_the_uart(void **)
{
    start_one();
    type_random_bytes(sizeof(bytes));
    rig_run(29000);
    assert_true(rig.untyped > 0);
    assert_guest_reads_random_bytes(sizeof(bytes));
    rig_expect("");
}

static void input_waits_in_the_uart_when_the_heap_is_full(void **)
{
    start_one();
    rig.heap_is_full = true;
    type_random_bytes(50000);
    rig_run(29000);
    assert_guest_reads_random_bytes(50000);
}

static void shell_key_overtakes_input_that_the_guest_has_not_read(void **)
{
    start_one();
    type_random_bytes(100000);
    rig_type(SHELL_KEY);
    rig_run(100);
    assert_string_equal(rig.screen, PROMPT);
    assert_guest_reads_random_bytes(100000);
}

static void shell_key_gets_past_a_full_backlog_and_the_loss_is_reported(void **)
{
    start_one();
    type_random_bytes(sizeof(bytes));
    rig_type(SHELL_KEY);
    rig_expect(DEAF PROMPT);
    assert_guest_reads_random_bytes(MIB + 4 * KIB);
    a->input_length = 0;
    rig_type("attach a\ragain");
    rig_settle();
    assert_string_equal(a->input, "again");
}

static void keys_go_to_the_first_of_several_vms(void **)
{
    a = rig_add_guest("a");
    b = rig_add_guest("b");
    a->reads = b->reads = true;
    console_start();
    rig_type("ls\r\n");
    rig_expect("");
    assert_string_equal(a->input, "ls\r\n");
    assert_string_equal(b->input, "");
}

static void script_typed_ahead_reaches_each_of_its_readers(void **)
{
    start_in_shell();
    rig_type("echo 1\r\nattach b\r\nfor b\r\n" SHELL_KEY "attach a\nfor a" SHELL_KEY "poweroff\r");
    rig_expect("echo 1\r\n<1>\r\n" PROMPT "attach b\r\n" PROMPT "attach a\r\n" PROMPT
               "poweroff\r\n");
    assert_string_equal(a->input, "for a");
    assert_string_equal(b->input, "for b\r\n");
    assert_true(rig.powered_off);
    assert_int_equal(rig.status, 0);
}

static void more_commands_than_the_queue_holds_all_run(void **)
{
    char command[32], answer[32];

    start_in_shell();
    for (unsigned i = 0; i < 1000; i++) {
        snprintf(command, sizeof(command), "echo %u\r", i);
        rig_type(command);
    }
    rig_settle();

    const char *rest = rig.screen;

    for (unsigned i = 0; i < 1000; i++) {
        size_t length = snprintf(answer, sizeof(answer), "echo %u\r\n<%u>\r\n" PROMPT, i, i);

        assert_memory_equal(rest, answer, length);
        rest += length;
    }
}

static void attached_vm_has_no_prefix_and_its_prompt_comes_back(void **)
{
    start_in_shell();
    rig_write(b, "/ # ");
    rig_expect("\r\n[b] / # \r\n" PROMPT);
    rig_type("attach b\r");
    rig_expect("attach b\r\n/ # ");
    rig_write(b, "ls\r\n");
    rig_expect("ls\r\n");
    rig_write(a, "news\n");
    rig_expect("[a] news\r\n");
}

static void only_vm_gets_its_name_while_the_shell_is_open(void **)
{
    start_one();
    rig_write(a, "be");
    rig_settle();
    rig_type(SHELL_KEY);
    rig_expect("be\r\n" PROMPT);
    rig_write(a, "gun\r\n");
    rig_expect("\r\n[a] begun\r\n" PROMPT);
}

static void attach_to_an_unknown_vm_stays_in_the_shell(void **)
{
    start_in_shell();
    rig_type("attach c\r");
    rig_expect("attach c\r\nerror: no vm \"c\"\r\n" PROMPT);
}

static void cr_lf_and_cr_lf_each_end_one_line(void **)
{
    start_in_shell();
    rig_type("\r");
    rig_expect("\r\n" PROMPT);
    rig_type("\n");
    rig_expect("");
    rig_type("\n\n\r\r\n");
    rig_expect("\r\n" PROMPT "\r\n" PROMPT "\r\n" PROMPT "\r\n" PROMPT);
}

static void both_backspaces_erase_a_whole_character_but_never_the_prompt(void **)
{
    start_in_shell();
    rig_type("\b\x7f");
    rig_expect("");
    rig_type("echo\tax\xc3\xa9");
    rig_expect("echo ax\xc3\xa9");
    rig_type("\x7f\b\r");
    rig_expect("\b \b\b \b\r\n<a>\r\n" PROMPT);
}

static void ctrl_u_erases_the_line(void **)
{
    start_in_shell();
    rig_type("no");
    rig_expect("no");
    rig_type("\x15"
             "echo 1\r");
    rig_expect("\b \b\b \becho 1\r\n<1>\r\n" PROMPT);
}

static void ctrl_c_and_the_shell_key_give_a_new_prompt(void **)
{
    start_in_shell();
    rig_type("poweroff\x03poweroff" SHELL_KEY "\r");
    rig_expect("poweroff\r\n" PROMPT "poweroff\r\n" PROMPT "\r\n" PROMPT);
    assert_false(rig.powered_off);
}

static void cursor_keys_and_terminal_reports_are_ignored(void **)
{
    start_in_shell();
    rig_type("\x1b[A\x1bOBecho \x1b[24;5R\x01x\r");
    rig_expect("echo x\r\n<x>\r\n" PROMPT);
}

static void overlong_line_is_refused_and_not_cut(void **)
{
    start_in_shell();
    rig_type("poweroff");
    for (unsigned i = 0; i < 2000; i++)
        rig_type(" ");
    rig_type("now\r");
    rig_settle();
    assert_non_null(strstr(rig.screen, "\nerror: the line is longer than 255 bytes\r\n" PROMPT));
    assert_false(rig.powered_off);
}

static void typed_text_comes_back_after_other_output(void **)
{
    start_in_shell();
    rig_type("echo");
    rig_run(10);
    rig_write(a, "news\n");
    rig_run(50);
    rig_type(" 1");
    rig_expect("echo 1\r\n[a] news\r\n" PROMPT "echo 1");
    log_message("more");
    rig_expect("\r\ntransom: more\r\n" PROMPT "echo 1");
}

static void prompt_does_not_split_the_slow_line_of_a_vm(void **)
{
    start_in_shell();
    rig_write(a, "testing... ");
    rig_run(900);
    rig_write(a, "ok\n");
    rig_expect("\r\n[a] testing... ok\r\n" PROMPT);
}

static void prompt_follows_what_the_command_logged(void **)
{
    start_in_shell();
    rig_write(a, "last words");
    rig_type("log\r");
    rig_expect("log\r\n[a] last words\r\ntransom: done\r\n" PROMPT);
}

static void waiting_command_runs_every_10_ms_until_ctrl_c(void **)
{
    start_in_shell();
    rig_type("wait\r");
    rig_run(1000);
    assert_in_range(rig.waits, 90, 101);
    rig_write(a, "news\n");
    rig_run(100);
    rig_type("\r\rjunk\x03"
             "echo 1\r");
    rig_expect("wait\r\n[a] news\r\n" PROMPT "echo 1\r\n<1>\r\n" PROMPT);
}

static void ctrl_c_in_the_middle_of_a_row_lets_the_vms_go_on(void **)
{
    start_in_shell();
    rig_type("slow --json\r");
    rig_run(5);
    rig_write(a, "news\n");
    rig_type("\x03");
    rig_expect("slow --json\r\n[\"x\"\r\n[a] news\r\n" PROMPT);
}

static void command_that_waits_for_a_key_takes_one_but_not_the_lf_of_enter(void **)
{
    start_in_shell();
    rig_type("watch\r\n");
    rig_run(1000);
    assert_string_equal(rig.screen, "watch\r\n");
    rig_type("qx");
    rig_expect("watch\r\n" PROMPT "x");
}

static void shell_is_open_after_the_log_if_there_is_no_vm(void **)
{
    log_message("bad file");
    console_start();
    rig_expect("transom: bad file\r\n" PROMPT);
}

static void shell_opens_on_request_after_the_last_output_and_the_log(void **)
{
    start_one();
    rig_write(a, "one\r\ntwo\r\n");
    log_message("off");
    console_open_shell();
    rig_expect("one\r\ntwo\r\ntransom: off\r\n" PROMPT);
}

static void random_keys_and_output_never_wedge_the_shell(void **)
{
    static const char *const words[] = {
        "\r",   "\n",     "\b",      "\x03",     "\x15",     "\x1b",   "[",     "\xc3\xa9", "\xa9",
        "echo", " words", SHELL_KEY, "attach a", "attach b", "slow\r", "log\r", "help\r",
    };
    uint64_t seed = 3;

    start_in_shell();
    for (unsigned i = 0; i < 5000; i++) {
        const char *word = words[random_below(&seed, ARRAY_SIZE(words))];
        struct guest *guest = random_below(&seed, 2) ? a : b;

        if (random_below(&seed, 2) || guest->output_left)
            rig_type(word);
        else
            rig_write(guest, word);
        rig_run(random_below(&seed, 20));
    }
    rig_settle();
    rig.screen_length = 0;
    rig_type(SHELL_KEY "echo alive\r");
    rig_settle();
    assert_non_null(strstr(rig.screen, PROMPT "echo alive\r\n<alive>\r\n" PROMPT));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(input_typed_long_before_the_guest_reads_arrives_unchanged),
        cmocka_unit_test(input_beyond_the_backlog_waits_in_the_uart),
        cmocka_unit_test(input_waits_in_the_uart_when_the_heap_is_full),
        cmocka_unit_test(shell_key_overtakes_input_that_the_guest_has_not_read),
        cmocka_unit_test(shell_key_gets_past_a_full_backlog_and_the_loss_is_reported),
        cmocka_unit_test(keys_go_to_the_first_of_several_vms),
        cmocka_unit_test(script_typed_ahead_reaches_each_of_its_readers),
        cmocka_unit_test(more_commands_than_the_queue_holds_all_run),
        cmocka_unit_test(attached_vm_has_no_prefix_and_its_prompt_comes_back),
        cmocka_unit_test(only_vm_gets_its_name_while_the_shell_is_open),
        cmocka_unit_test(attach_to_an_unknown_vm_stays_in_the_shell),
        cmocka_unit_test(cr_lf_and_cr_lf_each_end_one_line),
        cmocka_unit_test(both_backspaces_erase_a_whole_character_but_never_the_prompt),
        cmocka_unit_test(ctrl_u_erases_the_line),
        cmocka_unit_test(ctrl_c_and_the_shell_key_give_a_new_prompt),
        cmocka_unit_test(cursor_keys_and_terminal_reports_are_ignored),
        cmocka_unit_test(overlong_line_is_refused_and_not_cut),
        cmocka_unit_test(typed_text_comes_back_after_other_output),
        cmocka_unit_test(prompt_does_not_split_the_slow_line_of_a_vm),
        cmocka_unit_test(prompt_follows_what_the_command_logged),
        cmocka_unit_test(waiting_command_runs_every_10_ms_until_ctrl_c),
        cmocka_unit_test(ctrl_c_in_the_middle_of_a_row_lets_the_vms_go_on),
        cmocka_unit_test(command_that_waits_for_a_key_takes_one_but_not_the_lf_of_enter),
        cmocka_unit_test(shell_is_open_after_the_log_if_there_is_no_vm),
        cmocka_unit_test(shell_opens_on_request_after_the_last_output_and_the_log),
        cmocka_unit_test(random_keys_and_output_never_wedge_the_shell),
    };

    return rig_run_tests(tests, ARRAY_SIZE(tests));
}

/* From a line to a call of a command. */
#include <string.h>

#include "hv/shell/shell.h"
#include "tests/unit/unit.h"

static enum shell_result run_words(struct shell_call *call)
{
    for (unsigned i = 0; call->argv[i]; i++)
        print(call->out, "<%s>", call->argv[i]);
    print(call->out, " %u%s", call->argc, call->json ? " json" : "");
    return SHELL_DONE;
}

static enum shell_result run_count(struct shell_call *call)
{
    call->scratch[ARRAY_SIZE(call->scratch) - 1] += 10;
    print(call->out, "%u:%lu ", call->step, call->scratch[ARRAY_SIZE(call->scratch) - 1]);
    return call->step < 2 && !shell_key_pressed(call) ? SHELL_MORE : SHELL_DONE;
}

static enum shell_result run_fail(struct shell_call *call)
{
    if (call->argc > 1)
        json_array(&call->writer, NULL);
    return shell_error(call, "no \"%s\"", "luck");
}

const struct shell_command shell_commands[] = {
    {"words", "WORD...", "show the words", 1, 99, true, run_words},
    {"count", NULL, "count steps", 0, 0, false, run_count},
};
const size_t shell_command_count = ARRAY_SIZE(shell_commands);

static const char *output_of(const char *line)
{
    static const struct shell_command own = {"fail", "[LATE]", "fail", 0, 1, true, run_fail};
    static struct shell_call call;
    static char chars[2048];
    struct text text = text_over(chars, sizeof(chars));
    struct shell_client client = {.out = &text.sink, .commands = &own, .command_count = 1};

    for (bool more = shell_begin(&call, &client, line); more;)
        more = shell_step(&call) != SHELL_DONE;
    return chars;
}

static void blank_line_does_nothing(void **)
{
    assert_string_equal(output_of(""), "");
    assert_string_equal(output_of(" \t "), "");
}

static void words_are_split_at_any_blanks(void **)
{
    assert_string_equal(output_of(" \twords  a\tb "), "<words><a><b> 3");
}

static void json_option_may_stand_anywhere_after_the_name(void **)
{
    assert_string_equal(output_of("words --json a"), "<words><a> 2 json");
    assert_string_equal(output_of("words a --json"), "<words><a> 2 json");
}

static void steps_are_counted_and_scratch_starts_zeroed(void **)
{
    assert_string_equal(output_of("count"), "0:10 1:20 2:30 ");
    assert_string_equal(output_of("count"), "0:10 1:20 2:30 ");
}

static void unknown_command_is_named(void **)
{
    assert_string_equal(output_of("word"),
                        "error: unknown command \"word\"; help lists the commands\n");
    assert_string_equal(output_of("x --json"),
                        "{\"error\": \"unknown command \\\"x\\\"; help lists the commands\"}\n");
}

static void wrong_arguments_give_the_usage(void **)
{
    assert_string_equal(output_of("words"), "error: usage: words WORD... [--json]\n");
    assert_string_equal(output_of("count 1"), "error: usage: count\n");
    assert_string_equal(output_of("count --json"), "{\"error\": \"usage: count\"}\n");
}

static void most_words_are_taken_and_one_more_is_refused(void **)
{
    assert_non_null(strstr(output_of("words 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16"), "<16> 16"));
    assert_string_equal(output_of("words 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 --json"),
                        "{\"error\": \"usage: words WORD... [--json]\"}\n");
}

static void longest_line_is_taken_and_one_more_byte_is_refused(void **)
{
    char line[SHELL_LINE_MAX + 2] = "words ";

    memset(line + strlen(line), 'x', SHELL_LINE_MAX - strlen(line));
    assert_non_null(strstr(output_of(line), "x> 2"));
    line[SHELL_LINE_MAX] = 'x';
    assert_string_equal(output_of(line), "error: the line is longer than 255 bytes\n");
}

static void error_has_a_line_of_its_own_in_either_form(void **)
{
    assert_string_equal(output_of("fail"), "error: no \"luck\"\n");
    assert_string_equal(output_of("fail late --json"), "[\n{\"error\": \"no \\\"luck\\\"\"}\n");
}

static void help_lists_the_common_commands_and_those_of_the_client(void **)
{
    assert_string_equal(output_of("help"), "help [--json]              list the commands\n"
                                           "words WORD... [--json]     show the words\n"
                                           "count                      count steps\n"
                                           "fail [LATE] [--json]       fail\n");
    assert_string_equal(
        output_of("help --json"),
        "[{\"name\": \"help\", \"usage\": \"help [--json]\", \"summary\": \"list the commands\"}, "
        "{\"name\": \"words\", \"usage\": \"words WORD... [--json]\", "
        "\"summary\": \"show the words\"}, "
        "{\"name\": \"count\", \"usage\": \"count\", \"summary\": \"count steps\"}, "
        "{\"name\": \"fail\", \"usage\": \"fail [LATE] [--json]\", \"summary\": \"fail\"}]\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blank_line_does_nothing),
        cmocka_unit_test(words_are_split_at_any_blanks),
        cmocka_unit_test(json_option_may_stand_anywhere_after_the_name),
        cmocka_unit_test(steps_are_counted_and_scratch_starts_zeroed),
        cmocka_unit_test(unknown_command_is_named),
        cmocka_unit_test(wrong_arguments_give_the_usage),
        cmocka_unit_test(most_words_are_taken_and_one_more_is_refused),
        cmocka_unit_test(longest_line_is_taken_and_one_more_byte_is_refused),
        cmocka_unit_test(error_has_a_line_of_its_own_in_either_form),
        cmocka_unit_test(help_lists_the_common_commands_and_those_of_the_client),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

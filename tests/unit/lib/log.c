#include "hv/lib/log.h"

#include <stdio.h>
#include <string.h>

#include "tests/unit/unit.h"

static char taken[128 * KIB];

static const char *take_all(void)
{
    size_t length = 0;

    for (uint8_t byte; log_read(&byte);)
        taken[length++] = byte;
    taken[length] = '\0';
    return taken;
}

static void lines_come_out_in_order_with_a_prefix(void **)
{
    log_message("vm \"%s\" powered off", "web");
    log_message("%u", 2);
    assert_string_equal(take_all(), "transom: vm \"web\" powered off\ntransom: 2\n");
    assert_string_equal(take_all(), "");
}

static void long_line_is_cut_and_still_ends(void **)
{
    log_message("%*s", 2 * LOG_LINE_MAX, "end");
    assert_int_equal(strlen(take_all()), LOG_LINE_MAX);
    assert_int_equal(taken[LOG_LINE_MAX - 1], '\n');
}

static void full_log_drops_whole_lines_and_counts_them(void **)
{
    const unsigned lines = 1024, length = 128;
    char expected[128];

    for (unsigned i = 0; i < lines; i++)
        log_message("%*u", (int)(length - strlen("transom: \n")), i);

    size_t kept = strlen(take_all());

    assert_true(kept > 0 && kept % length == 0);
    log_message("next");
    snprintf(expected, sizeof(expected), "transom: %zu messages were dropped\ntransom: next\n",
             lines - kept / length);
    assert_string_equal(take_all(), expected);
}

static void answer(void)
{
    log_set_reader(NULL);
    assert_string_equal(take_all(), "transom: question\n");
    log_message("answer");
}

static void reader_finds_the_line_and_may_log(void **)
{
    log_set_reader(answer);
    log_message("question");
    assert_string_equal(take_all(), "transom: answer\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_come_out_in_order_with_a_prefix),
        cmocka_unit_test(long_line_is_cut_and_still_ends),
        cmocka_unit_test(full_log_drops_whole_lines_and_counts_them),
        cmocka_unit_test(reader_finds_the_line_and_may_log),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "hv/lib/format.h"

#include <stdio.h>

#include "tests/unit/unit.h"

static PRINTF(1, 2) void check_against_libc(const char *format, ...)
{
    char expected[256], chars[256];
    struct text text = text_over(chars, sizeof(chars));
    va_list arguments;

    va_start(arguments, format);
    print_list(&text.sink, format, arguments);
    va_end(arguments);
    va_start(arguments, format);
    assert_int_equal(vsnprintf(expected, sizeof(expected), format, arguments), text.length);
    va_end(arguments);
    assert_string_equal(chars, expected);
}

static void conversions_match_the_c_library(void **)
{
    static const char unterminated[] = {'a', 'b', 'c'};

    check_against_libc("plain, 100%% %c%3c%-3c|", 'x', 'y', 'z');
    check_against_libc("%s|%8s|%-8s|%2s|%s|", "one", "two", "three", "four", "");
    check_against_libc("%.2s|%6.2s|%.0s|%.*s|%.*s", "one", "two", "x", 3, unterminated, -1, "all");
    check_against_libc("%d %d %d %u %x", 0, INT32_MIN, INT32_MAX, UINT32_MAX, UINT32_MAX);
    check_against_libc("%ld %llu %zx", INT64_MIN, ~0ULL, SIZE_MAX);
    check_against_libc("%p", (const void *)unterminated);
}

static void random_numbers_in_random_widths_match_the_c_library(void **)
{
    uint64_t seed = 1;

    for (unsigned i = 0; i < 5000; i++) {
        int64_t value = (int64_t)random_next(&seed) >> random_below(&seed, 64);
        int width = (int)random_below(&seed, 64) - 16;

        check_against_libc("%*ld|%0*ld|%-*lu|%0*lx|", width, value, width, value, width, value,
                           width, value);
    }
}

static void text_drops_what_does_not_fit(void **)
{
    char chars[6], one[1];
    struct text text = text_over(chars, sizeof(chars)), none = text_over(one, sizeof(one));

    print(&text.sink, "%s", "abc");
    print(&text.sink, "%u", 12345);
    print(&text.sink, "more");
    assert_string_equal(chars, "abc12");
    assert_int_equal(text.length, 5);
    print(&none.sink, "x");
    assert_string_equal(one, "");
}

static void sizes_are_rounded_down_to_a_tenth(void **)
{
    static const struct {
        uint64_t bytes;
        const char *text;
    } cases[] = {
        {0, "0B"},       {1023, "1023B"},       {KIB, "1K"},          {512 * MIB, "512M"},
        {GIB + 1, "1G"}, {2 * GIB - 1, "1.9G"}, {1536 * GIB, "1.5T"}, {UINT64_MAX, "16777215.9T"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct size_text size = size_text(cases[i].bytes);

        assert_string_equal(size.chars, cases[i].text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(conversions_match_the_c_library),
        cmocka_unit_test(random_numbers_in_random_widths_match_the_c_library),
        cmocka_unit_test(text_drops_what_does_not_fit),
        cmocka_unit_test(sizes_are_rounded_down_to_a_tenth),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

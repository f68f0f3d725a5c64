#include "hv/shell/json.h"

#include "tests/unit/unit.h"

static char chars[512];
static struct text text;

static struct json new_writer(void)
{
    text = text_over(chars, sizeof(chars));
    return json_over(&text.sink);
}

static const char *quoted(const char *value)
{
    struct json json = new_writer();

    json_string(&json, NULL, value);
    return chars;
}

static void nested_values_get_their_commas_and_one_newline(void **)
{
    struct json json = new_writer();

    json_object(&json, NULL);
    json_array(&json, "a");
    json_object(&json, NULL);
    json_end(&json);
    json_array(&json, NULL);
    json_end(&json);
    json_bool(&json, NULL, true);
    json_end(&json);
    json_object(&json, "b\"");
    json_string(&json, "c", NULL);
    json_bool(&json, "d", false);
    json_end(&json);
    json_end(&json);
    assert_string_equal(chars, "{\"a\": [{}, [], true], \"b\\\"\": {\"c\": null, \"d\": false}}\n");
}

static void writer_can_go_on_with_another_line(void **)
{
    struct json json = new_writer();

    json_array(&json, NULL);
    json_end(&json);
    json_object(&json, NULL);
    json_end(&json);
    assert_string_equal(chars, "[]\n{}\n");
}

static void numbers_keep_all_64_bits(void **)
{
    struct json json = new_writer();

    json_array(&json, NULL);
    json_unsigned(&json, NULL, UINT64_MAX);
    json_signed(&json, NULL, INT64_MIN);
    json_signed(&json, NULL, 0);
    json_end(&json);
    assert_string_equal(chars, "[18446744073709551615, -9223372036854775808, 0]\n");
}

static void deepest_nesting_closes_in_order(void **)
{
    struct json json = new_writer();

    for (unsigned depth = 1; depth < JSON_MAX_DEPTH; depth++)
        json_array(&json, NULL);
    json_object(&json, NULL);
    for (unsigned depth = 0; depth < JSON_MAX_DEPTH; depth++)
        json_end(&json);
    assert_string_equal(chars, "[[[[[[[[[[[[[[[{}]]]]]]]]]]]]]]]\n");
}

static void quotes_backslashes_and_control_characters_are_escaped(void **)
{
    assert_string_equal(quoted("a\"\\\n\x1f %s"), "\"a\\\"\\\\\\u000a\\u001f %s\"\n");
}

static void utf8_passes_up_to_the_ends_of_its_ranges(void **)
{
#define EDGES "\xc2\x80\xdf\xbf\xe0\xa0\x80\xed\x9f\xbf\xee\x80\x80\xf0\x90\x80\x80\xf4\x8f\xbf\xbf"
    assert_string_equal(quoted(EDGES), "\"" EDGES "\"\n");
}

static void each_byte_that_is_not_utf8_is_replaced(void **)
{
#define BAD "\\ufffd"
    assert_string_equal(quoted("\x80x\xff"), "\"" BAD "x" BAD "\"\n");
    assert_string_equal(quoted("\xc1\xbf"), "\"" BAD BAD "\"\n");
    assert_string_equal(quoted("\xe0\x9f\xbf"), "\"" BAD BAD BAD "\"\n");
    assert_string_equal(quoted("\xed\xa0\x80"), "\"" BAD BAD BAD "\"\n");
    assert_string_equal(quoted("\xf4\x90\x80\x80"), "\"" BAD BAD BAD BAD "\"\n");
    assert_string_equal(quoted("\xf0\x90\x80"), "\"" BAD BAD BAD "\"\n");
    assert_string_equal(quoted("\xe2\x82\""), "\"" BAD BAD "\\\"\"\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nested_values_get_their_commas_and_one_newline),
        cmocka_unit_test(writer_can_go_on_with_another_line),
        cmocka_unit_test(numbers_keep_all_64_bits),
        cmocka_unit_test(deepest_nesting_closes_in_order),
        cmocka_unit_test(quotes_backslashes_and_control_characters_are_escaped),
        cmocka_unit_test(utf8_passes_up_to_the_ends_of_its_ranges),
        cmocka_unit_test(each_byte_that_is_not_utf8_is_replaced),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

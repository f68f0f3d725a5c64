#include "hv/shell/json.h"

#define ASCII_END         0x80
#define CONTINUATION_MASK 0xc0
#define CONTINUATION      0x80

/* The well-formed sequences, after the Unicode standard's table 3-7. The range of the second byte
 * rules out overlong forms, surrogates, and all beyond U+10FFFF. */
static const struct utf8_form {
    uint8_t first_min, first_max, second_min, second_max, length;
} utf8_forms[] = {
    {0xc2, 0xdf, 0x80, 0xbf, 2}, {0xe0, 0xe0, 0xa0, 0xbf, 3}, {0xe1, 0xec, 0x80, 0xbf, 3},
    {0xed, 0xed, 0x80, 0x9f, 3}, {0xee, 0xef, 0x80, 0xbf, 3}, {0xf0, 0xf0, 0x90, 0xbf, 4},
    {0xf1, 0xf3, 0x80, 0xbf, 4}, {0xf4, 0xf4, 0x80, 0x8f, 4},
};

/* Of the character that starts `text`; 0 if there is none. */
static unsigned utf8_length(const uint8_t *text)
{
    if (text[0] < ASCII_END)
        return 1;
    for (size_t i = 0; i < ARRAY_SIZE(utf8_forms); i++) {
        const struct utf8_form *form = &utf8_forms[i];
        unsigned length = 2;

        if (text[0] < form->first_min || text[0] > form->first_max || text[1] < form->second_min ||
            text[1] > form->second_max)
            continue;
        while (length < form->length && (text[length] & CONTINUATION_MASK) == CONTINUATION)
            length++;
        return length == form->length ? length : 0;
    }
    return 0;
}

static void put_string(struct sink *out, const char *text)
{
    print(out, "\"");
    while (*text) {
        unsigned length = utf8_length((const uint8_t *)text);

        if (length == 0)
            print(out, "\\ufffd");
        else if (*text == '"' || *text == '\\')
            print(out, "\\%c", *text);
        else if ((uint8_t)*text < ' ')
            print(out, "\\u%04x", *text);
        else
            out->write(out, text, length);
        text += MAX(length, 1);
    }
    print(out, "\"");
}

static void begin_value(struct json *json, const char *key)
{
    bool in_object = json->depth > 0 && !(json->arrays & BIT(json->depth - 1));

    ASSERT(in_object == (key != NULL));
    if (json->needs_comma)
        print(json->out, ", ");
    if (key) {
        put_string(json->out, key);
        print(json->out, ": ");
    }
}

static void end_value(struct json *json)
{
    json->needs_comma = json->depth > 0;
    if (json->depth == 0)
        print(json->out, "\n");
}

static void open_container(struct json *json, const char *key, bool array)
{
    ASSERT(json->depth < JSON_MAX_DEPTH);
    begin_value(json, key);
    print(json->out, "%c", array ? '[' : '{');
    json->arrays = bits_assign(json->arrays, BIT(json->depth), array);
    json->depth++;
    json->needs_comma = false;
}

struct json json_over(struct sink *out)
{
    return (struct json){.out = out};
}

void json_object(struct json *json, const char *key)
{
    open_container(json, key, false);
}

void json_array(struct json *json, const char *key)
{
    open_container(json, key, true);
}

void json_end(struct json *json)
{
    ASSERT(json->depth > 0);
    json->depth--;
    print(json->out, "%c", json->arrays & BIT(json->depth) ? ']' : '}');
    end_value(json);
}

void json_string(struct json *json, const char *key, const char *value)
{
    begin_value(json, key);
    if (value)
        put_string(json->out, value);
    else
        print(json->out, "null");
    end_value(json);
}

void json_unsigned(struct json *json, const char *key, uint64_t value)
{
    begin_value(json, key);
    print(json->out, "%lu", value);
    end_value(json);
}

void json_signed(struct json *json, const char *key, int64_t value)
{
    begin_value(json, key);
    print(json->out, "%ld", value);
    end_value(json);
}

void json_bool(struct json *json, const char *key, bool value)
{
    begin_value(json, key);
    print(json->out, "%s", value ? "true" : "false");
    end_value(json);
}

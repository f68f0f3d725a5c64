#include "boot/arguments.h"

#include "hv/lib/log.h"
#include "hv/lib/string.h"

#define NOT_A_DIGIT 16

static unsigned digit_value(char c)
{
    if (c >= '0' && c <= '9')
        return c - '0';
    if (c >= 'a' && c <= 'f')
        return c - 'a' + 10;
    if (c >= 'A' && c <= 'F')
        return c - 'A' + 10;
    return NOT_A_DIGIT;
}

/* Returns 0 unless all of the text is a port's number. */
static uint16_t parse_port(const char *text, const char *end)
{
    unsigned base = 10, port = 0;

    if (strncmp(text, "0x", 2) == 0) {
        base = 16;
        text += 2;
    }
    for (; text < end; text++) {
        port = port * base + digit_value(*text);
        if (digit_value(*text) >= base || port > UINT16_MAX)
            return 0;
    }
    return port;
}

static void parse_word(struct arguments *arguments, const char *word, int length)
{
    static const char option[] = "supervisor=";

    if (strncmp(word, option, strlen(option)) != 0) {
        log_message("command line: \"%.*s\" is ignored: the only option is supervisor=PORT", length,
                    word);
        return;
    }
    arguments->supervisor = parse_port(word + strlen(option), word + length);
    if (!arguments->supervisor)
        log_message("command line: \"%.*s\" is ignored: a port is 1 to 0xffff", length, word);
}

struct arguments arguments_parse(const char *command_line)
{
    struct arguments arguments = {0};

    for (const char *word = command_line; *word;) {
        int length = 0;

        while (word[length] && word[length] != ' ')
            length++;
        if (length)
            parse_word(&arguments, word, length);
        word += MAX(length, 1);
    }
    return arguments;
}

static char decode_next(const char **encoded)
{
    const char *at = (*encoded)++;

    if (at[0] != '%' || digit_value(at[1]) == NOT_A_DIGIT || digit_value(at[2]) == NOT_A_DIGIT)
        return at[0];
    *encoded += 2;
    return (char)(digit_value(at[1]) * 16 + digit_value(at[2]));
}

bool arguments_name_is(const char *encoded, const char *name)
{
    for (; *encoded && *name; name++) {
        if (decode_next(&encoded) != *name)
            return false;
    }
    return !*encoded && !*name;
}

void arguments_decode_name(const char *encoded, char *name, size_t size)
{
    for (; *encoded && size > 1; size--)
        *name++ = decode_next(&encoded);
    *name = '\0';
}

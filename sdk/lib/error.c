/* SPDX-License-Identifier: MIT */
#include "error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <string.h>
#include <transom/track.h>

#define MESSAGE_SIZE 200

/* Under the other models, a library that came through dlopen gets its storage from malloc. */
static __thread char message[MESSAGE_SIZE] __attribute__((tls_model("initial-exec")));

struct text {
    char bytes[MESSAGE_SIZE];
    size_t length;
};

static void put_char(struct text *text, char c)
{
    if (text->length < sizeof(text->bytes) - 1)
        text->bytes[text->length++] = c;
}

static void put_string(struct text *text, const char *string)
{
    while (*string)
        put_char(text, *string++);
}

static void put_unsigned(struct text *text, unsigned long value, unsigned base)
{
    unsigned long weight = 1;

    while (value / weight >= base)
        weight *= base;
    for (; weight; weight /= base)
        put_char(text, "0123456789abcdef"[value / weight % base]);
}

static void put_signed(struct text *text, long value)
{
    if (value < 0)
        put_char(text, '-');
    put_unsigned(text, value < 0 ? -value : value, 10);
}

static void put_error(struct text *text, int error)
{
    /* Unlike strerror, this does not translate, and so takes no lock. */
    const char *description = strerrordesc_np(error);

    put_string(text, description ? description : "Unknown error");
}

int transom_fail(int error, const char *format, ...)
{
    struct text text = {0};
    va_list arguments;

    va_start(arguments, format);
    for (const char *at = format; *at; at++) {
        if (*at != '%') {
            put_char(&text, *at);
            continue;
        }
        bool is_long = *++at == 'l';

        at += is_long;
        if (*at == 's')
            put_string(&text, va_arg(arguments, const char *));
        else if (*at == 'd')
            put_signed(&text, va_arg(arguments, int));
        else if (*at == 'm')
            put_error(&text, error);
        else if (is_long)
            put_unsigned(&text, va_arg(arguments, unsigned long), *at == 'x' ? 16 : 10);
        else
            put_unsigned(&text, va_arg(arguments, unsigned), *at == 'x' ? 16 : 10);
    }
    va_end(arguments);
    memcpy(message, text.bytes, sizeof(message));
    errno = error;
    return -1;
}

const char *transom_track_error(void)
{
    return message[0] ? message : "no call has failed";
}

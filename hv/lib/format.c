#include "hv/lib/format.h"

#include "hv/lib/string.h"

struct conversion {
    bool left, zeros, wide;
    size_t width, precision;
};

static void pad(struct sink *sink, char filler, size_t length, size_t width)
{
    for (; length < width; length++)
        sink->write(sink, &filler, 1);
}

static void put_field(struct sink *sink, const struct conversion *how, const char *text,
                      size_t length)
{
    if (!how->left)
        pad(sink, ' ', length, how->width);
    sink->write(sink, text, length);
    if (how->left)
        pad(sink, ' ', length, how->width);
}

static void put_string(struct sink *sink, const struct conversion *how, const char *text)
{
    size_t length = 0;

    while (length < how->precision && text[length])
        length++;
    put_field(sink, how, text, length);
}

static void put_number(struct sink *sink, const struct conversion *how, uint64_t value,
                       unsigned base, bool negative)
{
    char digits[sizeof("-18446744073709551615")];
    char *end = digits + sizeof(digits), *first = end;

    do {
        *--first = "0123456789abcdef"[value % base];
        value /= base;
    } while (value);
    if (how->zeros && !how->left) {
        if (negative)
            sink->write(sink, "-", 1);
        pad(sink, '0', end - first + negative, how->width);
        sink->write(sink, first, end - first);
        return;
    }
    if (negative)
        *--first = '-';
    put_field(sink, how, first, end - first);
}

static int64_t parse_count(const char **format, va_list *arguments)
{
    int64_t count = 0;

    if (**format == '*') {
        ++*format;
        return va_arg(*arguments, int);
    }
    for (; **format >= '0' && **format <= '9'; ++*format)
        count = count * 10 + (**format - '0');
    return count;
}

static struct conversion parse_conversion(const char **format, va_list *arguments)
{
    struct conversion how = {.precision = SIZE_MAX};

    for (; **format == '-' || **format == '0'; ++*format) {
        how.left |= **format == '-';
        how.zeros |= **format == '0';
    }

    int64_t width = parse_count(format, arguments);

    how.left |= width < 0;
    how.width = width < 0 ? -width : width;
    if (**format == '.') {
        ++*format;
        how.precision = parse_count(format, arguments); /* a negative one sets no limit */
    }
    for (; **format == 'l' || **format == 'z'; ++*format)
        how.wide = true;
    return how;
}

static void convert(struct sink *sink, const struct conversion *how, char kind, va_list *arguments)
{
    if (kind == 's') {
        put_string(sink, how, va_arg(*arguments, const char *));
    } else if (kind == 'd') {
        int64_t value = how->wide ? va_arg(*arguments, int64_t) : va_arg(*arguments, int);

        put_number(sink, how, value < 0 ? -(uint64_t)value : (uint64_t)value, 10, value < 0);
    } else if (kind == 'u' || kind == 'x') {
        uint64_t value = how->wide ? va_arg(*arguments, uint64_t) : va_arg(*arguments, unsigned);

        put_number(sink, how, value, kind == 'u' ? 10 : 16, false);
    } else if (kind == 'p') {
        sink->write(sink, "0x", 2);
        put_number(sink, how, (uintptr_t)va_arg(*arguments, void *), 16, false);
    } else {
        char character = kind == 'c' ? (char)va_arg(*arguments, int) : kind;

        put_field(sink, how, &character, 1);
    }
}

void print_list(struct sink *sink, const char *format, va_list arguments)
{
    va_list rest;

    va_copy(rest, arguments);
    for (;;) {
        const char *plain = format;

        while (*format && *format != '%')
            format++;
        if (format > plain)
            sink->write(sink, plain, format - plain);
        if (!*format++)
            break;

        struct conversion how = parse_conversion(&format, &rest);

        if (!*format)
            break;
        convert(sink, &how, *format++, &rest);
    }
    va_end(rest);
}

void print(struct sink *sink, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    print_list(sink, format, arguments);
    va_end(arguments);
}

static void text_write(struct sink *sink, const char *chars, size_t length)
{
    struct text *text = container_of(sink, struct text, sink);
    size_t taken = MIN(length, text->size - 1 - text->length);

    memcpy(text->chars + text->length, chars, taken);
    text->length += taken;
    text->chars[text->length] = '\0';
}

struct text text_over(char *chars, size_t size)
{
    chars[0] = '\0';
    return (struct text){.sink = {text_write}, .chars = chars, .size = size};
}

struct size_text size_text(uint64_t bytes)
{
    static const char units[] = "BKMGT";
    struct size_text result;
    struct text text = text_over(result.chars, sizeof(result.chars));
    unsigned unit = bytes ? MIN(highest_bit(bytes) / 10, sizeof(units) - 2) : 0;
    unsigned shift = unit * 10;
    unsigned tenths = (bytes & (BIT(shift) - 1)) * 10 >> shift;

    print(&text.sink, "%lu", bytes >> shift);
    if (tenths)
        print(&text.sink, ".%u", tenths);
    print(&text.sink, "%c", units[unit]);
    return result;
}

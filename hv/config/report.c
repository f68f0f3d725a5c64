/* Error messages: their place, and a cap on their number. */
#include "hv/config/encoding.h"
#include "hv/config/parser.h"

/* Beyond these, only the first error of each VM is shown. One more line counts the others. */
#define ALWAYS_SHOWN (CONFIG_MAX_MESSAGES - MAX_VMS - 1)

static void print_place(const struct parser *parser, struct sink *out, unsigned line)
{
    const struct schema_section *section = parser->section;

    print(out, "%.*s", SPAN_SHOWN(span_of(parser->config->name)));
    if (line)
        print(out, ":%u", line);
    print(out, ": ");
    if (section && schema_is_named(section))
        print(out, "%s \"%s\": ", section->kind, parser->object + section->name_offset);
    else if (section)
        print(out, "%s: ", section->kind);
}

PRINTF(3, 0)
static void show(struct parser *parser, unsigned line, const char *format, va_list arguments)
{
    char chars[CONFIG_MESSAGE_SIZE];
    struct text message = text_over(chars, sizeof(chars));

    print_place(parser, &message.sink, line);
    print_list(&message.sink, format, arguments);
    encoding_make_printable(chars);
    parser->source->report(parser->source, chars);
    parser->shown++;
}

/* Returns whether the section was valid until now. */
static bool invalidate_section(struct parser *parser)
{
    if (!parser->section || !schema_is_named(parser->section))
        return false;

    bool *valid = (bool *)(parser->object + parser->section->valid_offset);
    bool was_valid = *valid;

    *valid = false;
    return was_valid;
}

void report_error(struct parser *parser, unsigned line, const char *format, ...)
{
    unsigned limit = invalidate_section(parser) ? CONFIG_MAX_MESSAGES - 1 : ALWAYS_SHOWN;
    va_list arguments;

    parser->config->error_count++;
    if (parser->shown >= limit) {
        parser->hidden++;
        return;
    }
    va_start(arguments, format);
    show(parser, line, format, arguments);
    va_end(arguments);
}

PRINTF(2, 3) static void note(struct parser *parser, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    show(parser, 0, format, arguments);
    va_end(arguments);
}

void report_finish(struct parser *parser)
{
    if (parser->hidden)
        note(parser, "%u more %s not shown", parser->hidden,
             parser->hidden == 1 ? "error is" : "errors are");
}

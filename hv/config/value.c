/* The types of value that a key can have: how each is read, and how it is printed. */
#include "hv/config/parser.h"
#include "hv/lib/addr.h"

#define KEY_WIDTH 7 /* lines up the commonest keys */

static void refuse(struct parser *parser, const struct schema_key *key, const char *text,
                   const char *why)
{
    report_error(parser, parser->line, "%s = %.*s: %s", key->name, SPAN_SHOWN(span_of(text)), why);
}

static void print_line(struct sink *out, const struct schema_key *key, const char *text)
{
    struct span_quotes quotes = span_quotes_for(span_of(text), key->type->syntax);

    print(out, "%-*s =%s%s%s%s\n", KEY_WIDTH, key->name, *text ? " " : "", quotes.open, text,
          quotes.close);
}

static int find_word(const char *text, const char *const *words)
{
    for (int i = 0; words[i]; i++) {
        if (span_equals(span_of(text), words[i]))
            return i;
    }
    return -1;
}

static void parse_switch(struct parser *parser, const struct schema_key *key, const char *text,
                         void *field)
{
    static const char *const words[] = {"off", "on", "no", "yes", "false", "true", "0", "1", NULL};
    int index = find_word(text, words);

    if (index < 0)
        refuse(parser, key, text, "write on or off");
    else
        *(bool *)field = index % 2;
}

static void print_switch(struct sink *out, const struct schema_key *key, const void *field)
{
    print_line(out, key, *(const bool *)field ? "on" : "off");
}

const struct value_type value_switch = {SPAN_WORD, parse_switch, print_switch};

static void parse_choice(struct parser *parser, const struct schema_key *key, const char *text,
                         void *field)
{
    int index = find_word(text, key->choices);
    char chars[128];
    struct text why = text_over(chars, sizeof(chars));

    if (index >= 0) {
        *(unsigned *)field = key->least + index;
        return;
    }
    print(&why.sink, "write %s", key->choices[0]);
    for (const char *const *choice = key->choices + 1; *choice; choice++)
        print(&why.sink, "%s%s", choice[1] ? ", " : " or ", *choice);
    refuse(parser, key, text, chars);
}

static void print_choice(struct sink *out, const struct schema_key *key, const void *field)
{
    print_line(out, key, key->choices[*(const unsigned *)field - key->least]);
}

const struct value_type value_choice = {SPAN_WORD, parse_choice, print_choice};

static struct span take_digits(const char **text)
{
    const char *start = *text;

    while (**text >= '0' && **text <= '9')
        ++*text;
    return (struct span){start, *text};
}

/* UINT64_MAX for a number that does not fit. */
static uint64_t whole_number(struct span digits)
{
    uint64_t number = 0;

    for (; digits.start < digits.end; digits.start++) {
        if (number >= UINT64_MAX / 10)
            return UINT64_MAX;
        number = number * 10 + (*digits.start - '0');
    }
    return number;
}

static void parse_number(struct parser *parser, const struct schema_key *key, const char *text,
                         void *field)
{
    const char *rest = text + (*text == '+');
    struct span digits = take_digits(&rest);
    uint64_t number = whole_number(digits);
    char chars[80];
    struct text why = text_over(chars, sizeof(chars));

    if (span_length(digits) && !*rest && number >= key->least && number <= key->most) {
        *(unsigned *)field = number;
        return;
    }
    print(&why.sink, "write a whole number from %lu to %lu", key->least, key->most);
    refuse(parser, key, text, chars);
}

static void print_number(struct sink *out, const struct schema_key *key, const void *field)
{
    print(out, "%-*s = %u\n", KEY_WIDTH, key->name, *(const unsigned *)field);
}

const struct value_type value_number = {SPAN_WORD, parse_number, print_number};

/* In bytes, or 0 for a word that is no unit. */
static uint64_t unit_size(struct span word)
{
    static const char *const units[][3] = {
        {"B", "byte", "bytes"}, {"K", "KB", "KiB"}, {"M", "MB", "MiB"},
        {"G", "GB", "GiB"},     {"T", "TB", "TiB"},
    };

    for (size_t power = 0; power < ARRAY_SIZE(units); power++) {
        for (size_t i = 0; i < ARRAY_SIZE(units[0]); i++) {
            if (span_equals(word, units[power][i]))
                return BIT(10 * power);
        }
    }
    return 0;
}

/* 0.DIGITS times `unit`, rounded up. Going from the last digit keeps it exact at any length. */
static uint64_t fraction_of(struct span digits, uint64_t unit)
{
    uint64_t bytes = 0;

    while (digits.end > digits.start)
        bytes = ((*--digits.end - '0') * unit + bytes + 9) / 10;
    return bytes;
}

/* Returns NULL, or what is wrong. A size that does not fit gives UINT64_MAX. */
static const char *read_size(const char *text, uint64_t *bytes)
{
    text += *text == '+';

    struct span whole = take_digits(&text), fraction = {text, text};

    if (*text == '.') {
        text++;
        fraction = take_digits(&text);
    }
    if (!span_length(whole) && !span_length(fraction))
        return "write a size, such as 512M or 2G";
    if (!*text)
        return "the size has no unit; add M or G, as in 512M";
    if (*text == ',')
        return "a comma is ambiguous; write a size such as 1536M or 1.5G";

    uint64_t unit = unit_size(span_trim(span_of(text)));
    uint64_t count = whole_number(whole);

    if (!unit)
        return "write one number and one of the units K, M, G and T, as in 512M";
    *bytes = count < UINT64_MAX / unit ? count * unit + fraction_of(fraction, unit) : UINT64_MAX;
    return NULL;
}

static void parse_memory(struct parser *parser, const struct schema_key *key, const char *text,
                         void *field)
{
    uint64_t bytes = 0;
    const char *problem = read_size(text, &bytes);
    char chars[80];
    struct text why = text_over(chars, sizeof(chars));

    if (!problem && bytes && bytes <= key->most) {
        *(uint64_t *)field = align_up(bytes, FRAME_SIZE);
        return;
    }
    print(&why.sink, "too %s; write a size from %s to %s", bytes ? "much" : "little",
          size_text(FRAME_SIZE).chars, size_text(key->most).chars);
    refuse(parser, key, text, problem ? problem : chars);
}

static void print_memory(struct sink *out, const struct schema_key *key, const void *field)
{
    uint64_t bytes = *(const uint64_t *)field;
    bool whole = is_aligned(bytes, GIB);

    print(out, "%-*s = %llu%c\n", KEY_WIDTH, key->name, bytes / (whole ? GIB : MIB),
          whole ? 'G' : 'M');
}

const struct value_type value_memory = {SPAN_WORD, parse_memory, print_memory};

static void parse_text(struct parser *parser, const struct schema_key *key, const char *text,
                       void *field)
{
    (void)parser;
    (void)key;
    *(const char **)field = text;
}

static void print_text(struct sink *out, const struct schema_key *key, const void *field)
{
    const char *text = *(const char *const *)field;

    if (text)
        print_line(out, key, text);
}

const struct value_type value_text = {SPAN_VERBATIM, parse_text, print_text};

static void parse_file(struct parser *parser, const struct schema_key *key, const char *text,
                       void *field)
{
    struct config_file file = {.name = text, .line = parser->line};
    const char *problem = parser->source->open(parser->source, &file);

    if (!problem && !file.size)
        problem = "the file is empty";
    if (problem)
        refuse(parser, key, text, problem);
    else
        *(struct config_file *)field = file;
}

static void print_file(struct sink *out, const struct schema_key *key, const void *field)
{
    print_text(out, key, &((const struct config_file *)field)->name);
}

const struct value_type value_file = {SPAN_NAME, parse_file, print_file};

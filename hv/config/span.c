#include "hv/config/span.h"

#include "hv/lib/string.h"

#define LONGEST_WORD 32

/* Word processors put in the last two. */
static const struct span_quotes quotes[] = {
    {"\"", "\""}, {"'", "'"}, {"\u201c", "\u201d"}, {"\u2018", "\u2019"}};

static bool is_blank(char character)
{
    return character == ' ' || character == '\t';
}

static bool starts_comment(char character)
{
    return character == '#' || character == ';';
}

static bool same_letter(char a, char b)
{
    char lower = a | ('a' - 'A');

    return a == b || (lower >= 'a' && lower <= 'z' && lower == (b | ('a' - 'A')));
}

struct span span_of(const char *text)
{
    return (struct span){text, text + strlen(text)};
}

struct span span_trim(struct span span)
{
    while (span.start < span.end && is_blank(span.start[0]))
        span.start++;
    while (span.start < span.end && is_blank(span.end[-1]))
        span.end--;
    return span;
}

const char *span_find(struct span span, const char *characters)
{
    for (; span.start < span.end; span.start++) {
        for (const char *wanted = characters; *wanted; wanted++) {
            if (*span.start == *wanted)
                return span.start;
        }
    }
    return span.end;
}

bool span_equals(struct span span, const char *word)
{
    for (; span.start < span.end; span.start++, word++) {
        if (!*word || !same_letter(*span.start, *word))
            return false;
    }
    return !*word;
}

/* Levenshtein's distance, a row at a time. */
unsigned span_distance(struct span span, const char *word)
{
    size_t length = strlen(word);
    unsigned row[LONGEST_WORD + 1];

    if (length > LONGEST_WORD || span_length(span) > LONGEST_WORD)
        return LONGEST_WORD;
    for (size_t i = 0; i <= length; i++)
        row[i] = i;
    for (; span.start < span.end; span.start++) {
        unsigned diagonal = row[0]++;

        for (size_t i = 1; i <= length; i++) {
            unsigned replace = diagonal + !same_letter(*span.start, word[i - 1]);

            diagonal = row[i];
            row[i] = MIN(replace, MIN(row[i], row[i - 1]) + 1);
        }
    }
    return row[length];
}

static bool starts_with(struct span span, const char *text)
{
    return span_length(span) >= strlen(text) && !memcmp(span.start, text, strlen(text));
}

/* What follows the first `text`, with a NULL start if there is none. */
static struct span after(struct span span, const char *text)
{
    for (; span.start < span.end; span.start++) {
        if (starts_with(span, text))
            return (struct span){span.start + strlen(text), span.end};
    }
    return (struct span){NULL, NULL};
}

static const struct span_quotes *opening_quote(struct span value)
{
    for (size_t i = 0; i < ARRAY_SIZE(quotes); i++) {
        if (starts_with(value, quotes[i].open))
            return &quotes[i];
    }
    return NULL;
}

/* Whether a quote before `inner` would be closed within it. In verbatim text only a quote that
 * ends a word closes: that tells "a b" "c d" from "a b="c d"". */
static bool closes_within(struct span inner, const struct span_quotes *pair,
                          enum span_syntax syntax)
{
    struct span rest = after(inner, pair->close);

    if (!rest.start)
        return false;
    return syntax != SPAN_VERBATIM || (rest.start < rest.end && is_blank(*rest.start));
}

static struct span unwrap_verbatim(struct span value)
{
    const struct span_quotes *pair = opening_quote(value);

    if (!pair || span_length(value) < strlen(pair->open) + strlen(pair->close))
        return value;

    struct span inner = {value.start + strlen(pair->open), value.end - strlen(pair->close)};

    if (!starts_with((struct span){inner.end, value.end}, pair->close))
        return value;
    return closes_within(inner, pair, SPAN_VERBATIM) ? value : inner;
}

static struct span cut_comment(struct span value, enum span_syntax syntax)
{
    for (const char *at = value.start; at < value.end; at++) {
        if (starts_comment(*at) && (syntax == SPAN_WORD || at == value.start || is_blank(at[-1])))
            return span_trim((struct span){value.start, at});
    }
    return value;
}

bool span_unwrap(struct span *value, enum span_syntax syntax)
{
    *value = span_trim(*value);
    if (syntax == SPAN_VERBATIM) {
        *value = unwrap_verbatim(*value);
        return true;
    }

    const struct span_quotes *pair = opening_quote(*value);

    if (!pair) {
        *value = cut_comment(*value, syntax);
        return true;
    }

    struct span inner = {value->start + strlen(pair->open), value->end};
    struct span rest = after(inner, pair->close);

    if (!rest.start || span_length(cut_comment(span_trim(rest), SPAN_WORD)))
        return false;
    inner.end = rest.start - strlen(pair->close);
    *value = syntax == SPAN_WORD ? span_trim(inner) : inner;
    return true;
}

struct span_quotes span_quotes_for(struct span value, enum span_syntax syntax)
{
    struct span bare = value;

    if (span_unwrap(&bare, syntax) && span_length(bare) == span_length(value))
        return (struct span_quotes){"", ""};

    /* A value that needs quotes came in some, so one pair fits. */
    size_t i = 0;

    while (i < ARRAY_SIZE(quotes) - 1 && closes_within(value, &quotes[i], syntax))
        i++;
    return quotes[i];
}

/* Pieces of a line, and the rules for blanks, letter case, quotes and comments. */
#pragma once

#include "hv/lib/base.h"

struct span {
    const char *start, *end; /* the end is excluded */
};

/* For "%.*s" in a message: no more than leaves room for the cause. */
#define SPAN_SHOWN(span) (int)MIN(span_length(span), 120), (span).start

static inline size_t span_length(struct span span)
{
    return span.end - span.start;
}

struct span span_of(const char *text);
struct span span_trim(struct span span);

/* The first of any of `characters`, or the end. */
const char *span_find(struct span span, const char *characters);

/* These two ignore letter case. */
bool span_equals(struct span span, const char *word);
/* The number of typing mistakes that turn one into the other; large if either is long. */
unsigned span_distance(struct span span, const char *word);

enum span_syntax {
    SPAN_WORD,     /* # and ; start a comment anywhere */
    SPAN_NAME,     /* only after a blank, and not within quotes */
    SPAN_VERBATIM, /* nowhere */
};

/* Takes blanks, the comment and enclosing quotes off a value. False if its quotes are wrong. */
[[nodiscard]] bool span_unwrap(struct span *value, enum span_syntax syntax);

struct span_quotes {
    const char *open, *close;
};

/* The quotes, if any, that `value` needs for span_unwrap() to give it back. */
struct span_quotes span_quotes_for(struct span value, enum span_syntax syntax);

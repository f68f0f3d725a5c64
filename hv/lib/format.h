/* printf for the hypervisor: %s %c %d %u %x %p %%, the flags - and 0, a width, a precision for
 * strings (either may be *), and the lengths l, ll and z. */
#pragma once

#include <stdarg.h>

#include "hv/lib/base.h"

/* Where text goes. Embed it in whatever holds the destination. */
struct sink {
    void (*write)(struct sink *sink, const char *text, size_t length);
};

PRINTF(2, 3) void print(struct sink *sink, const char *format, ...);
PRINTF(2, 0) void print_list(struct sink *sink, const char *format, va_list arguments);

/* A sink that fills an array, keeps it terminated, and drops what does not fit. */
struct text {
    struct sink sink;
    char *chars;
    size_t size, length;
};

struct text text_over(char *chars, size_t size);

/* A size as people write it: 512M, 1.9G, 640K, 17B. Rounds down. Print its `chars`. */
struct size_text {
    char chars[24];
};

struct size_text size_text(uint64_t bytes);

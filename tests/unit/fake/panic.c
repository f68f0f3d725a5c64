/* A panic in the code under test ends the test program. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "hv/lib/base.h"

void panic(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    fputs("panic: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    abort();
}

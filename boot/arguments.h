/* The text that the boot loader passes: the command line, and the modules' names. */
#pragma once

#include "hv/lib/base.h"

struct arguments {
    uint16_t supervisor; /* an I/O port, or 0 */
};

/* Logs each word that it cannot use. */
struct arguments arguments_parse(const char *command_line);

/* Names are percent-encoded. A % without two hexadecimal digits stands for itself. */
bool arguments_name_is(const char *encoded, const char *name);

/* Cuts off what does not fit in `size`, which counts the terminator. */
void arguments_decode_name(const char *encoded, char *name, size_t size);

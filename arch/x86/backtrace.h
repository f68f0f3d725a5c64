/* Names addresses and walks frame pointers. It takes no lock and trusts no frame, so that a panic
 * can use it anywhere. */
#pragma once

#include "hv/lib/format.h"

/* Prints `function+0x12`, or the bare address if it is outside the image's code. */
void backtrace_print_symbol(struct sink *out, uint64_t address);

/* Prints a line for each caller of the function on this CPU that owns `frame`. */
void backtrace_print(struct sink *out, const void *frame);

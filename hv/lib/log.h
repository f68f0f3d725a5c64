/* The hypervisor's messages. Any CPU adds lines to one buffer, under a lock of its own that nests
 * inside all others; one reader takes them out. */
#pragma once

#include "hv/lib/base.h"

#define LOG_LINE_MAX 512

/* Adds "transom: ", the text and a newline. A line that finds no room is dropped and counted. */
PRINTF(1, 2) void log_message(const char *format, ...);

/* `notify` runs after each new line, on the CPU that added it, without the log's lock. */
void log_set_reader(void (*notify)(void));

/* Takes no lock, so that a panic can use it. Only whole lines are visible. */
[[nodiscard]] bool log_read(uint8_t *byte);

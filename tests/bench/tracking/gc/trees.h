/* What the two halves of the baseline share. */
#pragma once

#include <stdint.h>

/* The same in tools/launcher/bench/tracking/gc.py. */
enum {
    TAG_START = 48,
    TAG_END,
    TAG_ORACLE_START,
    TAG_ORACLE_END
};

uint64_t nanoseconds(void);

/* Only the baseline has these. */
__attribute__((weak)) void oracle_start(void);
__attribute__((weak)) uint64_t oracle_nanoseconds(void);

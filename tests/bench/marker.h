/* Makes the emulator print its counters (docs/machines.md). A real CPU only pauses. */
#pragma once

#include <stdint.h>

#define MARKER_MAGIC 0x5452414e534f4d00ULL

/* Leaves no magic value behind in RAX, where a later PAUSE would find it. */
static inline void marker(uint8_t tag)
{
    uint64_t magic = MARKER_MAGIC + tag;

    asm volatile("pause; xor %%eax, %%eax" : "+a"(magic)::"memory", "cc");
}

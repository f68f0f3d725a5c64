/* Reads the information that a Multiboot2 loader passes. All results point into it. */
#pragma once

#include "arch/x86/ranges.h"

#define MULTIBOOT2_LOADER_MAGIC 0x36d76289

struct multiboot2 {
    const uint8_t *bytes;
    size_t size;
};

struct multiboot2_module {
    uint64_t start, end;
    const char *argument;
};

/* Checks every tag that the calls below read. Returns what is wrong, or NULL. */
[[nodiscard]] const char *multiboot2_open(struct multiboot2 *info, const void *bytes);

const char *multiboot2_command_line(const struct multiboot2 *info);

/* False past the last one. */
[[nodiscard]] bool multiboot2_module(const struct multiboot2 *info, unsigned index,
                                     struct multiboot2_module *module);

/* Adds the whole pages that the memory map calls available and nothing else. */
void multiboot2_ram(const struct multiboot2 *info, struct ranges *ram);

/* The loader's copy of the newest RSDP, or NULL. */
const void *multiboot2_rsdp(const struct multiboot2 *info, size_t *size);

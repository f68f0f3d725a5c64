/* Reads x86 ELF executables of either class. A 32-bit file may well hold 64-bit code. */
#pragma once

#include "hv/loader/kernel.h"

bool elf_is_one(const struct config_file *file);

/* Adds the segments to `kernel`, at their physical addresses, and sets its entry point.
 * Returns NULL, or what is wrong. */
const char *elf_inspect(struct kernel *kernel, const struct config_file *file);

/* Finds a note that holds a number of 4 or 8 bytes, in a file that elf_inspect() has passed. */
[[nodiscard]] bool elf_find_note(const struct config_file *file, const char *owner, uint32_t type,
                                 uint64_t *value);

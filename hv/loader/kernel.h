/* A guest's kernel file: which boot protocol it speaks, and where its parts go. Nothing in the file
 * is trusted, and inspecting it takes a bounded time whatever it holds. */
#pragma once

#include "hv/config/config.h"

#define KERNEL_MAX_PARTS   16
#define KERNEL_MAX_CMDLINE 4095 /* bytes, without the terminator */

#define KERNEL_TRUNCATED "the file is truncated; copy it again"

enum kernel_protocol {
    KERNEL_BZIMAGE,
    KERNEL_MULTIBOOT,
    KERNEL_PVH,
};

/* `file_size` bytes from `offset` in the file, then zeros up to `memory_size`. */
struct kernel_part {
    uint64_t address, offset, file_size, memory_size;
};

struct kernel {
    enum kernel_protocol protocol;
    struct kernel_part parts[KERNEL_MAX_PARTS];
    unsigned part_count;
    uint64_t entry;        /* physical */
    uint64_t end;          /* of the highest part */
    uint64_t initrd_limit; /* the initrd ends here at the latest */
    size_t cmdline_limit;
};

/* Returns NULL, or why the file cannot be booted. */
const char *kernel_inspect(struct kernel *kernel, const struct config_file *file);

/* The rest is for the readers of each format. */

/* Copies from the file, which has no alignment. False if it ends too soon. */
[[nodiscard]] bool kernel_read(const struct config_file *file, uint64_t offset, void *to,
                               size_t size);

/* Returns NULL, or why the part cannot be loaded. */
const char *kernel_add_part(struct kernel *kernel, const struct config_file *file,
                            struct kernel_part part);

/* Whether `size` bytes from `start` end by `limit`, without overflow. */
static inline bool range_fits(uint64_t start, uint64_t size, uint64_t limit)
{
    return start <= limit && size <= limit - start;
}

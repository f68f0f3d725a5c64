#include "hv/loader/kernel.h"

#include "hv/lib/string.h"
#include "hv/loader/elf.h"
#include "hv/loader/protocols.h"

#define SHORTEST_KERNEL KIB /* anything shorter may be a bzImage that lost its signature */

bool kernel_read(const struct config_file *file, uint64_t offset, void *to, size_t size)
{
    if (!range_fits(offset, size, file->size))
        return false;
    memcpy(to, file->bytes + offset, size);
    return true;
}

static bool overlaps(const struct kernel_part *part, uint64_t start, uint64_t end)
{
    return part->address < end && start < part->address + part->memory_size;
}

const char *kernel_add_part(struct kernel *kernel, const struct config_file *file,
                            struct kernel_part part)
{
    if (part.file_size > part.memory_size)
        return "the file is damaged: a segment is larger in the file than in memory";
    if (!part.memory_size)
        return NULL;
    if (part.file_size && !range_fits(part.offset, part.file_size, file->size))
        return KERNEL_TRUNCATED;
    if (!range_fits(part.address, part.memory_size, PLATFORM_LOW_RAM_LIMIT))
        return "it loads above 3G, where a VM has no RAM; link it at a lower physical address";
    if (overlaps(&part, PLATFORM_RESERVED_START, PLATFORM_RESERVED_END))
        return "it loads between 639K and 1M, which is reserved; link it at 1M or above";
    if (kernel->part_count == KERNEL_MAX_PARTS)
        return "it has more than 16 segments to load";

    uint64_t end = part.address + part.memory_size;

    for (unsigned i = 0; i < kernel->part_count; i++) {
        if (overlaps(&kernel->parts[i], part.address, end))
            return "two of its segments overlap in physical memory";
    }
    kernel->parts[kernel->part_count++] = part;
    kernel->end = MAX(kernel->end, end);
    return NULL;
}

/* Names the likely mistake behind a file that is in none of the formats. */
static const char *explain_stranger(const struct config_file *file)
{
    static const char *const archives[] = {
        "\x1f\x8b",         /* gzip */
        "\xfd\x37zXZ",      /* xz */
        "\x28\xb5\x2f\xfd", /* zstd */
        "07070",            /* cpio */
    };

    for (size_t i = 0; i < ARRAY_SIZE(archives); i++) {
        size_t length = strlen(archives[i]);

        if (file->size >= length && !memcmp(file->bytes, archives[i], length))
            return "it is compressed or an archive; unpack it, or name it as the initrd";
    }
    if (file->size < SHORTEST_KERNEL)
        return "the file is truncated, or not a kernel: it is too short";
    return "it is not a kernel; use a bzImage, a PVH ELF file or a Multiboot ELF file";
}

/* A file with both a Multiboot header and a PVH note boots as QEMU would boot it. */
static const char *inspect_format(struct kernel *kernel, const struct config_file *file)
{
    if (!elf_is_one(file) && bzimage_is_one(file))
        return bzimage_inspect(kernel, file);
    if (multiboot_is_one(file))
        return multiboot_inspect(kernel, file);
    if (elf_is_one(file))
        return pvh_inspect(kernel, file);
    return explain_stranger(file);
}

const char *kernel_inspect(struct kernel *kernel, const struct config_file *file)
{
    *kernel = (struct kernel){
        .initrd_limit = PLATFORM_LOW_RAM_LIMIT,
        .cmdline_limit = KERNEL_MAX_CMDLINE,
    };

    const char *problem = inspect_format(kernel, file);

    if (problem)
        return problem;
    for (unsigned i = 0; i < kernel->part_count; i++) {
        if (kernel->entry - kernel->parts[i].address < kernel->parts[i].file_size)
            return NULL;
    }
    return "its entry point is outside the code that it loads";
}

#include "boot/multiboot2.h"

#include "hv/lib/addr.h"

#define TAG_ALIGNMENT    8
#define MEMORY_AVAILABLE 1

enum tag_type {
    TAG_END = 0,
    TAG_COMMAND_LINE = 1,
    TAG_MODULE = 3,
    TAG_MEMORY_MAP = 6,
    TAG_ACPI_OLD = 14,
    TAG_ACPI_NEW = 15,
};

struct info_header {
    uint32_t total_size, reserved;
};

struct tag {
    uint32_t type, size;
};

struct module_tag {
    struct tag tag;
    uint32_t mod_start, mod_end;
    char string[];
};

struct memory_map_tag {
    struct tag tag;
    uint32_t entry_size, entry_version;
};

struct PACKED memory_map_entry {
    uint64_t base_addr, length;
    uint32_t type, reserved;
};

static const struct tag *tag_at(const struct multiboot2 *info, size_t offset)
{
    return (const struct tag *)(info->bytes + offset);
}

static const void *find_tag(const struct multiboot2 *info, enum tag_type type, unsigned index)
{
    size_t offset = sizeof(struct info_header);

    for (const struct tag *tag; (tag = tag_at(info, offset))->type != TAG_END;) {
        if (tag->type == type && index-- == 0)
            return tag;
        offset += align_up(tag->size, TAG_ALIGNMENT);
    }
    return NULL;
}

static bool has_string_at(const struct tag *tag, size_t offset)
{
    for (; offset < tag->size; offset++) {
        if (((const char *)tag)[offset] == '\0')
            return true;
    }
    return false;
}

static const char *check_tag(const struct tag *tag)
{
    const struct module_tag *module = (const void *)tag;
    const struct memory_map_tag *map = (const void *)tag;

    switch (tag->type) {
    case TAG_COMMAND_LINE:
        return has_string_at(tag, sizeof(*tag)) ? NULL : "the command line has no end";
    case TAG_MODULE:
        if (!has_string_at(tag, sizeof(*module)))
            return "a module's argument has no end";
        return module->mod_start <= module->mod_end ? NULL : "a module ends before it starts";
    case TAG_MEMORY_MAP:
        if (tag->size < sizeof(*map) || map->entry_size < sizeof(struct memory_map_entry))
            return "the memory map's entries are too short";
        return NULL;
    default:
        return NULL;
    }
}

const char *multiboot2_open(struct multiboot2 *info, const void *bytes)
{
    *info = (struct multiboot2){bytes, ((const struct info_header *)bytes)->total_size};

    for (size_t offset = sizeof(struct info_header); offset + sizeof(struct tag) <= info->size;) {
        const struct tag *tag = tag_at(info, offset);

        if (tag->size < sizeof(*tag) || tag->size > info->size - offset)
            return "a tag has an impossible size";
        if (tag->type == TAG_END)
            return find_tag(info, TAG_MEMORY_MAP, 0) ? NULL : "there is no memory map";

        const char *problem = check_tag(tag);

        if (problem)
            return problem;
        offset += align_up(tag->size, TAG_ALIGNMENT);
    }
    return "there is no end tag";
}

const char *multiboot2_command_line(const struct multiboot2 *info)
{
    const struct tag *tag = find_tag(info, TAG_COMMAND_LINE, 0);

    return tag ? (const char *)(tag + 1) : "";
}

bool multiboot2_module(const struct multiboot2 *info, unsigned index,
                       struct multiboot2_module *module)
{
    const struct module_tag *tag = find_tag(info, TAG_MODULE, index);

    if (!tag)
        return false;
    *module = (struct multiboot2_module){tag->mod_start, tag->mod_end, tag->string};
    return true;
}

static void apply_entries(const struct memory_map_tag *map, bool available, struct ranges *ram)
{
    for (size_t at = sizeof(*map); at + map->entry_size <= map->tag.size; at += map->entry_size) {
        const struct memory_map_entry *entry = (const void *)((const uint8_t *)map + at);
        uint64_t start = MIN(entry->base_addr, RANGES_LIMIT);
        uint64_t end = start + MIN(entry->length, RANGES_LIMIT - start);

        if ((entry->type == MEMORY_AVAILABLE) != available)
            continue;
        if (available)
            ranges_add(ram, align_up(start, PAGE_SIZE), align_down(end, PAGE_SIZE));
        else
            ranges_remove_pages(ram, start, end);
    }
}

/* Firmware's entries come in any order, and may overlap. */
void multiboot2_ram(const struct multiboot2 *info, struct ranges *ram)
{
    const struct memory_map_tag *map = find_tag(info, TAG_MEMORY_MAP, 0);

    apply_entries(map, true, ram);
    apply_entries(map, false, ram);
}

const void *multiboot2_rsdp(const struct multiboot2 *info, size_t *size)
{
    const struct tag *tag = find_tag(info, TAG_ACPI_NEW, 0);

    if (!tag)
        tag = find_tag(info, TAG_ACPI_OLD, 0);
    *size = tag ? tag->size - sizeof(*tag) : 0;
    return tag ? tag + 1 : NULL;
}

#include "tests/guests/runtime/guest.h"

#define MULTIBOOT_MAGIC       0x2badb002
#define MULTIBOOT_CMDLINE     BIT(2)
#define MULTIBOOT_MODULES     BIT(3)
#define MULTIBOOT_MMAP        BIT(6)
#define MULTIBOOT_LOADER_NAME BIT(9)
#define PVH_MAGIC             0x336ec578

struct multiboot_info {
    uint32_t flags, mem_lower, mem_upper, boot_device, cmdline, mods_count, mods_addr, syms[4];
    uint32_t mmap_length, mmap_addr, drives_length, drives_addr, config_table, boot_loader_name;
};

struct multiboot_module {
    uint32_t mod_start, mod_end, string, reserved;
};

struct PACKED multiboot_region {
    uint32_t size;
    uint64_t base_addr, length;
    uint32_t type;
};

struct hvm_start_info {
    uint32_t magic, version, flags, nr_modules;
    uint64_t modlist_paddr, cmdline_paddr, rsdp_paddr, memmap_paddr;
    uint32_t memmap_entries, reserved;
};

struct hvm_modlist_entry {
    uint64_t paddr, size, cmdline_paddr, reserved;
};

struct hvm_memmap_table_entry {
    uint64_t addr, size;
    uint32_t type, reserved;
};

struct boot_info boot_info;

static const void *structure_at(uint64_t address, uint64_t size)
{
    if (boot_info.structure_count < ARRAY_SIZE(boot_info.structures))
        boot_info.structures[boot_info.structure_count++] = (struct boot_range){address, size};
    return POINTER(address);
}

static const char *string_at(uint64_t address)
{
    return address ? structure_at(address, strlen(POINTER(address)) + 1) : "";
}

static void set_cmdline(const char *text)
{
    if (strlen(text) >= sizeof(boot_info.cmdline))
        check_abort("the command line is too long");
    memcpy(boot_info.cmdline, text, strlen(text));
}

static void add_region(uint64_t start, uint64_t size, uint32_t type)
{
    if (boot_info.region_count == BOOT_MAX_REGIONS)
        check_abort("the memory map is too long");
    boot_info.regions[boot_info.region_count++] = (struct boot_region){start, size, type};
}

static void add_module(uint64_t start, uint64_t size, uint64_t name)
{
    if (boot_info.module_count == BOOT_MAX_MODULES)
        check_abort("there are too many modules");
    boot_info.modules[boot_info.module_count++] = (struct boot_range){start, size};
    string_at(name);
}

static void prepare_cpu(const char *protocol)
{
    boot_info.protocol = protocol;
    console_init();
    trap_init();
    trap_init_cpu(0);
    paging_init();
}

static _Noreturn void run(void)
{
    acpi_init();
    pic_mask_all();
    apic_enable();
    smp_init();
    guest_exit(guest_main());
}

static void read_multiboot_modules(const struct multiboot_info *info)
{
    const struct multiboot_module *list =
        structure_at(info->mods_addr, info->mods_count * sizeof(*list));

    for (unsigned i = 0; i < info->mods_count; i++)
        add_module(list[i].mod_start, list[i].mod_end - list[i].mod_start, list[i].string);
}

static void read_multiboot_map(const struct multiboot_info *info)
{
    const char *map = structure_at(info->mmap_addr, info->mmap_length);

    for (size_t offset = 0; offset < info->mmap_length;) {
        const struct multiboot_region *region = (const void *)(map + offset);

        add_region(region->base_addr, region->length, region->type);
        offset += sizeof(region->size) + region->size;
    }
}

void boot_from_multiboot(const void *information, uint32_t magic)
{
    const struct multiboot_info *info = structure_at((uintptr_t)information, sizeof(*info));

    prepare_cpu("multiboot");
    if (magic != MULTIBOOT_MAGIC)
        check_abort("EAX does not hold Multiboot's magic number");
    if (info->flags & MULTIBOOT_CMDLINE)
        set_cmdline(string_at(info->cmdline));
    if (info->flags & MULTIBOOT_LOADER_NAME)
        string_at(info->boot_loader_name);
    if (info->flags & MULTIBOOT_MODULES)
        read_multiboot_modules(info);
    if (info->flags & MULTIBOOT_MMAP)
        read_multiboot_map(info);
    run();
}

void boot_from_pvh(const void *information)
{
    const struct hvm_start_info *info = structure_at((uintptr_t)information, sizeof(*info));

    prepare_cpu("pvh");
    if (info->magic != PVH_MAGIC || info->version < 1)
        check_abort("EBX does not point to a start_info with a memory map");
    set_cmdline(string_at(info->cmdline_paddr));
    boot_info.rsdp = info->rsdp_paddr;

    const struct hvm_modlist_entry *modules =
        structure_at(info->modlist_paddr, info->nr_modules * sizeof(*modules));
    for (unsigned i = 0; i < info->nr_modules; i++)
        add_module(modules[i].paddr, modules[i].size, modules[i].cmdline_paddr);

    const struct hvm_memmap_table_entry *map =
        structure_at(info->memmap_paddr, info->memmap_entries * sizeof(*map));
    for (unsigned i = 0; i < info->memmap_entries; i++)
        add_region(map[i].addr, map[i].size, map[i].type);
    run();
}

uint64_t boot_low_ram_end(void)
{
    for (unsigned i = 0; i < boot_info.region_count; i++) {
        const struct boot_region *region = &boot_info.regions[i];

        if ((uintptr_t)image_start - region->start < region->size)
            return region->start + region->size;
    }
    check_abort("the memory map leaves out the image");
}

/* Returns what follows `key=`, or an empty string. */
static const char *option_value(const char *key)
{
    size_t length = strlen(key);

    for (const char *word = boot_info.cmdline; *word; word++) {
        bool starts_word = word == boot_info.cmdline || word[-1] == ' ';

        if (starts_word && memcmp(word, key, length) == 0 && word[length] == '=')
            return word + length + 1;
    }
    return "";
}

bool boot_option_has(const char *key, const char *item)
{
    const char *start = option_value(key);

    for (const char *end = start;; end++) {
        if (*end && *end != ' ' && *end != ',')
            continue;
        if ((size_t)(end - start) == strlen(item) && memcmp(start, item, end - start) == 0)
            return true;
        if (*end != ',')
            return false;
        start = end + 1;
    }
}

uint64_t boot_number(const char *key, uint64_t fallback)
{
    const char *start = option_value(key), *digit = start;
    uint64_t value = 0;

    for (; *digit >= '0' && *digit <= '9'; digit++)
        value = value * 10 + *digit - '0';
    return digit == start ? fallback : value;
}

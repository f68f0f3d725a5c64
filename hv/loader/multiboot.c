#include "hv/lib/string.h"
#include "hv/loader/elf.h"
#include "hv/loader/protocols.h"

#define HEADER_MAGIC       0x1badb002
#define HEADER_SEARCH      8192
#define HEADER_PAGE_ALIGN  BIT(0)
#define HEADER_MEMORY_INFO BIT(1)
#define HEADER_REQUIRED    BITS(15, 0) /* a loader that cannot meet one of these must fail */
#define HEADER_ADDRESSES   BIT(16)

#define INFO_MEMORY      BIT(0)
#define INFO_CMDLINE     BIT(2)
#define INFO_MODULES     BIT(3)
#define INFO_MMAP        BIT(6)
#define INFO_LOADER_NAME BIT(9)

#define LOADER_NAME "Transom"
#define MAX_NAME    255 /* of a file, without its folders */

struct multiboot_header {
    uint32_t magic, flags, checksum;
};

/* Follows the header if it has HEADER_ADDRESSES. */
struct multiboot_addresses {
    uint32_t header_addr, load_addr, load_end_addr, bss_end_addr, entry_addr;
};

struct multiboot_info {
    uint32_t flags, mem_lower, mem_upper, boot_device, cmdline, mods_count, mods_addr, syms[4];
    uint32_t mmap_length, mmap_addr, drives_length, drives_addr, config_table, boot_loader_name;
    uint8_t apm_and_video[48];
};

struct multiboot_module {
    uint32_t mod_start, mod_end, string, reserved;
};

struct PACKED multiboot_region {
    uint32_t size;
    struct region region;
};

struct info_page {
    struct multiboot_info info;
    struct multiboot_module module;
    struct multiboot_region map[PLAN_MAX_REGIONS];
    char loader_name[sizeof(LOADER_NAME)];
    char module_name[MAX_NAME + 1];
};

#define ADDRESS_OF(field) (PLAN_INFO + offsetof(struct info_page, field))

static bool find_header(const struct config_file *file, struct multiboot_header *header,
                        uint64_t *offset)
{
    for (*offset = 0; *offset + sizeof(*header) <= HEADER_SEARCH; *offset += sizeof(uint32_t)) {
        if (!kernel_read(file, *offset, header, sizeof(*header)))
            break;
        if (header->magic == HEADER_MAGIC && header->magic + header->flags + header->checksum == 0)
            return true;
    }
    return false;
}

bool multiboot_is_one(const struct config_file *file)
{
    struct multiboot_header header;
    uint64_t offset;

    return find_header(file, &header, &offset);
}

/* Section 3.1.3: the header's own addresses override those of the executable format. */
static const char *inspect_addresses(struct kernel *kernel, const struct config_file *file,
                                     uint64_t header_offset)
{
    struct multiboot_addresses at;

    if (!kernel_read(file, header_offset + sizeof(struct multiboot_header), &at, sizeof(at)))
        return KERNEL_TRUNCATED;
    if (at.header_addr < at.load_addr || at.header_addr - at.load_addr > header_offset ||
        (at.load_end_addr && at.load_end_addr < at.load_addr) ||
        (at.bss_end_addr && at.bss_end_addr < at.load_addr))
        return "the addresses in its Multiboot header contradict each other";

    uint64_t offset = header_offset - (at.header_addr - at.load_addr);
    uint64_t file_size = at.load_end_addr ? at.load_end_addr - at.load_addr : file->size - offset;
    uint64_t memory_size = at.bss_end_addr ? at.bss_end_addr - at.load_addr : file_size;

    kernel->entry = at.entry_addr;
    return kernel_add_part(kernel, file,
                           (struct kernel_part){at.load_addr, offset, file_size, memory_size});
}

const char *multiboot_inspect(struct kernel *kernel, const struct config_file *file)
{
    struct multiboot_header header;
    uint64_t offset;
    bool found = find_header(file, &header, &offset);

    ASSERT(found);
    kernel->protocol = KERNEL_MULTIBOOT;
    if (header.flags & HEADER_REQUIRED & ~(HEADER_PAGE_ALIGN | HEADER_MEMORY_INFO))
        return "its Multiboot header asks for a video mode or an unknown feature; a VM has neither";
    if (header.flags & HEADER_ADDRESSES)
        return inspect_addresses(kernel, file, offset);
    if (!elf_is_one(file))
        return "it has a Multiboot header without addresses, but is not an ELF file";
    return elf_inspect(kernel, file);
}

static const char *without_folders(const char *path)
{
    for (const char *at = path; *at; at++) {
        if (*at == '/')
            path = at + 1;
    }
    return path;
}

/* Kernels take the first word of the command line for their own name, as argv[0]. It goes at the
 * end of the page, where the configuration's text follows. Returns the address of the whole. */
static uint32_t prefix_cmdline(char *page, const struct vm_config *vm)
{
    const char *name = without_folders(vm->kernel.name);
    size_t length = MIN(strlen(name), MAX_NAME), start = PAGE_SIZE - length;

    if (*vm->cmdline) {
        page[PAGE_SIZE - 1] = ' ';
        start--;
    }
    for (size_t i = 0; i < length; i++)
        page[start + i] = name[i] == ' ' || name[i] == '\t' ? '_' : name[i];
    return PLAN_INFO + start;
}

_Static_assert(PLAN_INFO + PAGE_SIZE == PLAN_CMDLINE, "the name must run into the command line");

void multiboot_fill_info(void *page, const struct plan *plan)
{
    const struct vm_config *vm = plan->vm;
    struct info_page *out = page;

    out->info = (struct multiboot_info){
        .flags = INFO_MEMORY | INFO_CMDLINE | INFO_MODULES | INFO_MMAP | INFO_LOADER_NAME,
        .mem_lower = PLATFORM_RESERVED_START / KIB,
        .mem_upper = (platform_low_ram(vm->memory) - MIB) / KIB,
        .cmdline = prefix_cmdline(page, vm),
        .mods_count = plan->initrd != 0,
        .mods_addr = ADDRESS_OF(module),
        .mmap_length = plan->region_count * sizeof(out->map[0]),
        .mmap_addr = ADDRESS_OF(map),
        .boot_loader_name = ADDRESS_OF(loader_name),
    };
    memcpy(out->loader_name, LOADER_NAME, sizeof(LOADER_NAME));
    for (unsigned i = 0; i < plan->region_count; i++)
        out->map[i] = (struct multiboot_region){sizeof(struct region), plan->map[i]};
    if (plan->initrd) {
        const char *name = without_folders(vm->initrd.name);

        memcpy(out->module_name, name, MIN(strlen(name), MAX_NAME));
        out->module = (struct multiboot_module){plan->initrd, plan->initrd + vm->initrd.size,
                                                .string = ADDRESS_OF(module_name)};
    }
}

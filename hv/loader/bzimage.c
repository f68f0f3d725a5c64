#include "hv/lib/string.h"
#include "hv/loader/protocols.h"

#define SETUP_HEADER        0x1f1 /* its offset, in the file and in struct boot_params */
#define SETUP_MAGIC         "HdrS"
#define SETUP_MAGIC_OFFSET  (SETUP_HEADER + offsetof(struct setup_header, header))
#define SECTOR_SIZE         512
#define PARAGRAPH_SIZE      16
#define DEFAULT_SETUP_SECTS 4
#define OLDEST_VERSION      0x020c /* the first that declares a 64-bit entry point */
#define ENTRY_64_OFFSET     0x200
#define LOADED_HIGH         BIT(0)
#define XLF_KERNEL_64       BIT(0)
#define UNDEFINED_LOADER    0xff
#define NORMAL_VGA          0xffff
#define E820_MAX_ENTRIES    128

struct PACKED setup_header {
    uint8_t setup_sects;
    uint16_t root_flags;
    uint32_t syssize;
    uint16_t ram_size, vid_mode, root_dev, boot_flag;
    uint8_t jump_opcode, jump_distance; /* over the rest of the header */
    char header[4];
    uint16_t version;
    uint32_t realmode_swtch;
    uint16_t start_sys_seg, kernel_version;
    uint8_t type_of_loader, loadflags;
    uint16_t setup_move_size;
    uint32_t code32_start, ramdisk_image, ramdisk_size, bootsect_kludge;
    uint16_t heap_end_ptr;
    uint8_t ext_loader_ver, ext_loader_type;
    uint32_t cmd_line_ptr, initrd_addr_max, kernel_alignment;
    uint8_t relocatable_kernel, min_alignment;
    uint16_t xloadflags;
    uint32_t cmdline_size, hardware_subarch;
    uint64_t hardware_subarch_data;
    uint32_t payload_offset, payload_length;
    uint64_t setup_data, pref_address;
    uint32_t init_size;
};

/* The "zero page". The numbers are the offsets of Documentation/arch/x86/zero-page.rst. */
struct PACKED boot_params {
    uint8_t unused_1[0x70];
    uint64_t acpi_rsdp_addr;
    uint8_t unused_2[0x1e8 - 0x78];
    uint8_t e820_entries;
    uint8_t unused_3[SETUP_HEADER - 0x1e9];
    union {
        struct setup_header hdr;
        uint8_t hdr_bytes[0x290 - SETUP_HEADER]; /* newer kernels have more fields */
    };
    uint8_t unused_4[0x2d0 - 0x290];
    struct region e820_table[E820_MAX_ENTRIES];
};

_Static_assert(offsetof(struct boot_params, hdr.init_size) == 0x260, "the header is misdeclared");

bool bzimage_is_one(const struct config_file *file)
{
    char magic[sizeof(SETUP_MAGIC) - 1];

    return kernel_read(file, SETUP_MAGIC_OFFSET, magic, sizeof(magic)) &&
           !memcmp(magic, SETUP_MAGIC, sizeof(magic));
}

const char *bzimage_inspect(struct kernel *kernel, const struct config_file *file)
{
    struct setup_header header;

    if (!kernel_read(file, SETUP_HEADER, &header, sizeof(header)))
        return KERNEL_TRUNCATED;
    if (header.version < OLDEST_VERSION || !(header.loadflags & LOADED_HIGH))
        return "its boot protocol is older than 2.12; use Linux 3.8 or later";
    if (!(header.xloadflags & XLF_KERNEL_64))
        return "it has no 64-bit entry point; use an x86-64 kernel";

    /* From any other address the kernel would move, or at best save no memory. */
    uint64_t size = (uint64_t)header.syssize * PARAGRAPH_SIZE;
    uint64_t sectors = 1 + (header.setup_sects ? header.setup_sects : DEFAULT_SETUP_SECTS);
    struct kernel_part part = {header.pref_address, sectors * SECTOR_SIZE, size,
                               MAX(size, header.init_size)};

    if (!range_fits(part.address, part.memory_size, PLAN_MAPPED))
        return "it loads above 1G; build it with a lower CONFIG_PHYSICAL_START";
    kernel->protocol = KERNEL_BZIMAGE;
    kernel->entry = part.address + ENTRY_64_OFFSET;
    kernel->initrd_limit = MIN(kernel->initrd_limit, header.initrd_addr_max + 1ULL);
    kernel->cmdline_limit = MIN(kernel->cmdline_limit, header.cmdline_size);
    return kernel_add_part(kernel, file, part);
}

void bzimage_fill_info(void *page, const struct plan *plan)
{
    struct boot_params *params = page;
    const struct setup_header *original = (const void *)(plan->vm->kernel.bytes + SETUP_HEADER);
    size_t length = offsetof(struct setup_header, header) + original->jump_distance;

    /* The setup sectors, which inspection has found in the file, are longer than any header. */
    memcpy(params->hdr_bytes, original, MIN(length, sizeof(params->hdr_bytes)));
    params->hdr.vid_mode = NORMAL_VGA;
    params->hdr.type_of_loader = UNDEFINED_LOADER;
    params->hdr.code32_start = plan->kernel.parts[0].address;
    params->hdr.ramdisk_image = plan->initrd;
    params->hdr.ramdisk_size = plan->vm->initrd.size;
    params->hdr.cmd_line_ptr = PLAN_CMDLINE;
    params->hdr.setup_data = 0;
    params->acpi_rsdp_addr = PLATFORM_RSDP;
    params->e820_entries = plan->region_count;
    memcpy(params->e820_table, plan->map, plan->region_count * sizeof(plan->map[0]));
}

#include "hv/loader/elf.h"
#include "hv/loader/protocols.h"

#define XEN_ELFNOTE_PHYS32_ENTRY 18
#define XEN_HVM_START_MAGIC      0x336ec578
#define VERSION_WITH_MEMORY_MAP  1

struct hvm_start_info {
    uint32_t magic, version, flags, nr_modules;
    uint64_t modlist_paddr, cmdline_paddr, rsdp_paddr, memmap_paddr;
    uint32_t memmap_entries, reserved;
};

struct hvm_modlist_entry {
    uint64_t paddr, size, cmdline_paddr, reserved;
};

struct hvm_memmap_table_entry {
    struct region region;
    uint32_t reserved;
};

struct info_page {
    struct hvm_start_info info;
    struct hvm_modlist_entry module;
    struct hvm_memmap_table_entry map[PLAN_MAX_REGIONS];
};

const char *pvh_inspect(struct kernel *kernel, const struct config_file *file)
{
    const char *problem = elf_inspect(kernel, file);

    if (problem)
        return problem;
    if (!elf_find_note(file, "Xen", XEN_ELFNOTE_PHYS32_ENTRY, &kernel->entry))
        return "it is an ELF file with neither a PVH entry point nor a Multiboot 1 header";
    kernel->protocol = KERNEL_PVH;
    return NULL;
}

void pvh_fill_info(void *page, const struct plan *plan)
{
    struct info_page *out = page;

    out->info = (struct hvm_start_info){
        .magic = XEN_HVM_START_MAGIC,
        .version = VERSION_WITH_MEMORY_MAP,
        .cmdline_paddr = PLAN_CMDLINE,
        .rsdp_paddr = PLATFORM_RSDP,
        .memmap_paddr = PLAN_INFO + offsetof(struct info_page, map),
        .memmap_entries = plan->region_count,
    };
    for (unsigned i = 0; i < plan->region_count; i++)
        out->map[i].region = plan->map[i];
    if (plan->initrd) {
        out->info.nr_modules = 1;
        out->info.modlist_paddr = PLAN_INFO + offsetof(struct info_page, module);
        out->module.paddr = plan->initrd;
        out->module.size = plan->vm->initrd.size;
    }
}

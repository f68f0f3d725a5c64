#include "hv/loader/loader.h"

#include "hv/lib/string.h"
#include "hv/loader/acpi.h"
#include "hv/loader/entry.h"
#include "hv/loader/protocols.h"

enum stage {
    STAGE_PLAN,
    STAGE_KERNEL,
    STAGE_INITRD,
    STAGE_PAGES,
    STAGE_DONE
};

static void fill_info(void *page, const struct plan *plan)
{
    static void (*const protocols[])(void *page, const struct plan *plan) = {
        [KERNEL_BZIMAGE] = bzimage_fill_info,
        [KERNEL_MULTIBOOT] = multiboot_fill_info,
        [KERNEL_PVH] = pvh_fill_info,
    };

    protocols[plan->kernel.protocol](page, plan);
}

static void fill_cmdline(void *page, const struct plan *plan)
{
    _Static_assert(KERNEL_MAX_CMDLINE < PAGE_SIZE, "the command line must fit its page");
    memcpy(page, plan->vm->cmdline, strlen(plan->vm->cmdline));
}

/* What the loader makes itself. */
static const struct {
    uint64_t address;
    void (*fill)(void *page, const struct plan *plan);
} pages[] = {
    {PLAN_INFO, fill_info},        {PLAN_CMDLINE, fill_cmdline}, {PLAN_GDT, entry_fill_gdt},
    {PLAN_PML4, entry_fill_pml4},  {PLAN_PDPT, entry_fill_pdpt}, {PLAN_PD, entry_fill_pd},
    {PLAN_ACPI, acpi_fill_tables}, {PLAN_DSDT, acpi_fill_dsdt},
};

/* Goes on to the next of a stage's `count` items, or to the next stage. */
static void finish_item(struct loader *loader, unsigned count)
{
    loader->copied = 0;
    if (++loader->index == count) {
        loader->index = 0;
        loader->stage++;
    }
}

static enum status make_plan(struct loader *loader, const struct vm_config *config)
{
    char nothing[1];
    struct text why = text_over(nothing, sizeof(nothing)); /* config_load() has given the cause */

    if (plan_make(&loader->plan, config, &why.sink))
        return STATUS_INVALID;
    finish_item(loader, 1);
    return STATUS_OK;
}

static enum status copy_part(struct loader *loader, struct stage2 *memory,
                             const struct config_file *file, const struct kernel_part *part,
                             unsigned part_count)
{
    uint64_t size = MIN(part->file_size - loader->copied, LOADER_STEP_BYTES);
    enum status status = STATUS_OK;

    if (size)
        status = guest_write(memory, gpa(part->address + loader->copied),
                             file->bytes + part->offset + loader->copied, size);
    loader->copied += size;
    if (loader->copied == part->file_size)
        finish_item(loader, part_count);
    return status;
}

static enum status make_page(struct loader *loader, struct stage2 *memory)
{
    gpa_t address = gpa(pages[loader->index].address);

    memset(loader->page, 0, PAGE_SIZE);
    pages[loader->index].fill(loader->page, &loader->plan);
    finish_item(loader, ARRAY_SIZE(pages));
    return guest_write(memory, address, loader->page, PAGE_SIZE);
}

static enum status advance(struct loader *loader, const struct vm_config *config,
                           struct stage2 *memory)
{
    const struct kernel *kernel = &loader->plan.kernel;
    struct kernel_part initrd = {.address = loader->plan.initrd, .file_size = config->initrd.size};

    switch (loader->stage) {
    case STAGE_PLAN:
        return make_plan(loader, config);
    case STAGE_KERNEL:
        return copy_part(loader, memory, &config->kernel, &kernel->parts[loader->index],
                         kernel->part_count);
    case STAGE_INITRD:
        return copy_part(loader, memory, &config->initrd, &initrd, 1);
    case STAGE_PAGES:
        return make_page(loader, memory);
    default:
        return STATUS_OK;
    }
}

enum status loader_step(struct loader *loader, const struct vm_config *config,
                        struct stage2 *memory, struct cpu_state *cpu)
{
    enum status status = advance(loader, config, memory);

    if (status != STATUS_OK)
        return status;
    if (loader->stage != STAGE_DONE)
        return STATUS_BUSY;
    entry_set_registers(cpu, &loader->plan);
    return STATUS_OK;
}

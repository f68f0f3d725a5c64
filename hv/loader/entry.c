#include "hv/loader/entry.h"

#include "hv/loader/protocols.h"

#define PTE_PRESENT  BIT(0)
#define PTE_WRITABLE BIT(1)
#define PTE_LARGE    BIT(7)
#define LARGE_PAGE   (2 * MIB)

#define DESCRIPTOR_FLAT_LIMIT (BITS(51, 48) | BITS(15, 0))
#define DESCRIPTOR_ATTRIBUTES BITS(55, 40)
#define FLAT_ATTRIBUTES       (SEGMENT_S | SEGMENT_P | SEGMENT_G)
#define TSS_LIMIT             0x67

/* Linux prescribes the selectors of the last two. */
enum gdt_slot {
    GDT_CODE_32 = 1,
    GDT_CODE_64,
    GDT_DATA,
    GDT_SLOTS
};

static const uint32_t attributes[GDT_SLOTS] = {
    [GDT_CODE_32] = FLAT_ATTRIBUTES | SEGMENT_TYPE_CODE | SEGMENT_DB,
    [GDT_CODE_64] = FLAT_ATTRIBUTES | SEGMENT_TYPE_CODE | SEGMENT_L,
    [GDT_DATA] = FLAT_ATTRIBUTES | SEGMENT_TYPE_DATA | SEGMENT_DB,
};

void entry_fill_gdt(void *page, const struct plan *plan)
{
    uint64_t *gdt = page;

    (void)plan;
    for (unsigned slot = GDT_CODE_32; slot < GDT_SLOTS; slot++)
        gdt[slot] = DESCRIPTOR_FLAT_LIMIT | field_make(attributes[slot], DESCRIPTOR_ATTRIBUTES);
}

void entry_fill_pml4(void *page, const struct plan *plan)
{
    (void)plan;
    *(uint64_t *)page = PLAN_PDPT | PTE_PRESENT | PTE_WRITABLE;
}

void entry_fill_pdpt(void *page, const struct plan *plan)
{
    (void)plan;
    *(uint64_t *)page = PLAN_PD | PTE_PRESENT | PTE_WRITABLE;
}

void entry_fill_pd(void *page, const struct plan *plan)
{
    uint64_t *entry = page;

    (void)plan;
    for (uint64_t address = 0; address < PLAN_MAPPED; address += LARGE_PAGE)
        *entry++ = address | PTE_PRESENT | PTE_WRITABLE | PTE_LARGE;
}

static struct segment flat_segment(enum gdt_slot slot)
{
    return (struct segment){0, UINT32_MAX, attributes[slot], slot * sizeof(uint64_t)};
}

static void enter_protected_mode(struct cpu_state *cpu)
{
    for (unsigned i = SEG_ES; i <= SEG_GS; i++)
        cpu->segment[i] = flat_segment(i == SEG_CS ? GDT_CODE_32 : GDT_DATA);
    cpu->segment[SEG_TR] =
        (struct segment){.limit = TSS_LIMIT, .attributes = SEGMENT_P | SEGMENT_TYPE_BUSY_TSS};
    cpu->gdtr = (struct descriptor_table){PLAN_GDT, GDT_SLOTS * sizeof(uint64_t) - 1};
    /* An exception before the kernel has an IDT is then a triple fault, whatever RAM holds. */
    cpu->idtr = (struct descriptor_table){0, 0};
    cpu->cr0 = CR0_PE | CR0_ET;
    cpu->rflags = RFLAGS_FIXED;
}

static void enter_long_mode(struct cpu_state *cpu)
{
    cpu->segment[SEG_CS] = flat_segment(GDT_CODE_64);
    cpu->cr0 |= CR0_PG;
    cpu->cr3 = PLAN_PML4;
    cpu->cr4 = CR4_PAE;
    cpu->efer = EFER_LME | EFER_LMA;
}

void entry_set_registers(struct cpu_state *cpu, const struct plan *plan)
{
    enter_protected_mode(cpu);
    cpu->rip = plan->kernel.entry;
    switch (plan->kernel.protocol) {
    case KERNEL_BZIMAGE:
        enter_long_mode(cpu);
        cpu->gpr[RSI] = PLAN_INFO;
        break;
    case KERNEL_MULTIBOOT:
        cpu->gpr[RAX] = MULTIBOOT_LOADER_MAGIC;
        cpu->gpr[RBX] = PLAN_INFO;
        break;
    case KERNEL_PVH:
        cpu->gpr[RBX] = PLAN_INFO;
        break;
    }
}

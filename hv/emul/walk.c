#include "hv/emul/walk.h"

#define PTE_PRESENT    BIT(0)
#define PTE_WRITABLE   BIT(1)
#define PTE_USER       BIT(2)
#define PTE_ACCESSED   BIT(5)
#define PTE_DIRTY      BIT(6)
#define PTE_LARGE      BIT(7)
#define PTE_LARGE_PAT  BIT(12)
#define PTE_ADDRESS    BITS(51, 12)
#define PTE_KEY        BITS(62, 59)
#define PTE_NO_EXECUTE BIT(63)

#define PSE36_HIGH_ADDRESS BITS(21, 13) /* bits 40:32, of which the highest is always reserved */
#define PSE36_ADDRESS_BITS 40U
#define PAE_CR3_ADDRESS    BITS(31, 5)
#define PAE_PDPT_INDEX     BITS(31, 30)

#define PKRU_ACCESS_DISABLE BIT(0)
#define PKRU_WRITE_DISABLE  BIT(1)

/* The lowest bit of the linear address that each level translates. */
#define SHIFT_4K   12
#define SHIFT_2M   21
#define SHIFT_4M   22
#define SHIFT_1G   30
#define SHIFT_512G 39

struct format {
    gpa_t root;
    unsigned top_shift, index_bits, entry_size;
    uint64_t reserved; /* in every entry */
    bool large_pages;  /* if not, the bit is ignored */
};

static enum walk_result fault(const struct cpu_state *cpu, enum access access, uint32_t cause,
                              struct walk *walk)
{
    bool no_execute = (cpu->cr4 & CR4_PAE) && (cpu->efer & EFER_NXE);

    walk->error_code = cause;
    if (access == ACCESS_WRITE)
        walk->error_code |= PF_WRITE;
    if (access == ACCESS_FETCH && (no_execute || (cpu->cr4 & CR4_SMEP)))
        walk->error_code |= PF_FETCH;
    if (cpu_privilege(cpu) == 3)
        walk->error_code |= PF_USER;
    return WALK_FAULT;
}

static struct format format_of(const struct emulate_bus *bus)
{
    const struct cpu_state *cpu = bus->cpu;
    uint64_t too_high = ~0ULL << bus->physical_address_bits;
    uint64_t no_execute = cpu->efer & EFER_NXE ? 0 : PTE_NO_EXECUTE;
    struct format format = {.index_bits = 9, .entry_size = 8, .large_pages = true};

    if (cpu->efer & EFER_LMA) {
        format.root = gpa(cpu->cr3 & PTE_ADDRESS);
        format.top_shift = SHIFT_512G;
        format.reserved = (too_high & PTE_ADDRESS) | no_execute;
    } else if (cpu->cr4 & CR4_PAE) {
        format.root = gpa(cpu->cr3 & PAE_CR3_ADDRESS);
        format.top_shift = SHIFT_2M;
        format.reserved = (too_high & ~PTE_NO_EXECUTE) | no_execute;
    } else {
        format.root = gpa((uint32_t)cpu->cr3 & PTE_ADDRESS);
        format.top_shift = SHIFT_4M;
        format.index_bits = 10;
        format.entry_size = 4;
        format.large_pages = cpu->cr4 & CR4_PSE;
    }
    return format;
}

/* False if the entry has a reserved bit set. */
static bool large_page_address(const struct emulate_bus *bus, uint64_t entry, unsigned shift,
                               uint64_t *address)
{
    uint64_t low_bits = entry & PTE_ADDRESS & (BIT(shift) - 1) & ~PTE_LARGE_PAT;

    *address = align_down(entry & PTE_ADDRESS, BIT(shift));
    if (shift == SHIFT_4M) {
        *address |= field_get(entry, PSE36_HIGH_ADDRESS) << 32;
        return *address < BIT(MIN(bus->physical_address_bits, PSE36_ADDRESS_BITS));
    }
    return !low_bits && (shift == SHIFT_2M || (shift == SHIFT_1G && bus->gigabyte_pages));
}

/* `rights` has the bits that every level grants, and PTE_NO_EXECUTE if any level has it. */
static bool rights_allow(const struct cpu_state *cpu, enum access access, uint64_t rights)
{
    bool user = cpu_privilege(cpu) == 3, user_page = rights & PTE_USER;

    if (user && !user_page)
        return false;
    if (access == ACCESS_FETCH)
        return !(rights & PTE_NO_EXECUTE) && (user || !user_page || !(cpu->cr4 & CR4_SMEP));
    if (!user && user_page && (cpu->cr4 & CR4_SMAP) && !(cpu->rflags & RFLAGS_AC))
        return false;
    return access == ACCESS_READ || (rights & PTE_WRITABLE) || !(user || (cpu->cr0 & CR0_WP));
}

static bool key_allows(const struct emulate_bus *bus, enum access access, uint64_t rights,
                       uint64_t leaf)
{
    const struct cpu_state *cpu = bus->cpu;

    if (access == ACCESS_FETCH || !(rights & PTE_USER) || !(cpu->cr4 & CR4_PKE) ||
        !(cpu->efer & EFER_LMA))
        return true;

    uint32_t disabled = bus->pkru >> (2 * field_get(leaf, PTE_KEY));

    if (disabled & PKRU_ACCESS_DISABLE)
        return false;
    return access == ACCESS_READ || !(disabled & PKRU_WRITE_DISABLE) ||
           !(cpu_privilege(cpu) == 3 || (cpu->cr0 & CR0_WP));
}

static enum walk_result check_rights(const struct emulate_bus *bus, enum access access,
                                     uint64_t rights, uint64_t leaf, struct walk *walk)
{
    if (!key_allows(bus, access, rights, leaf))
        return fault(bus->cpu, access, PF_PRESENT | PF_KEY, walk);
    if (!rights_allow(bus->cpu, access, rights))
        return fault(bus->cpu, access, PF_PRESENT, walk);
    return WALK_DONE;
}

static inline enum walk_result read_entry(const struct emulate_bus *bus,
                                          const struct format *format, enum access access,
                                          struct walk_entry *entry, struct walk *walk)
{
    entry->value = 0;
    if (guest_read(bus->memory, entry->address, &entry->value, format->entry_size) != STATUS_OK)
        return WALK_NOT_RAM;
    if (likely((entry->value & (format->reserved | PTE_PRESENT)) == PTE_PRESENT))
        return WALK_DONE;
    return fault(bus->cpu, access, entry->value & PTE_PRESENT ? PF_PRESENT | PF_RESERVED : 0, walk);
}

static enum walk_result descend(const struct emulate_bus *bus, const struct format *format,
                                uint64_t linear, enum access access, struct walk *walk)
{
    uint64_t address = format->root.raw, granted = PTE_WRITABLE | PTE_USER, denied = 0;
    struct walk_entry *entry = walk->entries;
    unsigned shift = format->top_shift;

    for (;; entry++, shift -= format->index_bits) {
        uint64_t index = (linear >> shift) & (BIT(format->index_bits) - 1);

        entry->address = gpa(address + index * format->entry_size);

        enum walk_result result = read_entry(bus, format, access, entry, walk);

        if (result != WALK_DONE)
            return result;
        address = entry->value & PTE_ADDRESS;
        granted &= entry->value;
        denied |= entry->value & PTE_NO_EXECUTE;
        if (shift == SHIFT_4K || ((entry->value & PTE_LARGE) && format->large_pages))
            break;
    }
    if (shift > SHIFT_4K && !large_page_address(bus, entry->value, shift, &address))
        return fault(bus->cpu, access, PF_PRESENT | PF_RESERVED, walk);
    walk->address = gpa(address | (linear & (BIT(shift) - 1)));
    walk->entry_count = entry - walk->entries + 1;
    return check_rights(bus, access, granted | denied, entry->value, walk);
}

/* Moves the root down to PAE's page directory. A PDPTE grants no rights and has no accessed bit. It
 * comes from memory, as it does under AMD's nested paging. Its low reserved bits are checked only
 * when CR3 is loaded. */
static enum walk_result follow_pdpte(const struct emulate_bus *bus, struct format *format,
                                     uint64_t linear, enum access access, struct walk *walk)
{
    uint64_t index = field_get(linear, PAE_PDPT_INDEX);
    struct walk_entry pdpte = {.address = gpa(format->root.raw + index * format->entry_size)};
    enum walk_result result = read_entry(bus, format, access, &pdpte, walk);

    if (result == WALK_DONE && (pdpte.value & PTE_NO_EXECUTE))
        return fault(bus->cpu, access, PF_PRESENT | PF_RESERVED, walk);
    format->root = gpa(pdpte.value & PTE_ADDRESS);
    return result;
}

enum walk_result walk_translate(const struct emulate_bus *bus, uint64_t linear, enum access access,
                                struct walk *walk)
{
    const struct cpu_state *cpu = bus->cpu;

    walk->entry_count = 0;
    if (!(cpu->cr0 & CR0_PG)) {
        walk->address = gpa(linear);
        return WALK_DONE;
    }

    struct format format = format_of(bus);

    walk->write = access == ACCESS_WRITE;
    walk->entry_size = format.entry_size;
    if ((cpu->cr4 & CR4_PAE) && !(cpu->efer & EFER_LMA)) {
        enum walk_result result = follow_pdpte(bus, &format, linear, access, walk);

        if (result != WALK_DONE)
            return result;
    }
    return descend(bus, &format, linear, access, walk);
}

static bool set_bits(struct emulate_bus *bus, const struct walk_entry *entry, unsigned size,
                     uint64_t bits)
{
    uint64_t now = 0;

    if ((entry->value & bits) == bits)
        return true;
    /* Read again, because the instruction's other walks may have marked the same entry. */
    if (guest_read(bus->memory, entry->address, &now, size) != STATUS_OK ||
        ((now ^ entry->value) & ~(PTE_ACCESSED | PTE_DIRTY)))
        return false;
    return guest_compare_exchange(bus->memory, entry->address, size, now, now | bits) == STATUS_OK;
}

bool walk_mark_used(struct emulate_bus *bus, const struct walk *walk)
{
    for (unsigned i = 0; i < walk->entry_count; i++) {
        bool dirty = walk->write && i + 1 == walk->entry_count;

        if (!set_bits(bus, &walk->entries[i], walk->entry_size,
                      PTE_ACCESSED | (dirty ? PTE_DIRTY : 0)))
            return false;
    }
    return true;
}

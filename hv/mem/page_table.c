#include "hv/mem/page_table.h"

/* Level 0 holds 4 KiB pages. */
#define ROOT_LEVEL 3
#define PAGE_SHIFT 12
#define LEVEL_BITS 9

/* The same in every format. */
#define ENTRY_PRESENT BIT(0) /* EPT's read bit */
#define ENTRY_WRITE   BIT(1)
#define ENTRY_LARGE   BIT(7)
#define ENTRY_ADDRESS BITS(51, 12)

/* Intel SDM vol. 3, "4-Level Paging"; AMD APM vol. 2, "Long-Mode Page Translation". */
#define X86_US  BIT(2)
#define X86_PWT BIT(3)
#define X86_PCD BIT(4)
#define X86_A   BIT(5)
#define X86_D   BIT(6)
#define X86_G   BIT(8)
#define X86_XD  BIT(63)

/* Intel SDM vol. 3, "EPT Translation Mechanism". Memory type 0 is uncached. */
#define EPT_EXECUTE    BIT(2)
#define EPT_TYPE_WB    (6ULL << 3)
#define EPT_IGNORE_PAT BIT(6)
#define EPT_A          BIT(8)
#define EPT_D          BIT(9)

struct page_format {
    uint64_t table, leaf; /* set in every entry of that kind */
    uint64_t execute, no_execute;
    uint64_t write_back, uncached;
    uint64_t global, accessed, dirty;
};

const struct page_format page_format_host = {
    .table = ENTRY_PRESENT | ENTRY_WRITE,
    .leaf = ENTRY_PRESENT,
    .no_execute = X86_XD,
    .uncached = X86_PCD | X86_PWT,
    .global = X86_G,
    .accessed = X86_A,
    .dirty = X86_D,
};

/* The guest's PAT is ignored for RAM, so that it cannot make an uncached alias of memory that the
 * host reads through the cache. */
const struct page_format page_format_ept = {
    .table = ENTRY_PRESENT | ENTRY_WRITE | EPT_EXECUTE,
    .leaf = ENTRY_PRESENT,
    .execute = EPT_EXECUTE,
    .write_back = EPT_TYPE_WB | EPT_IGNORE_PAT,
    .accessed = EPT_A,
    .dirty = EPT_D,
};

/* The processor treats every nested access as a user's. */
const struct page_format page_format_npt = {
    .table = ENTRY_PRESENT | ENTRY_WRITE | X86_US,
    .leaf = ENTRY_PRESENT | X86_US,
    .no_execute = X86_XD,
    .uncached = X86_PCD | X86_PWT,
    .accessed = X86_A,
    .dirty = X86_D,
};

static unsigned level_shift(unsigned level)
{
    return PAGE_SHIFT + level * LEVEL_BITS;
}

static uint64_t level_size(unsigned level)
{
    return BIT(level_shift(level));
}

static page_slot_t *slot_for(page_slot_t *slots, unsigned level, uint64_t address)
{
    return &slots[(address >> level_shift(level)) % PAGE_TABLE_ENTRIES];
}

static bool is_table(uint64_t entry, unsigned level)
{
    return level > 0 && (entry & (ENTRY_PRESENT | ENTRY_LARGE)) == ENTRY_PRESENT;
}

static page_slot_t *table_of(uint64_t entry)
{
    return hpa_to_pointer(hpa(entry & ENTRY_ADDRESS));
}

static uint64_t make_table(const struct page_format *format, page_slot_t *slots)
{
    return hpa_of((void *)slots).raw | format->table;
}

static uint64_t make_leaf(const struct page_format *format, unsigned level, uint64_t target,
                          unsigned flags)
{
    return target | format->leaf | (level ? ENTRY_LARGE : 0) |
           (flags & PAGE_WRITE ? ENTRY_WRITE : 0) |
           (flags & PAGE_EXECUTE ? format->execute : format->no_execute) |
           (flags & PAGE_UNCACHED ? format->uncached : format->write_back) |
           (flags & PAGE_GLOBAL ? format->global : 0) |
           (flags & PAGE_ACCESSED ? format->accessed : 0) |
           (flags & PAGE_DIRTY ? format->dirty : 0);
}

static unsigned leaf_flags(const struct page_format *format, uint64_t entry)
{
    bool execute = (entry & (format->execute | format->no_execute)) == format->execute;
    bool uncached = (entry & (format->uncached | format->write_back)) == format->uncached;

    return PAGE_READ | (entry & ENTRY_WRITE ? PAGE_WRITE : 0) | (execute ? PAGE_EXECUTE : 0) |
           (uncached ? PAGE_UNCACHED : 0) | (entry & format->global ? PAGE_GLOBAL : 0) |
           (entry & format->accessed ? PAGE_ACCESSED : 0) |
           (entry & format->dirty ? PAGE_DIRTY : 0);
}

/* A leaf of `level` with the target of `entry`, what the processor recorded there, and `flags`. */
static uint64_t remake_leaf(const struct page_format *format, uint64_t entry, unsigned level,
                            unsigned flags)
{
    return make_leaf(format, level, entry & ENTRY_ADDRESS, flags) |
           (entry & (format->accessed | format->dirty));
}

/* Empties and frees an unlinked table and those below it; returns the OR of its entries. Each
 * entry is exchanged, so a processor's late dirty bit is either returned or never set. */
static uint64_t free_table(struct page_table *table, page_slot_t *slots, unsigned level)
{
    uint64_t all = 0;

    for (unsigned i = 0; i < PAGE_TABLE_ENTRIES; i++) {
        uint64_t entry = atomic_exchange(&slots[i], 0);

        if (is_table(entry, level))
            free_table(table, table_of(entry), level - 1);
        all |= entry;
    }
    if (table->allocator->free)
        table->allocator->free(table->allocator, (void *)slots);
    return all;
}

static void replace(struct page_table *table, page_slot_t *slot, unsigned level, uint64_t entry)
{
    uint64_t old = atomic_exchange(slot, entry);

    if (is_table(old, level))
        free_table(table, table_of(old), level - 1);
}

/* Puts a table in place of a hole or a large page, whose parts get `flags`. */
static enum status deepen(struct page_table *table, page_slot_t *slot, unsigned level,
                          unsigned flags)
{
    uint64_t *parts = table->allocator->alloc(table->allocator);
    uint64_t entry = *slot, step = level_size(level - 1);

    if (!parts)
        return STATUS_NO_MEMORY;
    do {
        uint64_t part = remake_leaf(table->format, entry, level - 1, flags);

        if (!(entry & ENTRY_PRESENT))
            continue;
#pragma unroll 16
        for (unsigned i = 0; i < PAGE_TABLE_ENTRIES; i++, part += step)
            parts[i] = part;
    } while (!atomic_compare_exchange_strong(slot, &entry,
                                             make_table(table->format, (page_slot_t *)parts)));
    return STATUS_OK;
}

struct change {
    enum {
        MAP,
        UNMAP,
        PROTECT
    } kind;
    uint64_t offset; /* from an address to its target */
    unsigned flags;
};

/* The end of the part of [start, end) that lies in one entry of `level`. */
static uint64_t slot_end(unsigned level, uint64_t start, uint64_t end)
{
    return MIN(end, align_down(start, level_size(level)) + level_size(level));
}

static bool takes_whole_slot(const struct page_table *table, const struct change *change,
                             unsigned level, uint64_t start, uint64_t end)
{
    uint64_t size = level_size(level);

    if (end - start != size)
        return false;
    return change->kind != MAP || (size <= table->largest_page && is_aligned(change->offset, size));
}

/* Adds every table that apply() will need, and changes no translation. */
static enum status prepare(struct page_table *table, const struct change *change,
                           page_slot_t *slots, unsigned level, uint64_t start, uint64_t end)
{
    for (uint64_t next; level > 0 && start < end; start = next) {
        page_slot_t *slot = slot_for(slots, level, start);
        uint64_t entry = *slot;
        enum status status = STATUS_OK;

        next = slot_end(level, start, end);
        if (takes_whole_slot(table, change, level, start, next))
            continue;
        if (!(entry & ENTRY_PRESENT) && change->kind != MAP)
            continue;
        if (!is_table(entry, level))
            status = deepen(table, slot, level, leaf_flags(table->format, entry));
        if (status == STATUS_OK)
            status = prepare(table, change, table_of(*slot), level - 1, start, next);
        if (status != STATUS_OK)
            return status;
    }
    return STATUS_OK;
}

static void protect_leaf(const struct page_format *format, page_slot_t *slot, unsigned level,
                         unsigned flags)
{
    uint64_t entry = *slot;

    while (!atomic_compare_exchange_weak(slot, &entry, remake_leaf(format, entry, level, flags)))
        continue;
}

static void apply(struct page_table *table, const struct change *change, page_slot_t *slots,
                  unsigned level, uint64_t start, uint64_t end)
{
    for (uint64_t next; start < end; start = next) {
        page_slot_t *slot = slot_for(slots, level, start);
        uint64_t entry = *slot;

        next = slot_end(level, start, end);

        bool whole = takes_whole_slot(table, change, level, start, next);

        if (whole && change->kind == MAP)
            replace(table, slot, level,
                    make_leaf(table->format, level, start + change->offset, change->flags));
        else if (whole && change->kind == UNMAP)
            replace(table, slot, level, 0);
        else if (is_table(entry, level))
            apply(table, change, table_of(entry), level - 1, start, next);
        else if (entry & ENTRY_PRESENT)
            protect_leaf(table->format, slot, level, change->flags);
    }
}

static bool is_empty(page_slot_t *slots)
{
    for (unsigned i = 0; i < PAGE_TABLE_ENTRIES; i++) {
        if (slots[i])
            return false;
    }
    return true;
}

/* Frees the tables that map nothing. */
static void prune(struct page_table *table, page_slot_t *slots, unsigned level, uint64_t start,
                  uint64_t end)
{
    for (; level > 0 && start < end; start = slot_end(level, start, end)) {
        page_slot_t *slot = slot_for(slots, level, start);
        uint64_t entry = *slot;

        if (!is_table(entry, level))
            continue;
        prune(table, table_of(entry), level - 1, start, slot_end(level, start, end));
        if (is_empty(table_of(entry)))
            replace(table, slot, level, 0);
    }
}

static enum status change_range(struct page_table *table, const struct change *change,
                                uint64_t address, uint64_t size)
{
    uint64_t start = address % PAGE_TABLE_SPAN;

    if (!is_aligned(start | size | change->offset, PAGE_SIZE) || size > PAGE_TABLE_SPAN - start)
        return STATUS_INVALID;
    if (change->kind != UNMAP && !(change->flags & PAGE_READ))
        return STATUS_INVALID;

    enum status status = prepare(table, change, table->root, ROOT_LEVEL, start, start + size);

    if (status == STATUS_OK)
        apply(table, change, table->root, ROOT_LEVEL, start, start + size);
    if (status != STATUS_OK || change->kind == UNMAP)
        prune(table, table->root, ROOT_LEVEL, start, start + size);
    return status;
}

enum status page_table_init(struct page_table *table, const struct page_format *format,
                            struct page_allocator *allocator, uint64_t largest_page)
{
    ASSERT(largest_page >= PAGE_SIZE && largest_page <= GIB);
    *table = (struct page_table){allocator->alloc(allocator), format, allocator, largest_page};
    return table->root ? STATUS_OK : STATUS_NO_MEMORY;
}

void page_table_destroy(struct page_table *table)
{
    free_table(table, table->root, ROOT_LEVEL);
    table->root = NULL;
}

enum status page_table_map(struct page_table *table, uint64_t address, hpa_t target, uint64_t size,
                           unsigned flags)
{
    struct change change = {MAP, target.raw - address % PAGE_TABLE_SPAN, flags};

    if (target.raw > ENTRY_ADDRESS || size > ENTRY_ADDRESS + PAGE_SIZE - target.raw)
        return STATUS_INVALID;
    return change_range(table, &change, address, size);
}

enum status page_table_unmap(struct page_table *table, uint64_t address, uint64_t size)
{
    return change_range(table, &(struct change){.kind = UNMAP}, address, size);
}

enum status page_table_protect(struct page_table *table, uint64_t address, uint64_t size,
                               unsigned flags)
{
    return change_range(table, &(struct change){.kind = PROTECT, .flags = flags}, address, size);
}

struct position {
    page_slot_t *slot;
    uint64_t entry;
    unsigned level;
};

/* Follows tables towards `address`, no lower than `lowest`. */
static inline struct position descend(const struct page_table *table, uint64_t address,
                                      unsigned lowest)
{
    page_slot_t *slots = table->root;

#pragma unroll
    for (unsigned level = ROOT_LEVEL; level > 0; level--) {
        page_slot_t *slot = slot_for(slots, level, address);
        uint64_t entry = *slot;

        if (level == lowest || !is_table(entry, level))
            return (struct position){slot, entry, level};
        slots = table_of(entry);
    }
    return (struct position){slot_for(slots, 0, address), *slot_for(slots, 0, address), 0};
}

enum status page_table_split(struct page_table *table, uint64_t address, unsigned flags)
{
    struct position at = descend(table, address, 0);

    if (at.level == 0 || !(at.entry & ENTRY_PRESENT))
        return STATUS_INVALID;
    return deepen(table, at.slot, at.level, flags);
}

static bool maps_one_range(page_slot_t *slots, unsigned level, uint64_t target)
{
    uint64_t mask = ENTRY_ADDRESS | ENTRY_PRESENT | ENTRY_LARGE;
    uint64_t expected = target | ENTRY_PRESENT | (level ? ENTRY_LARGE : 0);

    for (unsigned i = 0; i < PAGE_TABLE_ENTRIES; i++, expected += level_size(level)) {
        if ((slots[i] & mask) != expected)
            return false;
    }
    return true;
}

enum status page_table_join(struct page_table *table, uint64_t address, uint64_t size,
                            unsigned flags)
{
    const struct page_format *format = table->format;

    if ((size != FRAME_SIZE && size != GIB) || size > table->largest_page)
        return STATUS_INVALID;

    struct position at = descend(table, address, (lowest_bit(size) - PAGE_SHIFT) / LEVEL_BITS);

    if (!is_table(at.entry, at.level))
        return STATUS_INVALID;

    page_slot_t *parts = table_of(at.entry);
    uint64_t target = align_down(parts[0] & ENTRY_ADDRESS, size);

    if (!maps_one_range(parts, at.level - 1, target))
        return STATUS_INVALID;
    *at.slot = make_leaf(format, at.level, target, flags);
    *at.slot |= free_table(table, parts, at.level - 1) & (format->accessed | format->dirty);
    return STATUS_OK;
}

/* A table is emptied once it is unlinked, so a hole in it may be none. It is not reused while a
 * look-up runs, so the hole was real if another descent still ends at its slot. */
static NOINLINE struct position confirm_hole(const struct page_table *table, uint64_t address,
                                             struct position hole)
{
    for (;;) {
        struct position at = descend(table, address, 0);

        if (at.entry & ENTRY_PRESENT)
            return at;
        if (at.slot == hole.slot)
            return hole;
        hole = at;
    }
}

bool page_table_lookup(const struct page_table *table, uint64_t address,
                       struct page_mapping *mapping)
{
    struct position at = descend(table, address, 0);

    if (unlikely(!(at.entry & ENTRY_PRESENT)))
        at = confirm_hole(table, address, at);
    *mapping = (struct page_mapping){
        .start = align_down(address, level_size(at.level)),
        .size = level_size(at.level),
        .target = hpa(at.entry & ENTRY_ADDRESS),
        .flags = leaf_flags(table->format, at.entry),
    };
    return at.entry & ENTRY_PRESENT;
}

bool page_table_next(const struct page_table *table, uint64_t *cursor, uint64_t end,
                     struct page_mapping *mapping)
{
    while (*cursor < end) {
        bool found = page_table_lookup(table, *cursor, mapping);
        uint64_t next = mapping->start + mapping->size;

        *cursor = next ? next : end;
        if (found)
            return true;
    }
    return false;
}

uint64_t page_table_bit(const struct page_table *table, enum page_flags flag)
{
    return flag == PAGE_DIRTY ? table->format->dirty : ENTRY_WRITE;
}

page_slot_t *page_table_split_frame(const struct page_table *table, uint64_t address)
{
    struct position at = descend(table, address, 1);

    return is_table(at.entry, at.level) ? at.slot : NULL;
}

page_slot_t *page_table_small_pages(const struct page_table *table, uint64_t address)
{
    struct position at = descend(table, address, 1);

    return is_table(at.entry, at.level) ? table_of(at.entry) : NULL;
}

#include "tests/unit/fake/mmu.h"

#define ALL_ACCESS (FAKE_READ | FAKE_WRITE | FAKE_FETCH)
#define ROOT_SPAN  BIT(48)
#define FAN_OUT    512

#define ADDRESS BITS(51, 12)
#define LARGE   BIT(7)

#define EPT_PERMISSIONS    BITS(2, 0) /* as enum fake_access */
#define EPT_MEMORY_TYPE    BITS(5, 3)
#define EPT_TABLE_RESERVED BITS(7, 3)
#define EPT_DIRTY          BIT(9)
#define WRITE_BACK         6

#define NPT_PRESENT    BIT(0)
#define NPT_WRITE      BIT(1)
#define NPT_USER       BIT(2)
#define NPT_CACHING    BITS(4, 3)
#define NPT_NO_EXECUTE BIT(63)

void fake_mmu_init(struct fake_mmu *mmu, enum stage2_format format, hpa_t root)
{
    *mmu = (struct fake_mmu){.format = format, .root = root};
}

void fake_mmu_flush(struct fake_mmu *mmu)
{
    mmu->count = 0;
    mmu->flushes++;
}

static bool covers(const struct fake_mmu_entry *entry, gpa_t address)
{
    return address.raw - entry->start < entry->size;
}

static unsigned ept_allows(uint64_t bits, bool is_table)
{
    if (!(bits & EPT_PERMISSIONS))
        return 0;
    ASSERT(bits & FAKE_READ);
    ASSERT(is_table ? !(bits & EPT_TABLE_RESERVED)
                    : field_get(bits, EPT_MEMORY_TYPE) == WRITE_BACK);
    return bits & EPT_PERMISSIONS;
}

static unsigned npt_allows(uint64_t bits)
{
    if (!(bits & NPT_PRESENT) || !(bits & NPT_USER))
        return 0;
    ASSERT(!(bits & NPT_CACHING));
    return FAKE_READ | (bits & NPT_WRITE ? FAKE_WRITE : 0) |
           (bits & NPT_NO_EXECUTE ? 0 : FAKE_FETCH);
}

/* Reads the entry for `address` in the table that `at` points to, and caches it if present. */
static struct fake_mmu_entry step(struct fake_mmu *mmu, struct fake_mmu_entry at, gpa_t address)
{
    uint64_t *table = hpa_to_pointer(hpa(at.target));
    uint64_t size = at.size / FAN_OUT;
    uint64_t *source = &table[address.raw / size % FAN_OUT], bits = *source;
    bool is_table = size > PAGE_SIZE && !(bits & LARGE);
    unsigned allowed = mmu->format == STAGE2_EPT ? ept_allows(bits, is_table) : npt_allows(bits);

    at = (struct fake_mmu_entry){align_down(address.raw, size),
                                 size,
                                 bits & ADDRESS,
                                 at.allowed & allowed,
                                 is_table,
                                 bits & EPT_DIRTY,
                                 source};
    if (at.allowed) {
        ASSERT(is_table || (size <= GIB && is_aligned(at.target, size)));
        ASSERT(mmu->count < FAKE_MMU_ENTRIES);
        mmu->cache[mmu->count++] = at;
    }
    return at;
}

/* The oldest cached page that covers `address`, or else the deepest cached table. */
static struct fake_mmu_entry recall(const struct fake_mmu *mmu, gpa_t address)
{
    struct fake_mmu_entry best = {0, ROOT_SPAN, mmu->root.raw, ALL_ACCESS, true, false, NULL};

    for (unsigned i = 0; i < mmu->count && best.is_table; i++) {
        const struct fake_mmu_entry *entry = &mmu->cache[i];

        if (covers(entry, address) && (!entry->is_table || entry->size < best.size))
            best = *entry;
    }
    return best;
}

static void forget(struct fake_mmu *mmu, gpa_t address)
{
    unsigned kept = 0;

    for (unsigned i = 0; i < mmu->count; i++) {
        if (!covers(&mmu->cache[i], address))
            mmu->cache[kept++] = mmu->cache[i];
    }
    mmu->count = kept;
}

bool fake_mmu_translate(struct fake_mmu *mmu, gpa_t address, enum fake_access access, hpa_t *result)
{
    struct fake_mmu_entry at = recall(mmu, address);
    bool logs = mmu->logs_writes && access == FAKE_WRITE;

    /* Only a translation that is cached as dirty saves a write the walk. */
    if (logs && !at.is_table && !at.dirty) {
        forget(mmu, address);
        at = recall(mmu, address);
    }
    while (at.is_table && at.allowed)
        at = step(mmu, at, address);
    if (!(at.allowed & access)) {
        forget(mmu, address);
        return false;
    }
    if (logs && !at.dirty) {
        ASSERT(mmu->logged < FAKE_MMU_ENTRIES);
        mmu->log[mmu->logged++] = align_down(address.raw, PAGE_SIZE);
        *at.source |= EPT_DIRTY;
        mmu->cache[mmu->count - 1].dirty = true;
    }
    if (access == FAKE_FETCH)
        mmu->largest_code_page = MAX(mmu->largest_code_page, at.size);
    *result = hpa(at.target + address.raw - at.start);
    return true;
}

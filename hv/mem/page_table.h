/* The one four-level page-table engine: the host's own tables, EPT and nested paging.
 *
 * It has no lock and flushes nothing. A table's owner makes one change at a time, and flushes the
 * TLBs afterwards. Look-ups, and the processor's walks, may run during a change.
 *
 * Bits 63:48 of an address are ignored, so canonical addresses of either half work. */
#pragma once

#include "hv/lib/addr.h"

#define PAGE_TABLE_ENTRIES 512
#define PAGE_TABLE_SPAN    BIT(48)

enum page_flags {
    PAGE_READ = 1 << 0, /* every mapping has it */
    PAGE_WRITE = 1 << 1,
    PAGE_EXECUTE = 1 << 2,
    PAGE_UNCACHED = 1 << 3, /* otherwise write-back */
    PAGE_GLOBAL = 1 << 4,   /* only the host's format has it */
    /* The processor sets these two. Look-ups report them; protect, split and join keep them. */
    PAGE_ACCESSED = 1 << 5,
    PAGE_DIRTY = 1 << 6,
};

/* How entries are encoded. The host's and NPT's need EFER.NXE, and a PAT whose entries 0 and 3 are
 * as after reset. */
struct page_format;
extern const struct page_format page_format_host, page_format_ept, page_format_npt;

/* Where tables come from. Embed it in whatever holds them. */
struct page_allocator {
    /* A zeroed page for which hpa_of() works, or NULL. */
    void *(*alloc)(struct page_allocator *allocator);
    /* Optional. The page is zeroed and unlinked, but a walk that began before the next flush may
     * still read it. Until then, its words may only be set to multiples of PAGE_SIZE, which no
     * format takes as present. */
    void (*free)(struct page_allocator *allocator, void *page);
};

typedef _Atomic uint64_t page_slot_t;

struct page_table {
    page_slot_t *root;
    const struct page_format *format;
    struct page_allocator *allocator;
    uint64_t largest_page; /* PAGE_SIZE, FRAME_SIZE or GIB; the owner may change it between calls */
};

/* One page, of any size. */
struct page_mapping {
    uint64_t start, size;
    hpa_t target; /* of `start` */
    unsigned flags;
};

[[nodiscard]] enum status page_table_init(struct page_table *table,
                                          const struct page_format *format,
                                          struct page_allocator *allocator, uint64_t largest_page);
void page_table_destroy(struct page_table *table);

static inline hpa_t page_table_root(const struct page_table *table)
{
    return hpa_of((const void *)table->root);
}

/* These three take page-aligned ranges (else STATUS_INVALID), and split the pages that a range
 * covers in part. After STATUS_NO_MEMORY every address translates as before.
 * Mapping replaces what was there, with the largest pages that fit. The others skip holes. */
[[nodiscard]] enum status page_table_map(struct page_table *table, uint64_t address, hpa_t target,
                                         uint64_t size, unsigned flags);
[[nodiscard]] enum status page_table_unmap(struct page_table *table, uint64_t address,
                                           uint64_t size);
[[nodiscard]] enum status page_table_protect(struct page_table *table, uint64_t address,
                                             uint64_t size, unsigned flags);

/* Split and join change size and flags in one store, so no page ever has the old size with the new
 * flags. Split turns the large page at `address` into 512; STATUS_INVALID if there is none. */
[[nodiscard]] enum status page_table_split(struct page_table *table, uint64_t address,
                                           unsigned flags);

/* Makes one page of `size` around `address`; STATUS_INVALID unless 512 pages of the next size down
 * map an aligned, contiguous range there. Until the flush, a processor may fault on it once. */
[[nodiscard]] enum status page_table_join(struct page_table *table, uint64_t address, uint64_t size,
                                          unsigned flags);

/* If it returns false, `start` and `size` describe a hole around `address`. */
[[nodiscard]] bool page_table_lookup(const struct page_table *table, uint64_t address,
                                     struct page_mapping *mapping);

/* Walks: gives the first page that overlaps [*cursor, end), and moves the cursor past it. */
[[nodiscard]] bool page_table_next(const struct page_table *table, uint64_t *cursor, uint64_t end,
                                   struct page_mapping *mapping);

/* The rest is for an owner that marks entries itself. */

/* Bits 0 to 10 of those that every format leaves to software. Only the first three are also free in
 * the entry of a page. Splitting and joining clear them. */
#define PAGE_ENTRY_SPARE(n) BIT(52 + (n))

/* The bit of a page's entry that stands for PAGE_WRITE or PAGE_DIRTY. */
uint64_t page_table_bit(const struct page_table *table, enum page_flags flag);

/* The entry of the frame around `address`, and the 512 entries that it points to. NULL unless the
 * frame is mapped in small pages. */
page_slot_t *page_table_split_frame(const struct page_table *table, uint64_t address);
page_slot_t *page_table_small_pages(const struct page_table *table, uint64_t address);

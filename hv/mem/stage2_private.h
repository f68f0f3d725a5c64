/* What stage2.c, watch.c and guest_access.c share. */
#pragma once

#include "hv/lib/spinlock.h"
#include "hv/mem/page_table.h"
#include "hv/mem/watch.h"

/* Empty tables, linked through their first word, which a late walk takes as not present. */
struct table_stack {
    void **top;
    unsigned count;
};

struct stage2 {
    _Atomic uint64_t generation;
    struct page_table table;
    bool small_code_pages, logs_writes;
    uint64_t open_bit; /* of an entry: a write passes unnoticed while it is set */
    struct watch_sink *sink;
    unsigned node;
    struct account *account;

    /* Guards the rest, and changes to the above. Apart from them, which every entry reads. */
    _Alignas(CACHE_LINE) struct spinlock lock;
    struct list users;
    bool flush_owed; /* by the change in progress */
    uint64_t ram_bytes, ram_end;

    struct page_allocator allocator;
    struct table_stack retired; /* may be in use until the flush for `retired_generation` */
    uint64_t retired_generation;
    struct table_stack spare; /* so that a guest that churns stays off the heap's lock */

    unsigned splits; /* frames that are mapped in 4 KiB pages for a fetch, and not watched */
    uint64_t hand;   /* where recycling goes on */
    _Atomic uint64_t watched_pages;
};

/* These two take and drop the lock. The second returns the generation that the change belongs to.
 */
void stage2_begin_change(struct stage2 *stage2);
uint64_t stage2_end_change(struct stage2 *stage2);

unsigned stage2_ram_flags(const struct stage2 *stage2, uint64_t page_size);
[[nodiscard]] bool stage2_find_page(const struct stage2 *stage2, gpa_t address,
                                    struct page_mapping *page);

bool watch_holds_frame(const struct stage2 *stage2, uint64_t address);
void watch_fire_host(struct stage2 *stage2, uint64_t address);

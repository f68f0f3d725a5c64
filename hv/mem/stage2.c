#include "hv/mem/stage2_private.h"
#include "hv/platform.h"

#define FIRST_GENERATION 1
#define NOT_ENTERED      UINT64_MAX

/* The tables that fetches may cause: 128 KiB and 0.039% of the VM's RAM. */
#define BASE_SPLITS   32
#define RAM_PER_SPLIT (10 * MIB)

/* One instruction can lie in two frames. */
#define FEWEST_SPLITS 2

/* One fault joins at most so many frames, for one flush, and looks at so many to find them. */
#define RECYCLE_BATCH 8
#define RECYCLE_REACH 256

static void push_table(struct table_stack *stack, void **table)
{
    *table = stack->top;
    stack->top = table;
    stack->count++;
}

static void *pop_table(struct table_stack *stack)
{
    void **table = stack->top;

    stack->top = *table;
    stack->count--;
    *table = NULL;
    return table;
}

static void *alloc_table(struct page_allocator *allocator)
{
    struct stage2 *stage2 = container_of(allocator, struct stage2, allocator);

    if (stage2->spare.count)
        return pop_table(&stage2->spare);
    return heap_alloc(PAGE_SIZE, stage2->node, stage2->account);
}

static void retire_table(struct page_allocator *allocator, void *table)
{
    struct stage2 *stage2 = container_of(allocator, struct stage2, allocator);

    push_table(&stage2->retired, table);
    stage2->retired_generation = stage2->generation + 1;
    stage2->flush_owed = true;
}

static void free_tables(struct stage2 *stage2, struct table_stack *stack, uint64_t keep)
{
    while (stack->count > keep)
        heap_free(pop_table(stack), PAGE_SIZE, stage2->account);
}

static uint64_t split_budget(const struct stage2 *stage2)
{
    return BASE_SPLITS + stage2->ram_bytes / RAM_PER_SPLIT;
}

static struct stage2_user *user_of(struct list *link)
{
    return container_of(link, struct stage2_user, link);
}

static bool all_have_flushed(const struct stage2 *stage2, uint64_t generation)
{
    list_for_each(link, &stage2->users) {
        if (user_of(link)->entered < generation)
            return false;
    }
    return true;
}

static void reclaim_tables(struct stage2 *stage2)
{
    if (!stage2->retired.count || !all_have_flushed(stage2, stage2->retired_generation))
        return;
    while (stage2->retired.count)
        push_table(&stage2->spare, pop_table(&stage2->retired));

    /* Only a guest at the end of its budget is about to need them again. */
    uint64_t room = split_budget(stage2) - MIN(split_budget(stage2), stage2->splits);

    free_tables(stage2, &stage2->spare, room <= RECYCLE_BATCH ? room : 0);
}

void stage2_begin_change(struct stage2 *stage2)
{
    spin_lock(&stage2->lock);
    reclaim_tables(stage2);
}

uint64_t stage2_end_change(struct stage2 *stage2)
{
    uint64_t generation = stage2->generation;

    if (stage2->flush_owed) {
        stage2->flush_owed = false;
        stage2->generation = ++generation;
        list_for_each(link, &stage2->users) {
            if (user_of(link)->entered < generation)
                user_of(link)->kick(user_of(link));
        }
    }
    spin_unlock(&stage2->lock);
    return generation;
}

struct stage2 *stage2_create(const struct stage2_options *options, unsigned node,
                             struct account *account)
{
    struct stage2 *stage2 = heap_alloc(sizeof(*stage2), node, account);

    if (!stage2)
        return NULL;
    stage2->generation = FIRST_GENERATION;
    stage2->small_code_pages = options->small_code_pages;
    stage2->logs_writes = options->logs_writes;
    stage2->node = node;
    stage2->account = account;
    stage2->allocator = (struct page_allocator){alloc_table, retire_table};
    list_init(&stage2->users);
    if (page_table_init(
            &stage2->table, options->format == STAGE2_EPT ? &page_format_ept : &page_format_npt,
            &stage2->allocator, options->gigabyte_pages ? GIB : FRAME_SIZE) != STATUS_OK) {
        heap_free(stage2, sizeof(*stage2), account);
        return NULL;
    }
    stage2->open_bit =
        page_table_bit(&stage2->table, options->logs_writes ? PAGE_DIRTY : PAGE_WRITE);
    return stage2;
}

void stage2_destroy(struct stage2 *stage2)
{
    ASSERT(list_is_empty(&stage2->users) && !stage2->ram_bytes);
    page_table_destroy(&stage2->table);
    free_tables(stage2, &stage2->retired, 0);
    free_tables(stage2, &stage2->spare, 0);
    heap_free(stage2, sizeof(*stage2), stage2->account);
}

hpa_t stage2_root(const struct stage2 *stage2)
{
    return page_table_root(&stage2->table);
}

void stage2_attach(struct stage2 *stage2, struct stage2_user *user)
{
    /* Its CPU may hold translations of a dead VM whose root was at the same address. */
    user->flushed = FIRST_GENERATION - 1;
    user->entered = NOT_ENTERED;
    spin_lock(&stage2->lock);
    list_push_back(&stage2->users, &user->link);
    spin_unlock(&stage2->lock);
}

void stage2_detach(struct stage2 *stage2, struct stage2_user *user)
{
    spin_lock(&stage2->lock);
    list_remove(&user->link);
    spin_unlock(&stage2->lock);
}

/* The user stores `entered` and then loads the generation; stage2_end_change() does the opposite.
 * Both are sequentially consistent, so either the user sees the new generation or it is seen and
 * kicked. */
static NOINLINE bool catch_up(struct stage2 *stage2, struct stage2_user *user)
{
    user->entered = user->flushed;

    uint64_t generation = stage2->generation;

    if (generation == user->flushed)
        return false;
    user->entered = user->flushed = generation;
    return true;
}

bool stage2_enter(struct stage2 *stage2, struct stage2_user *user)
{
    if (likely(atomic_load_explicit(&user->entered, memory_order_relaxed) == stage2->generation))
        return false;
    return catch_up(stage2, user);
}

void stage2_leave(struct stage2 *, struct stage2_user *user)
{
    atomic_store_explicit(&user->entered, NOT_ENTERED, memory_order_release);
}

bool stage2_is_flushed(struct stage2 *stage2, uint64_t generation)
{
    spin_lock(&stage2->lock);

    bool flushed = all_have_flushed(stage2, generation);

    /* Afterwards, so that a caller who is told yes finds the tables that waited for it freed. */
    reclaim_tables(stage2);
    spin_unlock(&stage2->lock);
    return flushed;
}

bool stage2_holds_old_tables(struct stage2 *stage2)
{
    stage2_begin_change(stage2);

    bool holds = stage2->retired.count;

    stage2_end_change(stage2);
    return holds;
}

bool stage2_await_flush(struct stage2 *stage2, uint64_t *generation)
{
    if (!*generation) {
        stage2_begin_change(stage2);
        stage2->flush_owed = true;
        *generation = stage2_end_change(stage2);
    } else if (stage2_is_flushed(stage2, *generation)) {
        *generation = 0;
    }
    return !*generation;
}

/* The one place that decides what a page of RAM permits, until watch.c arms it. */
unsigned stage2_ram_flags(const struct stage2 *stage2, uint64_t page_size)
{
    bool executable = page_size == PAGE_SIZE || !stage2->small_code_pages;

    return PAGE_READ | PAGE_WRITE | (executable ? PAGE_EXECUTE : 0) |
           (stage2->logs_writes ? PAGE_ACCESSED | PAGE_DIRTY : 0);
}

static bool is_in_device_window(gpa_t address)
{
    return address.raw >= PLATFORM_LOW_RAM_LIMIT && address.raw < PLATFORM_HIGH_RAM;
}

/* The engine ignores the high bits of an address, and a guest can set them. */
bool stage2_find_page(const struct stage2 *stage2, gpa_t address, struct page_mapping *page)
{
    return address.raw < PAGE_TABLE_SPAN && page_table_lookup(&stage2->table, address.raw, page);
}

bool stage2_is_ram(const struct stage2 *stage2, gpa_t address)
{
    struct page_mapping page;

    return !is_in_device_window(address) && stage2_find_page(stage2, address, &page);
}

/* No processor caches a hole, so filling one needs no flush. */
enum status stage2_map(struct stage2 *stage2, gpa_t address, hpa_t frames, uint64_t size)
{
    uint64_t cursor = address.raw, end = address.raw + size;
    struct page_mapping page;

    ASSERT(is_aligned(address.raw | frames.raw | size, FRAME_SIZE) && end <= PAGE_TABLE_SPAN);
    ASSERT(end <= PLATFORM_LOW_RAM_LIMIT || address.raw >= PLATFORM_HIGH_RAM);
    stage2_begin_change(stage2);
    ASSERT(!page_table_next(&stage2->table, &cursor, end, &page));

    enum status status = page_table_map(&stage2->table, address.raw, frames, size,
                                        stage2_ram_flags(stage2, FRAME_SIZE));

    if (status == STATUS_OK) {
        stage2->ram_bytes += size;
        stage2->ram_end = MAX(stage2->ram_end, end);
    }
    stage2_end_change(stage2);
    return status;
}

bool stage2_unmap_next(struct stage2 *stage2, gpa_t *cursor, struct stage2_unmapped *unmapped)
{
    uint64_t address = align_down(cursor->raw, FRAME_SIZE);
    struct page_mapping page;

    stage2_begin_change(stage2);
    if (!page_table_next(&stage2->table, &address, stage2->ram_end, &page)) {
        stage2_end_change(stage2);
        return false;
    }

    uint64_t size = MAX(page.size, FRAME_SIZE);
    bool split_for_code = page.size == PAGE_SIZE && !watch_holds_frame(stage2, page.start);
    enum status status = page_table_unmap(&stage2->table, page.start, size);

    ASSERT(status == STATUS_OK);
    stage2->splits -= split_for_code;
    stage2->ram_bytes -= size;
    stage2->flush_owed = true;
    *cursor = gpa(page.start + size);
    *unmapped = (struct stage2_unmapped){page.target, size, stage2_end_change(stage2)};
    return true;
}

/* Joins the next few split frames, going round the VM's RAM. The processor does not say which were
 * fetched from lately, so one that is in use costs one more fault in each round. */
static void recycle_splits(struct stage2 *stage2)
{
    unsigned goal = stage2->splits - MIN(stage2->splits, RECYCLE_BATCH);

    for (unsigned i = 0; i < RECYCLE_REACH && stage2->splits > goal; i++) {
        struct page_mapping page;

        if (page_table_lookup(&stage2->table, stage2->hand, &page) && page.size == PAGE_SIZE &&
            !watch_holds_frame(stage2, page.start) &&
            page_table_join(&stage2->table, page.start, FRAME_SIZE,
                            stage2_ram_flags(stage2, FRAME_SIZE)) == STATUS_OK)
            stage2->splits--;
        stage2->hand = page.start + MAX(page.size, FRAME_SIZE);
        if (stage2->hand >= stage2->ram_end)
            stage2->hand = 0;
    }
}

/* A split needs no flush: every address translates as before, and the large page was never in an
 * instruction TLB. A CPU that has cached it faults once, which drops it (Intel SDM vol. 3,
 * "Operations that Invalidate Cached Mappings"). */
static bool split_for_fetch(struct stage2 *stage2, gpa_t address)
{
    struct page_mapping page;

    while (stage2_find_page(stage2, address, &page) && page.size > PAGE_SIZE) {
        uint64_t part_size = page.size / PAGE_TABLE_ENTRIES;

        if (stage2->splits + stage2->retired.count >= split_budget(stage2) ||
            page_table_split(&stage2->table, page.start, stage2_ram_flags(stage2, part_size)) !=
                STATUS_OK)
            return false;
        stage2->splits += part_size == PAGE_SIZE;
    }
    return true;
}

/* Nothing waits here for a flush: the guest faults again until there is a table for it. */
static enum stage2_fault make_executable(struct stage2 *stage2, gpa_t address)
{
    enum stage2_fault result = STAGE2_RETRY;

    stage2_begin_change(stage2);
    if (!split_for_fetch(stage2, address) && !stage2->retired.count) {
        if (stage2->splits >= FEWEST_SPLITS)
            recycle_splits(stage2);
        else
            result = STAGE2_NO_MEMORY;
    }
    stage2_end_change(stage2);
    return result;
}

static NOINLINE enum stage2_fault handle_fault(struct stage2 *stage2, gpa_t address, bool fetch)
{
    struct page_mapping page;

    if (!stage2_find_page(stage2, address, &page))
        return STAGE2_NOT_RAM;
    if (fetch && !(page.flags & PAGE_EXECUTE))
        return make_executable(stage2, address);
    return STAGE2_RETRY; /* the processor used something stale */
}

enum stage2_fault stage2_handle_fault(struct stage2 *stage2, gpa_t address, bool fetch)
{
    if (likely(is_in_device_window(address)))
        return STAGE2_NOT_RAM;
    return handle_fault(stage2, address, fetch);
}

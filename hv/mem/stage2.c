#include "hv/mem/stage2.h"

#include "hv/lib/spinlock.h"
#include "hv/lib/string.h"
#include "hv/mem/page_table.h"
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

/* Empty tables, linked through their first word, which a late walk takes as not present. */
struct table_stack {
    void **top;
    unsigned count;
};

struct stage2 {
    _Atomic uint64_t generation;
    struct page_table table;
    bool small_code_pages;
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

    unsigned splits; /* frames that are mapped in 4 KiB pages */
    uint64_t hand;   /* where recycling goes on */
};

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

static void begin_change(struct stage2 *stage2)
{
    spin_lock(&stage2->lock);
    if (!stage2->retired.count || !all_have_flushed(stage2, stage2->retired_generation))
        return;
    while (stage2->retired.count)
        push_table(&stage2->spare, pop_table(&stage2->retired));

    uint64_t budget = split_budget(stage2);

    free_tables(stage2, &stage2->spare, budget - MIN(budget, stage2->splits));
}

/* Returns the generation that the change belongs to. */
static uint64_t end_change(struct stage2 *stage2)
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
    stage2->node = node;
    stage2->account = account;
    stage2->allocator = (struct page_allocator){alloc_table, retire_table};
    list_init(&stage2->users);
    if (page_table_init(
            &stage2->table, options->format == STAGE2_EPT ? &page_format_ept : &page_format_npt,
            &stage2->allocator, options->gigabyte_pages ? GIB : FRAME_SIZE) == STATUS_OK)
        return stage2;
    heap_free(stage2, sizeof(*stage2), account);
    return NULL;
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

/* The user stores `entered` and then loads the generation; end_change() does the opposite. Both are
 * sequentially consistent, so either the user sees the new generation or it is seen and kicked. */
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

    spin_unlock(&stage2->lock);
    return flushed;
}

/* The one place that decides what a page of RAM permits. */
static unsigned ram_flags(const struct stage2 *stage2, uint64_t page_size)
{
    bool executable = page_size == PAGE_SIZE || !stage2->small_code_pages;

    return PAGE_READ | PAGE_WRITE | (executable ? PAGE_EXECUTE : 0);
}

static bool is_in_device_window(gpa_t address)
{
    return address.raw >= PLATFORM_LOW_RAM_LIMIT && address.raw < PLATFORM_HIGH_RAM;
}

/* The engine ignores the high bits of an address, and a guest can set them. */
static bool find_page(const struct stage2 *stage2, gpa_t address, struct page_mapping *page)
{
    return address.raw < PAGE_TABLE_SPAN && page_table_lookup(&stage2->table, address.raw, page);
}

bool stage2_is_ram(const struct stage2 *stage2, gpa_t address)
{
    struct page_mapping page;

    return !is_in_device_window(address) && find_page(stage2, address, &page);
}

/* No processor caches a hole, so filling one needs no flush. */
enum status stage2_map(struct stage2 *stage2, gpa_t address, hpa_t frames, uint64_t size)
{
    uint64_t cursor = address.raw, end = address.raw + size;
    struct page_mapping page;

    ASSERT(is_aligned(address.raw | frames.raw | size, FRAME_SIZE) && end <= PAGE_TABLE_SPAN);
    ASSERT(end <= PLATFORM_LOW_RAM_LIMIT || address.raw >= PLATFORM_HIGH_RAM);
    begin_change(stage2);
    ASSERT(!page_table_next(&stage2->table, &cursor, end, &page));

    enum status status =
        page_table_map(&stage2->table, address.raw, frames, size, ram_flags(stage2, FRAME_SIZE));

    if (status == STATUS_OK) {
        stage2->ram_bytes += size;
        stage2->ram_end = MAX(stage2->ram_end, end);
    }
    end_change(stage2);
    return status;
}

bool stage2_unmap_next(struct stage2 *stage2, gpa_t *cursor, struct stage2_unmapped *unmapped)
{
    uint64_t address = align_down(cursor->raw, FRAME_SIZE);
    struct page_mapping page;

    begin_change(stage2);
    if (!page_table_next(&stage2->table, &address, stage2->ram_end, &page)) {
        end_change(stage2);
        return false;
    }

    uint64_t size = MAX(page.size, FRAME_SIZE);
    enum status status = page_table_unmap(&stage2->table, page.start, size);

    ASSERT(status == STATUS_OK);
    stage2->splits -= page.size == PAGE_SIZE;
    stage2->ram_bytes -= size;
    stage2->flush_owed = true;
    *cursor = gpa(page.start + size);
    *unmapped = (struct stage2_unmapped){page.target, size, end_change(stage2)};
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
            page_table_join(&stage2->table, page.start, FRAME_SIZE,
                            ram_flags(stage2, FRAME_SIZE)) == STATUS_OK)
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

    while (find_page(stage2, address, &page) && page.size > PAGE_SIZE) {
        uint64_t part_size = page.size / PAGE_TABLE_ENTRIES;

        if (stage2->splits + stage2->retired.count >= split_budget(stage2) ||
            page_table_split(&stage2->table, page.start, ram_flags(stage2, part_size)) != STATUS_OK)
            return false;
        stage2->splits += part_size == PAGE_SIZE;
    }
    return true;
}

/* Nothing waits here for a flush: the guest faults again until there is a table for it. */
static enum stage2_fault make_executable(struct stage2 *stage2, gpa_t address)
{
    enum stage2_fault result = STAGE2_RETRY;

    begin_change(stage2);
    if (!split_for_fetch(stage2, address) && !stage2->retired.count) {
        if (stage2->splits >= FEWEST_SPLITS)
            recycle_splits(stage2);
        else
            result = STAGE2_NO_MEMORY;
    }
    end_change(stage2);
    return result;
}

static NOINLINE enum stage2_fault handle_fault(struct stage2 *stage2, gpa_t address, bool fetch)
{
    struct page_mapping page;

    if (!find_page(stage2, address, &page))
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

/* The start of a range of guest memory, as far as it is contiguous in the host. */
struct piece {
    void *bytes;
    size_t size;
};

static bool find_piece(const struct stage2 *stage2, gpa_t address, size_t size, struct piece *piece)
{
    struct page_mapping page;

    if (!find_page(stage2, address, &page))
        return false;

    uint64_t offset = address.raw - page.start;

    piece->bytes = hpa_to_pointer(hpa(page.target.raw + offset));
    piece->size = MIN(size, page.size - offset);
    return true;
}

static bool is_all_ram(const struct stage2 *stage2, gpa_t address, size_t size)
{
    for (struct piece piece; size; address.raw += piece.size, size -= piece.size) {
        if (!find_piece(stage2, address, size, &piece))
            return false;
    }
    return true;
}

/* Another vCPU may be using the same word, and memcpy() may tear it. */
static void copy(void *to, const void *from, size_t size)
{
    typedef volatile uint64_t __attribute__((aligned(1))) word64;
    typedef volatile uint32_t __attribute__((aligned(1))) word32;
    typedef volatile uint16_t __attribute__((aligned(1))) word16;

    if (size == sizeof(word64))
        *(word64 *)to = *(const word64 *)from;
    else if (size == sizeof(word32))
        *(word32 *)to = *(const word32 *)from;
    else if (size == sizeof(word16))
        *(word16 *)to = *(const word16 *)from;
    else
        memcpy(to, from, size);
}

static enum status transfer(const struct stage2 *stage2, gpa_t address, uint8_t *buffer,
                            size_t size, bool write)
{
    struct piece piece;

    for (size_t done = 0; done < size; done += piece.size) {
        if (!find_piece(stage2, gpa(address.raw + done), size - done, &piece))
            return STATUS_BAD_ADDRESS;
        if (!done && piece.size < size && !is_all_ram(stage2, address, size))
            return STATUS_BAD_ADDRESS;
        if (write)
            copy(piece.bytes, buffer + done, piece.size);
        else
            copy(buffer + done, piece.bytes, piece.size);
    }
    return STATUS_OK;
}

enum status guest_read(const struct stage2 *stage2, gpa_t from, void *to, size_t size)
{
    return transfer(stage2, from, to, size, false);
}

enum status guest_write(struct stage2 *stage2, gpa_t to, const void *from, size_t size)
{
    return transfer(stage2, to, (void *)from, size, true);
}

enum status guest_compare_exchange(struct stage2 *stage2, gpa_t address, unsigned size,
                                   uint64_t expected, uint64_t value)
{
    uint32_t expected32 = expected;
    struct piece word;
    bool exchanged;

    if ((size != sizeof(uint32_t) && size != sizeof(uint64_t)) || !is_aligned(address.raw, size))
        return STATUS_INVALID;
    if (!find_piece(stage2, address, size, &word))
        return STATUS_BAD_ADDRESS;
    if (size == sizeof(uint32_t))
        exchanged =
            atomic_compare_exchange_strong((_Atomic uint32_t *)word.bytes, &expected32, value);
    else
        exchanged =
            atomic_compare_exchange_strong((_Atomic uint64_t *)word.bytes, &expected, value);
    return exchanged ? STATUS_OK : STATUS_BUSY;
}

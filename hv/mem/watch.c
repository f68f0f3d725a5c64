#include "hv/mem/stage2_private.h"

/* In a small page's entry. */
#define GUEST_WATCHES PAGE_ENTRY_SPARE(0)
#define GUEST_ARMED   PAGE_ENTRY_SPARE(1)
#define HOST_ARMED    PAGE_ENTRY_SPARE(2)
#define ARMED         (GUEST_ARMED | HOST_ARMED)

/* In the entry of a split frame. Only the lock's holder changes them. */
#define ONE_GUEST_PAGE PAGE_ENTRY_SPARE(0) /* a count, up to 512 */
#define GUEST_PAGES    (PAGE_ENTRY_SPARE(10) - ONE_GUEST_PAGE)
#define HOST_WATCHES   PAGE_ENTRY_SPARE(10)

#define FRAMES_PER_STEP 16

void watch_set_sink(struct stage2 *stage2, struct watch_sink *sink)
{
    stage2->sink = sink;
}

uint64_t watch_count(const struct stage2 *stage2)
{
    return stage2->watched_pages;
}

/* Changes a page's marks, and opens or closes it to match. Returns the old entry. The CPU and the
 * other vCPUs may be changing it too. */
static inline uint64_t mark(page_slot_t *slot, uint64_t open, uint64_t set, uint64_t clear)
{
    uint64_t old = atomic_load_explicit(slot, memory_order_relaxed), new;

    do {
        new = (old | set) & ~clear;
        if (set & ARMED)
            new &= ~open;
        else if (!(new &ARMED))
            new |= open;
    } while (!atomic_compare_exchange_weak(slot, &old, new));
    return old;
}

/* In a frame that is split. */
static page_slot_t *page_at(const struct stage2 *stage2, uint64_t address)
{
    return page_table_small_pages(&stage2->table, address) +
           address / PAGE_SIZE % PAGE_TABLE_ENTRIES;
}

/* NULL unless the frame is split and watched. */
static page_slot_t *watched_frame(const struct stage2 *stage2, uint64_t address)
{
    page_slot_t *frame =
        address < stage2->ram_end ? page_table_split_frame(&stage2->table, address) : NULL;

    return frame && (*frame & (GUEST_PAGES | HOST_WATCHES)) ? frame : NULL;
}

bool watch_holds_frame(const struct stage2 *stage2, uint64_t address)
{
    return watched_frame(stage2, address);
}

/* Splits the frame. The caller marks it as watched before it drops the lock. */
static enum status hold_frame(struct stage2 *stage2, uint64_t address, page_slot_t **frame)
{
    struct page_mapping page;

    *frame = watched_frame(stage2, address);
    if (*frame)
        return STATUS_OK;
    if (!stage2_find_page(stage2, gpa(address), &page))
        return STATUS_BAD_ADDRESS;
    /* It was split for a fetch, and no longer counts against their budget. */
    stage2->splits -= page.size == PAGE_SIZE;
    for (uint64_t size = page.size; size > PAGE_SIZE;) {
        size /= PAGE_TABLE_ENTRIES;
        if (page_table_split(&stage2->table, address, stage2_ram_flags(stage2, size)) != STATUS_OK)
            return STATUS_NO_MEMORY;
    }
    *frame = page_table_split_frame(&stage2->table, address);
    return STATUS_OK;
}

static void join_if_unwatched(struct stage2 *stage2, page_slot_t *frame, uint64_t address)
{
    if (!(*frame & (GUEST_PAGES | HOST_WATCHES)))
        ASSERT(page_table_join(&stage2->table, address, FRAME_SIZE,
                               stage2_ram_flags(stage2, FRAME_SIZE)) == STATUS_OK);
}

enum status watch_add(struct stage2 *stage2, gpa_t start, unsigned pages)
{
    page_slot_t *frame;

    stage2_begin_change(stage2);

    enum status status = hold_frame(stage2, start.raw, &frame);

    if (status == STATUS_OK) {
        page_slot_t *page = page_at(stage2, start.raw);
        unsigned added = 0;

        while (pages--)
            added +=
                !(mark(page++, stage2->open_bit, GUEST_WATCHES | GUEST_ARMED, 0) & GUEST_WATCHES);
        *frame += added * ONE_GUEST_PAGE;
        stage2->watched_pages += added;
    }
    stage2_end_change(stage2);
    return status;
}

static void remove_guest_pages(struct stage2 *stage2, uint64_t start, unsigned pages)
{
    page_slot_t *frame = watched_frame(stage2, start);
    unsigned removed = 0;

    if (!frame)
        return;
    for (page_slot_t *page = page_at(stage2, start); pages--; page++)
        removed += !!(mark(page, stage2->open_bit, 0, GUEST_WATCHES | GUEST_ARMED) & GUEST_WATCHES);
    *frame -= removed * ONE_GUEST_PAGE;
    stage2->watched_pages -= removed;
    join_if_unwatched(stage2, frame, start);
}

void watch_remove(struct stage2 *stage2, gpa_t start, unsigned pages)
{
    stage2_begin_change(stage2);
    remove_guest_pages(stage2, start.raw, pages);
    stage2_end_change(stage2);
}

/* Remembers a frame's table, as neighbours tend to come together. A table that is joined meanwhile
 * is emptied, and stays until this user has flushed. */
struct finder {
    uint64_t frame;
    page_slot_t *pages;
};

#define NO_FRAME UINT64_MAX

static inline page_slot_t *find(const struct stage2 *stage2, struct finder *finder,
                                uint64_t address)
{
    if (address / FRAME_SIZE != finder->frame) {
        finder->frame = address / FRAME_SIZE;
        finder->pages =
            address < stage2->ram_end ? page_table_small_pages(&stage2->table, address) : NULL;
    }
    return finder->pages ? &finder->pages[address / PAGE_SIZE % PAGE_TABLE_ENTRIES] : NULL;
}

void watch_rearm(struct stage2 *stage2, const uint64_t *addresses, unsigned count)
{
    struct finder finder = {.frame = NO_FRAME};
    uint64_t open = stage2->open_bit;

    for (const uint64_t *end = addresses + count; addresses < end; addresses++) {
        page_slot_t *page = find(stage2, &finder, *addresses);
        uint64_t old = page ? atomic_load_explicit(page, memory_order_relaxed) : 0;

        while ((old & GUEST_WATCHES) &&
               !atomic_compare_exchange_weak(page, &old, (old | GUEST_ARMED) & ~open))
            continue;
    }
}

/* Takes `marks` off a page that has any of them, and returns its old entry. */
static inline uint64_t disarm(page_slot_t *page, uint64_t open, uint64_t marks)
{
    uint64_t old = page ? atomic_load_explicit(page, memory_order_relaxed) : 0;

    while ((old & marks) && !atomic_compare_exchange_weak(
                                page, &old, (old & ~marks) | (old & ARMED & ~marks ? 0 : open)))
        continue;
    return old;
}

unsigned watch_fire(struct stage2 *stage2, uint64_t *addresses, unsigned count)
{
    struct finder finder = {.frame = NO_FRAME};
    uint64_t open = stage2->open_bit, *kept = addresses;

    for (const uint64_t *next = addresses; next < addresses + count; next++) {
        uint64_t address = align_down(*next, PAGE_SIZE);

        if (disarm(find(stage2, &finder, address), open, ARMED) & GUEST_ARMED)
            *kept++ = address;
    }
    if (kept > addresses)
        stage2->sink->written(stage2->sink, addresses, kept - addresses);
    return kept - addresses;
}

void watch_fire_host(struct stage2 *stage2, uint64_t address)
{
    disarm(find(stage2, &(struct finder){.frame = NO_FRAME}, address), stage2->open_bit,
           HOST_ARMED);
}

static enum status arm_for_host(struct stage2 *stage2, uint64_t address, uint64_t *written)
{
    page_slot_t *frame;
    enum status status = hold_frame(stage2, address, &frame);

    if (status != STATUS_OK)
        return status == STATUS_BAD_ADDRESS ? STATUS_OK : status;

    bool was_watched = atomic_fetch_or(frame, HOST_WATCHES) & HOST_WATCHES;
    page_slot_t *pages = page_at(stage2, address);

    for (unsigned i = 0; i < PAGE_TABLE_ENTRIES; i++) {
        if (!(pages[i] & HOST_ARMED)) {
            mark(&pages[i], stage2->open_bit, HOST_ARMED, 0);
            *written += was_watched;
        }
    }
    return STATUS_OK;
}

static void remove_host(struct stage2 *stage2, uint64_t address)
{
    page_slot_t *frame = watched_frame(stage2, address);

    if (!frame)
        return;

    page_slot_t *pages = page_at(stage2, address);

    for (unsigned i = 0; i < PAGE_TABLE_ENTRIES; i++)
        disarm(&pages[i], stage2->open_bit, HOST_ARMED);
    *frame &= ~HOST_WATCHES;
    join_if_unwatched(stage2, frame, address);
}

enum status watch_sweep(struct stage2 *stage2, enum watch_sweep sweep, uint64_t *cursor,
                        uint64_t *written)
{
    enum status status = STATUS_OK;

    stage2_begin_change(stage2);
    for (unsigned i = 0; i < FRAMES_PER_STEP && *cursor < stage2->ram_end && status == STATUS_OK;
         i++, *cursor += FRAME_SIZE) {
        if (sweep == SWEEP_REMOVE_GUEST)
            remove_guest_pages(stage2, *cursor, PAGE_TABLE_ENTRIES);
        else if (sweep == SWEEP_REMOVE_HOST)
            remove_host(stage2, *cursor);
        else
            status = arm_for_host(stage2, *cursor, written);
    }
    if (status == STATUS_OK && *cursor < stage2->ram_end)
        status = STATUS_BUSY;
    stage2_end_change(stage2);
    return status;
}

#include "hv/mem/frames.h"

#include "hv/host.h"
#include "hv/lib/list.h"
#include "hv/lib/spinlock.h"
#include "hv/lib/string.h"
#include "hv/mem/bit_tree.h"
#include "hv/mem/heap.h"

#define BOOT_MEMORY_END MIB
#define FRAMES_PER_GIB  (GIB / FRAME_SIZE)
#define RANGE_LIMIT     (4096 * GIB) /* keeps a range's bitmaps within one heap block */

/* Claims leave the heap a few frames, and a share of RAM for the VMs' page tables. */
#define HEAP_MARGIN_FRAMES 2
#define HEAP_MARGIN_SHARE  400 /* 1/512 is for tables, should every guest watch all its pages */

/* Lives on the heap. */
struct range {
    struct list link;
    uint64_t start, end;
    uint64_t base; /* the aligned gigabyte from which both sets count */
    struct bit_tree free_frames, free_gigabytes;
    uint64_t words[];
};

struct arena {
    struct list ranges; /* by address */
    uint64_t total_bytes;
    uint64_t unclaimed; /* free frames that no claim counts on */
};

static struct spinlock lock;
static struct arena arenas[MAX_NODES];
static unsigned node_count;

static struct range *range_of(struct list *link)
{
    return container_of(link, struct range, link);
}

static void mark_free(struct range *range, uint64_t address)
{
    uint64_t frame = (address - range->base) / FRAME_SIZE;

    ASSERT(!bit_tree_has(&range->free_frames, frame));
    bit_tree_add(&range->free_frames, frame);
    if (bit_tree_has_all(&range->free_frames, align_down(frame, FRAMES_PER_GIB), FRAMES_PER_GIB))
        bit_tree_add(&range->free_gigabytes, frame / FRAMES_PER_GIB);
}

static hpa_t mark_taken(struct range *range, uint64_t first, uint64_t count)
{
    for (uint64_t frame = first; frame < first + count; frame++)
        bit_tree_remove(&range->free_frames, frame);
    bit_tree_remove(&range->free_gigabytes, first / FRAMES_PER_GIB);
    return hpa(range->base + first * FRAME_SIZE);
}

static void insert_range(struct arena *arena, struct range *range)
{
    struct list *place = arena->ranges.previous;

    while (place != &arena->ranges && range_of(place)->start > range->start)
        place = place->previous;
    list_insert_after(place, &range->link);
    for (uint64_t address = range->start; address < range->end; address += FRAME_SIZE)
        mark_free(range, address);
    arena->unclaimed += (range->end - range->start) / FRAME_SIZE;
}

static void add_range(uint64_t start, uint64_t end, unsigned node)
{
    uint64_t base = align_down(start, GIB), gigabytes = (align_up(end, GIB) - base) / GIB;
    size_t frame_words = bit_tree_words(gigabytes * FRAMES_PER_GIB);
    size_t words = frame_words + bit_tree_words(gigabytes);
    size_t size = sizeof(struct range) + words * sizeof(uint64_t);
    struct range *range = heap_alloc(size, node, NULL);

    if (!range) {
        heap_add(hpa(start), hpa(start + FRAME_SIZE), node);
        start += FRAME_SIZE;
        range = heap_alloc(size, node, NULL);
        ASSERT(range);
    }
    *range = (struct range){.start = start, .end = end, .base = base};
    bit_tree_init(&range->free_frames, gigabytes * FRAMES_PER_GIB, range->words);
    bit_tree_init(&range->free_gigabytes, gigabytes, range->words + frame_words);
    insert_range(&arenas[node], range);
}

void frames_add(hpa_t start, hpa_t end, unsigned node)
{
    ASSERT(node < MAX_NODES && is_aligned(start.raw | end.raw, PAGE_SIZE));
    for (; node_count <= node; node_count++)
        list_init(&arenas[node_count].ranges);
    start.raw = MAX(start.raw, BOOT_MEMORY_END);
    if (start.raw >= end.raw)
        return;

    uint64_t first = MIN(align_up(start.raw, FRAME_SIZE), end.raw);
    uint64_t last = MAX(align_down(end.raw, FRAME_SIZE), first);

    arenas[node].total_bytes += end.raw - start.raw;
    heap_add(start, hpa(first), node);
    heap_add(hpa(last), end, node);
    for (uint64_t next; first < last; first = next) {
        next = MIN(last, align_down(first, GIB) + RANGE_LIMIT);
        add_range(first, next, node);
    }
}

static void poison_range(const struct range *range, uint64_t value)
{
    for (uint64_t address = range->start; address < range->end; address += FRAME_SIZE) {
        if (bit_tree_has(&range->free_frames, (address - range->base) / FRAME_SIZE))
            host_fill(hpa_to_pointer(hpa(address)), value, FRAME_SIZE);
    }
}

void frames_poison(uint64_t value)
{
    heap_poison(value);
    spin_lock(&lock);
    for (unsigned node = 0; node < node_count; node++) {
        list_for_each(link, &arenas[node].ranges)
            poison_range(range_of(link), value);
    }
    spin_unlock(&lock);
}

void frames_reset(void)
{
    heap_reset();
    memset(arenas, 0, sizeof(arenas));
    node_count = 0;
}

unsigned frames_node_count(void)
{
    return node_count;
}

struct frames_usage frames_usage(unsigned node)
{
    struct frames_usage usage = {0};

    spin_lock(&lock);
    if (node < node_count)
        usage =
            (struct frames_usage){arenas[node].total_bytes, arenas[node].unclaimed * FRAME_SIZE};
    spin_unlock(&lock);
    return usage;
}

static uint64_t claimable_frames(void)
{
    uint64_t unclaimed = 0, total_bytes = 0;

    for (unsigned node = 0; node < node_count; node++) {
        unclaimed += arenas[node].unclaimed;
        total_bytes += arenas[node].total_bytes;
    }

    uint64_t margin = HEAP_MARGIN_FRAMES + total_bytes / HEAP_MARGIN_SHARE / FRAME_SIZE;

    return unclaimed - MIN(unclaimed, margin);
}

enum status frames_claim(struct frames_claim *claim, uint64_t size, unsigned node,
                         uint64_t *available)
{
    spin_lock(&lock);
    *available = claimable_frames() * FRAME_SIZE;

    bool fits = size <= *available;

    claim->node = node;
    for (uint64_t wanted = size / FRAME_SIZE; fits && wanted; node++) {
        struct arena *arena = &arenas[node % node_count];
        uint64_t count = MIN(wanted, arena->unclaimed);

        claim->frames[node % node_count] = count;
        arena->unclaimed -= count;
        wanted -= count;
    }
    spin_unlock(&lock);
    return fits ? STATUS_OK : STATUS_NO_MEMORY;
}

void frames_unclaim(struct frames_claim *claim)
{
    spin_lock(&lock);
    for (unsigned node = 0; node < node_count; node++)
        arenas[node].unclaimed += claim->frames[node];
    spin_unlock(&lock);
    *claim = (struct frames_claim){0};
}

/* `count` is 1 or FRAMES_PER_GIB in these two. */
static bool take_highest(struct arena *arena, uint64_t count, hpa_t *start)
{
    for (struct list *link = arena->ranges.previous; link != &arena->ranges;
         link = link->previous) {
        struct range *range = range_of(link);
        struct bit_tree *set = count == 1 ? &range->free_frames : &range->free_gigabytes;

        if (!bit_tree_is_empty(set)) {
            *start = mark_taken(range, bit_tree_highest(set) * count, count);
            return true;
        }
    }
    return false;
}

static bool take_claimed(struct frames_claim *claim, uint64_t count, hpa_t *start)
{
    bool taken = false;

    spin_lock(&lock);
    for (unsigned i = 0; i < node_count && !taken; i++) {
        unsigned node = (claim->node + i) % node_count;

        taken = claim->frames[node] >= count && take_highest(&arenas[node], count, start);
        if (taken)
            claim->frames[node] -= count;
    }
    spin_unlock(&lock);
    return taken;
}

hpa_t frames_take(struct frames_claim *claim)
{
    hpa_t frame;
    bool taken = take_claimed(claim, 1, &frame);

    ASSERT(taken);
    return frame;
}

bool frames_take_gigabyte(struct frames_claim *claim, hpa_t *start)
{
    return take_claimed(claim, FRAMES_PER_GIB, start);
}

static hpa_t take_lowest(struct arena *arena)
{
    struct range *range = range_of(arena->ranges.next);

    while (bit_tree_is_empty(&range->free_frames))
        range = range_of(range->link.next);
    arena->unclaimed--;
    return mark_taken(range, bit_tree_lowest(&range->free_frames), 1);
}

bool frames_take_lowest(unsigned node, hpa_t *frame)
{
    spin_lock(&lock);

    bool possible = node < node_count && arenas[node].unclaimed;

    if (possible)
        *frame = take_lowest(&arenas[node]);
    spin_unlock(&lock);
    return possible;
}

static struct range *find_range(uint64_t address, struct arena **arena)
{
    for (*arena = arenas; *arena < arenas + node_count; ++*arena) {
        list_for_each(link, &(*arena)->ranges) {
            if (address >= range_of(link)->start && address < range_of(link)->end)
                return range_of(link);
        }
    }
    panic("%p is freed, but is not a frame", hpa_to_pointer(hpa(address)));
}

void frames_free(hpa_t start, uint64_t size)
{
    struct arena *arena;
    struct range *range = find_range(start.raw, &arena); /* the lists are fixed after boot */

    ASSERT(is_aligned(start.raw | size, FRAME_SIZE) && size <= range->end - start.raw);
    spin_lock(&lock);
    for (uint64_t offset = 0; offset < size; offset += FRAME_SIZE)
        mark_free(range, start.raw + offset);
    arena->unclaimed += size / FRAME_SIZE;
    spin_unlock(&lock);
}

#include "hv/mem/heap.h"

#include "hv/host.h"
#include "hv/lib/list.h"
#include "hv/lib/spinlock.h"
#include "hv/mem/frames.h"

#define FRAME_PAGES (FRAME_SIZE / PAGE_SIZE)
#define WORD_BITS   64

/* A node gets a frame of its own, while others still have room, only if the free pages in the
 * heap's frames are at most this share of RAM. */
#define IDLE_SHARE 10000

/* The first page of a frame or a leftover. A block of FRAME_PAGES is a frame without one. */
struct chunk {
    struct list link; /* in its node's list, unless it is full */
    struct chunk *next_leftover;
    unsigned node;
    unsigned pages, free_pages;
    bool is_leftover;
    uint64_t in_use[FRAME_PAGES / WORD_BITS];
};

static struct spinlock lock;
static struct {
    struct list chunks[MAX_NODES]; /* leftovers, then frames */
    unsigned node_count;
    struct chunk *leftovers;
    uint64_t ram_bytes;
    uint64_t used_pages;
    uint64_t header_pages;
    uint64_t idle_pages; /* free in whole frames */
} heap;

static struct chunk *chunk_of(struct list *link)
{
    return container_of(link, struct chunk, link);
}

static void *page_address(struct chunk *chunk, unsigned page)
{
    return (char *)chunk + page * PAGE_SIZE;
}

static bool is_in_use(const struct chunk *chunk, unsigned page)
{
    return chunk->in_use[page / WORD_BITS] & BIT(page % WORD_BITS);
}

static void enlist(struct chunk *chunk)
{
    if (chunk->is_leftover)
        list_push_front(&heap.chunks[chunk->node], &chunk->link);
    else
        list_push_back(&heap.chunks[chunk->node], &chunk->link);
}

static void mark(struct chunk *chunk, unsigned first, unsigned count, bool in_use)
{
    int freed = in_use ? -(int)count : (int)count;

    for (unsigned page = first; page < first + count; page++) {
        ASSERT(is_in_use(chunk, page) != in_use);
        chunk->in_use[page / WORD_BITS] ^= BIT(page % WORD_BITS);
    }
    if (!chunk->free_pages)
        enlist(chunk);
    chunk->free_pages += freed;
    if (!chunk->free_pages)
        list_remove(&chunk->link);
    if (chunk->pages == FRAME_PAGES)
        heap.idle_pages += freed;
}

static struct chunk *make_chunk(hpa_t start, unsigned pages, unsigned node, bool is_leftover)
{
    struct chunk *chunk = hpa_to_pointer(start);

    *chunk = (struct chunk){
        .node = node,
        .pages = pages,
        .free_pages = pages - 1,
        .is_leftover = is_leftover,
        .in_use = {BIT(0)},
    };
    enlist(chunk);
    heap.header_pages++;
    if (pages == FRAME_PAGES)
        heap.idle_pages += chunk->free_pages;
    return chunk;
}

static void return_chunk(struct chunk *chunk)
{
    list_remove(&chunk->link);
    heap.header_pages--;
    heap.idle_pages -= chunk->free_pages;
    frames_free(hpa_of(chunk), FRAME_SIZE);
}

/* The first page from `page` on that is in use, or that is not; at most chunk->pages. */
static unsigned next_page(const struct chunk *chunk, unsigned page, bool in_use)
{
    for (; page < chunk->pages; page = align_down(page, WORD_BITS) + WORD_BITS) {
        uint64_t word = chunk->in_use[page / WORD_BITS];
        uint64_t matches = (in_use ? word : ~word) >> (page % WORD_BITS);

        if (matches)
            return MIN(page + lowest_bit(matches), chunk->pages);
    }
    return chunk->pages;
}

static void *take_from_chunk(struct chunk *chunk, unsigned count)
{
    for (unsigned end = 0; count <= chunk->free_pages && end < chunk->pages;) {
        unsigned first = next_page(chunk, end, false);

        end = next_page(chunk, first, true);
        if (end - first >= count) {
            mark(chunk, first, count, true);
            return page_address(chunk, first);
        }
    }
    return NULL;
}

static void *take_from_node(unsigned node, unsigned count)
{
    list_for_each(link, &heap.chunks[node]) {
        void *block = take_from_chunk(chunk_of(link), count);

        if (block)
            return block;
    }
    return NULL;
}

static void *take_from_new_frame(unsigned node, unsigned count)
{
    hpa_t frame;

    if (!frames_take_lowest(node, &frame))
        return NULL;
    if (count == FRAME_PAGES)
        return hpa_to_pointer(frame);
    return take_from_chunk(make_chunk(frame, FRAME_PAGES, node, false), count);
}

static void *take(unsigned node, unsigned count)
{
    void *block = take_from_node(node, count);

    if (!block && heap.idle_pages * PAGE_SIZE <= heap.ram_bytes / IDLE_SHARE)
        block = take_from_new_frame(node, count);
    for (unsigned i = 1; !block && i < heap.node_count; i++)
        block = take_from_node((node + i) % heap.node_count, count);
    for (unsigned i = 0; !block && i < heap.node_count; i++)
        block = take_from_new_frame((node + i) % heap.node_count, count);
    return block;
}

static unsigned pages_for(size_t size)
{
    return size ? align_up(size, PAGE_SIZE) / PAGE_SIZE : 1;
}

void *heap_alloc(size_t size, unsigned node, struct account *account)
{
    if (size > FRAME_SIZE || !heap.node_count)
        return NULL;

    unsigned count = pages_for(size);

    spin_lock(&lock);

    void *block = take(node % heap.node_count, count);

    if (block)
        heap.used_pages += count;
    spin_unlock(&lock);
    if (!block)
        return NULL;
    if (account)
        account->bytes += count * PAGE_SIZE;
    host_fill(block, 0, count * PAGE_SIZE);
    return block;
}

static struct chunk *find_chunk(uint64_t address)
{
    for (struct chunk *chunk = heap.leftovers; chunk; chunk = chunk->next_leftover) {
        if (address - hpa_of(chunk).raw < chunk->pages * PAGE_SIZE)
            return chunk;
    }
    return hpa_to_pointer(hpa(align_down(address, FRAME_SIZE)));
}

static void give_back(uint64_t address, unsigned count)
{
    struct chunk *chunk = find_chunk(address);
    unsigned first = (address - hpa_of(chunk).raw) / PAGE_SIZE;

    ASSERT(is_aligned(address, PAGE_SIZE) && first > 0 && first + count <= chunk->pages);
    mark(chunk, first, count, false);
    if (!chunk->is_leftover && chunk->free_pages == chunk->pages - 1)
        return_chunk(chunk);
}

void heap_free(void *pointer, size_t size, struct account *account)
{
    unsigned count = pages_for(size);

    if (!pointer)
        return;
    if (account)
        account->bytes -= count * PAGE_SIZE;
    spin_lock(&lock);
    heap.used_pages -= count;
    if (count == FRAME_PAGES)
        frames_free(hpa_of(pointer), FRAME_SIZE);
    else
        give_back(hpa_of(pointer).raw, count);
    spin_unlock(&lock);
}

struct heap_usage heap_usage(void)
{
    spin_lock(&lock);

    struct heap_usage usage = {
        .used = heap.used_pages * PAGE_SIZE,
        .held = (heap.used_pages + heap.header_pages + heap.idle_pages) * PAGE_SIZE,
    };

    spin_unlock(&lock);
    return usage;
}

void heap_add(hpa_t start, hpa_t end, unsigned node)
{
    unsigned pages = (end.raw - start.raw) / PAGE_SIZE;

    for (; heap.node_count <= node; heap.node_count++)
        list_init(&heap.chunks[heap.node_count]);
    heap.ram_bytes = 0;
    for (unsigned i = 0; i < heap.node_count; i++)
        heap.ram_bytes += frames_usage(i).total;
    if (pages <= 1)
        return;

    struct chunk *chunk = make_chunk(start, pages, node, true);

    chunk->next_leftover = heap.leftovers;
    heap.leftovers = chunk;
}

static void poison_chunk(struct chunk *chunk, uint64_t value)
{
    for (unsigned page = 0; page < chunk->pages; page++) {
        if (!is_in_use(chunk, page))
            host_fill(page_address(chunk, page), value, PAGE_SIZE);
    }
}

void heap_poison(uint64_t value)
{
    spin_lock(&lock);
    for (unsigned node = 0; node < heap.node_count; node++) {
        list_for_each(link, &heap.chunks[node])
            poison_chunk(chunk_of(link), value);
    }
    spin_unlock(&lock);
}

void heap_reset(void)
{
    heap = (typeof(heap)){0};
}

#include "arch/x86/memory.h"

#include "arch/x86/image.h"
#include "arch/x86/mtrr.h"
#include "arch/x86/paging.h"
#include "hv/lib/string.h"
#include "hv/mem/frames.h"
#include "hv/mem/heap.h"

#define LOW_MEMORY_END   MIB
#define CONVENTIONAL_END (640 * KIB)
#define EARLY_MAP_END    (4 * GIB) /* what boot/entry.asm maps */

static const struct ranges *machine_ram;
static struct ranges mapped, unused;
static uint64_t early_bytes;
static bool released;

void memory_init(const struct ranges *ram)
{
    machine_ram = ram;
    mapped = unused = *ram;
    ranges_remove_pages(&unused, 0, LOW_MEMORY_END);
    memory_keep((uintptr_t)image_start, (uintptr_t)image_end);
}

void memory_keep(uint64_t start, uint64_t end)
{
    if (start >= end)
        return;
    ranges_remove_pages(&unused, start, end);
    ranges_add(&mapped, align_down(start, PAGE_SIZE), align_up(end, PAGE_SIZE));
}

static void *allocate_table(struct page_allocator *allocator)
{
    (void)allocator;
    if (released)
        return heap_alloc(PAGE_SIZE, 0, NULL);

    uint64_t page = unused.at[0].start;

    if (!unused.count || page >= EARLY_MAP_END)
        return NULL;
    ranges_remove_pages(&unused, page, page + PAGE_SIZE);
    early_bytes += PAGE_SIZE;
    return memset(hpa_to_pointer(hpa(page)), 0, PAGE_SIZE);
}

void memory_map(void)
{
    static struct page_allocator allocator = {.alloc = allocate_table};

    paging_init(&mapped, &allocator);
}

/* Nested paging obeys the MTRRs too, so no frame may span one of their edges. */
static void release_range(const struct numa *numa, uint64_t start, uint64_t end)
{
    for (uint64_t next; start < end; start = next) {
        unsigned node = numa_node_of_address(numa, start, &next);
        uint64_t edge = mtrr_next_edge(start);

        next = MIN(MIN(next, edge), end);
        frames_add(hpa(start), hpa(next), node);
    }
}

void memory_release(const struct numa *numa)
{
    frames_add(hpa(0), hpa(0), numa->node_count - 1); /* the last nodes may have no memory */
    for (unsigned i = 0; i < unused.count; i++)
        release_range(numa, unused.at[i].start, unused.at[i].end);
    released = true;
}

uint64_t memory_own_bytes(void)
{
    return (uintptr_t)image_end - (uintptr_t)image_start + early_bytes;
}

hpa_t memory_low_page(void)
{
    for (uint64_t page = PAGE_SIZE; page < CONVENTIONAL_END; page += PAGE_SIZE) {
        if (ranges_overlap(machine_ram, page, page + PAGE_SIZE))
            return hpa(page);
    }
    return hpa(0);
}

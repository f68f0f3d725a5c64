#include "arch/x86/paging.h"

#include "arch/x86/image.h"
#include "arch/x86/instructions.h"
#include "arch/x86/mtrr.h"
#include "arch/x86/processor.h"
#include "hv/lib/string.h"
#include "hv/x86/cpu.h"

static struct page_table table;

static void expect_success(enum status status)
{
    if (status != STATUS_OK)
        panic("there is too little memory for the host's page tables");
}

void paging_map(uint64_t address, hpa_t target, uint64_t size, unsigned flags)
{
    expect_success(page_table_map(&table, address, target, size, flags | PAGE_READ | PAGE_GLOBAL));
}

static void map_ram(uint64_t start, uint64_t end)
{
    for (uint64_t next; start < end; start = next) {
        next = MIN(end, mtrr_next_edge(start));
        paging_map(start, hpa(start), next - start, PAGE_WRITE);
    }
}

static void map_image_part(const char *start, const char *end, unsigned flags)
{
    paging_map((uintptr_t)start, hpa_of(start), (uintptr_t)end - (uintptr_t)start, flags);
}

void paging_init(const struct ranges *ram, struct page_allocator *allocator)
{
    bool gigabytes = cpuid(CPUID_EXTENDED_FEATURES, 0).edx & CPUID_EXT_EDX_PAGE1GB;

    expect_success(
        page_table_init(&table, &page_format_host, allocator, gigabytes ? GIB : FRAME_SIZE));
    for (unsigned i = 0; i < ram->count; i++)
        map_ram(MAX(ram->at[i].start, PAGE_SIZE), ram->at[i].end);
    map_image_part(image_start, image_rodata, PAGE_EXECUTE);
    map_image_part(image_rodata, image_data, 0);
    map_image_part(image_data, image_end, PAGE_WRITE);
    write_cr3(page_table_root(&table).raw);
}

static void *map_holes(uint64_t address, uint64_t size, unsigned flags)
{
    uint64_t limit = MIN(processor_address_limit(), RANGES_LIMIT);
    struct page_mapping present;

    if (address < PAGE_SIZE || address >= limit || size > limit - address)
        return NULL;
    for (uint64_t page = align_down(address, PAGE_SIZE); page < address + size; page += PAGE_SIZE) {
        if (!page_table_lookup(&table, page, &present))
            paging_map(page, hpa(page), PAGE_SIZE, flags);
    }
    return hpa_to_pointer(hpa(address));
}

const void *paging_map_firmware(uint64_t address, uint64_t size)
{
    return map_holes(address, size, 0);
}

volatile void *paging_map_device(uint64_t address, uint64_t size)
{
    return map_holes(address, size, PAGE_WRITE | PAGE_UNCACHED);
}

const struct page_table *paging_table(void)
{
    return &table;
}

/* Lifting CR0.WP opens the code to this CPU alone, and needs no flush. */
void paging_patch_text(void *at, const void *bytes, size_t size)
{
    uint64_t cr0 = read_cr0();

    ASSERT((uintptr_t)at >= (uintptr_t)image_start);
    ASSERT((uintptr_t)at + size <= (uintptr_t)image_rodata);
    write_cr0(cr0 & ~CR0_WP);
    memcpy(at, bytes, size);
    write_cr0(cr0);
}

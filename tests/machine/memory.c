/* The host's page tables, and the RAM that it has given to the allocators. */
#include "arch/x86/image.h"
#include "arch/x86/instructions.h"
#include "arch/x86/mtrr.h"
#include "arch/x86/paging.h"
#include "arch/x86/percpu.h"
#include "hv/host.h"
#include "hv/mem/frames.h"
#include "hv/mem/heap.h"
#include "tests/machine/check.h"

#define POISON 0x5452414e534f4d21

extern char __x86_indirect_thunk_r11[];

static bool next_page(uint64_t *cursor, struct page_mapping *page)
{
    return page_table_next(paging_table(), cursor, PAGE_TABLE_SPAN, page);
}

static bool is_mapped(uint64_t address)
{
    struct page_mapping page;

    return page_table_lookup(paging_table(), address, &page);
}

static bool overlaps(uint64_t start, uint64_t size, const void *other, const void *other_end)
{
    return start < (uintptr_t)other_end && start + size > (uintptr_t)other;
}

static void only_code_is_executable_and_only_data_is_writable(void)
{
    struct page_mapping page;
    uint64_t executable = 0;

    CHECK_EQUAL(read_cr3(), page_table_root(paging_table()).raw);
    for (uint64_t cursor = 0; next_page(&cursor, &page);) {
        if (page.flags & PAGE_WRITE)
            CHECK(!overlaps(page.target.raw, page.size, image_start, image_data));
        if (page.flags & PAGE_EXECUTE) {
            CHECK(overlaps(page.target.raw, page.size, image_start, image_rodata));
            executable += page.size;
        }
    }
    CHECK_EQUAL(executable, (uintptr_t)image_rodata - (uintptr_t)image_start);
    CHECK(!is_mapped(0));
}

static void every_stack_lies_between_guards(void)
{
    for (unsigned i = 0; i < host_cpu_count() * STACK_KINDS; i++) {
        uint64_t top = percpu_of(i / STACK_KINDS)->stacks.top[i % STACK_KINDS];
        uint64_t bottom = top - (i % STACK_KINDS ? STACK_EMERGENCY_SIZE : STACK_MAIN_SIZE);

        for (uint64_t page = bottom - 32 * KIB; page <= top; page += PAGE_SIZE)
            CHECK_EQUAL(is_mapped(page), page >= bottom && page < top);
    }
}

static void no_large_page_spans_an_mtrr_edge(void)
{
    struct page_mapping page;

    for (uint64_t cursor = 0; next_page(&cursor, &page);) {
        if (page.size > PAGE_SIZE)
            CHECK(mtrr_next_edge(page.start) >= page.start + page.size);
    }
}

static void check_free_frame(uint64_t frame)
{
    const struct config_file *module = &test_config->vms[0].initrd;
    uint64_t *words = hpa_to_pointer(hpa(frame)), *last = &words[FRAME_SIZE / 8 - 1];

    CHECK(!overlaps(frame, FRAME_SIZE, image_start, image_end));
    CHECK(!overlaps(frame, FRAME_SIZE, module->bytes, module->bytes + module->size));
    CHECK(mtrr_next_edge(frame) >= frame + FRAME_SIZE);
    if (test_config->host.poison)
        CHECK(words[0] == POISON && *last == POISON);

    /* Touching each frame of a large machine would make the emulator find memory for it all. */
    if (frame % (256 * MIB) == 0) {
        *(volatile uint64_t *)last = frame;
        CHECK_EQUAL(*(volatile uint64_t *)last, frame);
    }
    CHECK(is_mapped(frame) && is_mapped((uintptr_t)last));
}

static void free_frames_are_mapped_and_hold_nothing_else(void)
{
    static hpa_t taken[4096];
    unsigned count = 0;

    for (unsigned node = 0; node < frames_node_count(); node++) {
        while (count < ARRAY_SIZE(taken) && frames_take_lowest(node, &taken[count]))
            check_free_frame(taken[count++].raw);
    }
    CHECK(count > 0 && count < ARRAY_SIZE(taken));
    while (count)
        frames_free(taken[--count], FRAME_SIZE);
}

/* boots.py fills the initrd with the bytes 0 to 250, over and over. */
static void modules_survive_the_boot(void)
{
    const struct config_file *module = &test_config->vms[0].initrd;
    size_t intact = 0;

    while (intact < module->size && module->bytes[intact] == intact % 251)
        intact++;
    CHECK(module->size > 0);
    CHECK_EQUAL(intact, module->size);
}

/* The rest of the hypervisor needs 1.5 MiB, and 32 KiB for each CPU, of the promised amount. */
static void host_memory_is_counted_and_small(void)
{
    uint64_t image = host_facts().image_bytes;

    CHECK(image > (uintptr_t)image_end - (uintptr_t)image_start);
    CHECK(image < MIB);
    CHECK(heap_usage().used <= 64 * KIB + (host_cpu_count() - 1) * 64 * KIB);
}

static NOINLINE unsigned answer(void)
{
    return 42;
}

static void thunk_works_before_and_after_it_is_patched(void)
{
    static const uint8_t jmp_r11[] = {0x41, 0xff, 0xe3};
    unsigned (*volatile function)(void) = answer;
    uint64_t cr0 = read_cr0();
    uint8_t original[sizeof(jmp_r11)];

    CHECK_EQUAL(function(), 42);
    memcpy(original, __x86_indirect_thunk_r11, sizeof(original));
    paging_patch_text(__x86_indirect_thunk_r11, jmp_r11, sizeof(jmp_r11));
    CHECK(memcmp(__x86_indirect_thunk_r11, jmp_r11, sizeof(jmp_r11)) == 0);
    CHECK_EQUAL(function(), 42);
    paging_patch_text(__x86_indirect_thunk_r11, original, sizeof(original));
    CHECK_EQUAL(read_cr0(), cr0);
}

const struct test memory_tests[] = {
    TEST(only_code_is_executable_and_only_data_is_writable),
    TEST(every_stack_lies_between_guards),
    TEST(no_large_page_spans_an_mtrr_edge),
    TEST(free_frames_are_mapped_and_hold_nothing_else),
    TEST(modules_survive_the_boot),
    TEST(host_memory_is_counted_and_small),
    TEST(thunk_works_before_and_after_it_is_patched),
    {0},
};

#include "hv/mem/page_table.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/unit/unit.h"

#define RW  (PAGE_READ | PAGE_WRITE)
#define RWX (RW | PAGE_EXECUTE)

#define TARGET (64 * GIB)

static struct page_table table;
static unsigned live_tables;
static unsigned allocations_left;

static void *alloc_table(struct page_allocator *)
{
    if (!allocations_left)
        return NULL;
    allocations_left--;
    live_tables++;
    return memset(aligned_alloc(PAGE_SIZE, PAGE_SIZE), 0, PAGE_SIZE);
}

static void free_table(struct page_allocator *, void *page)
{
    static const uint8_t zeros[PAGE_SIZE];

    assert_int_equal(memcmp(page, zeros, PAGE_SIZE), 0);
    live_tables--;
    free(page);
}

static void begin(const struct page_format *format, uint64_t largest_page)
{
    static struct page_allocator allocator = {alloc_table, free_table};

    live_tables = 0;
    allocations_left = UINT32_MAX;
    assert_int_equal(page_table_init(&table, format, &allocator, largest_page), STATUS_OK);
}

static void end(void)
{
    page_table_destroy(&table);
    assert_int_equal(live_tables, 0);
}

static void map(uint64_t address, uint64_t target, uint64_t size, unsigned flags)
{
    assert_int_equal(page_table_map(&table, address, hpa(target), size, flags), STATUS_OK);
}

static struct page_mapping page_at(uint64_t address)
{
    struct page_mapping page;

    assert_true(page_table_lookup(&table, address, &page));
    return page;
}

/* The entry that is `depth` tables below the root on the way to address 0. */
static uint64_t *first_entry(unsigned depth)
{
    uint64_t *entry = hpa_to_pointer(page_table_root(&table));

    while (depth--)
        entry = hpa_to_pointer(hpa(*entry & BITS(51, 12)));
    return entry;
}

static void entries_are_encoded_as_the_manuals_say(void **)
{
    static const struct {
        const struct page_format *format;
        uint64_t size;
        unsigned flags, depth;
        uint64_t table_bits, leaf_bits;
    } cases[] = {
        {&page_format_ept, PAGE_SIZE, RWX, 3, 0x7, 0x77},
        {&page_format_ept, FRAME_SIZE, RW, 2, 0x7, 0xf3},
        {&page_format_ept, GIB, PAGE_READ | PAGE_ACCESSED | PAGE_DIRTY, 1, 0x7, 0x3f1},
        {&page_format_ept, PAGE_SIZE, RW | PAGE_UNCACHED, 3, 0x7, 0x03},
        {&page_format_npt, PAGE_SIZE, RWX, 3, 0x7, 0x07},
        {&page_format_npt, GIB, RW, 1, 0x7, BIT(63) | 0x87},
        {&page_format_host, FRAME_SIZE, PAGE_READ | PAGE_EXECUTE | PAGE_GLOBAL, 2, 0x3, 0x181},
        {&page_format_host, PAGE_SIZE, RW | PAGE_UNCACHED, 3, 0x3, BIT(63) | 0x1b},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        begin(cases[i].format, GIB);
        map(0, TARGET, cases[i].size, cases[i].flags);
        assert_int_equal(*first_entry(0) & ~BITS(51, 12), cases[i].table_bits);
        assert_int_equal(*first_entry(cases[i].depth), TARGET | cases[i].leaf_bits);
        assert_int_equal(page_at(0).flags, cases[i].flags);
        end();
    }
}

static void mapping_uses_the_largest_pages_that_fit(void **)
{
    uint64_t start = GIB - FRAME_SIZE - PAGE_SIZE;

    begin(&page_format_ept, GIB);
    map(start, TARGET + start, GIB + 2 * (FRAME_SIZE + PAGE_SIZE), RW);
    assert_int_equal(page_at(start).size, PAGE_SIZE);
    assert_int_equal(page_at(GIB - 1).size, FRAME_SIZE);
    assert_int_equal(page_at(GIB).size, GIB);
    assert_int_equal(page_at(2 * GIB).size, FRAME_SIZE);
    assert_int_equal(page_at(2 * GIB + FRAME_SIZE).size, PAGE_SIZE);

    map(8 * GIB, TARGET + FRAME_SIZE, GIB, RW);
    assert_int_equal(page_at(8 * GIB).size, FRAME_SIZE);
    table.largest_page = FRAME_SIZE;
    map(9 * GIB, TARGET, GIB, RW);
    assert_int_equal(page_at(9 * GIB).size, FRAME_SIZE);
    end();
}

static void bad_ranges_are_refused(void **)
{
    begin(&page_format_host, GIB);
    assert_int_equal(page_table_map(&table, 1, hpa(1), PAGE_SIZE, RW), STATUS_INVALID);
    assert_int_equal(page_table_map(&table, 0, hpa(1), PAGE_SIZE, RW), STATUS_INVALID);
    assert_int_equal(page_table_map(&table, 0, hpa(0), 1, RW), STATUS_INVALID);
    assert_int_equal(page_table_map(&table, 0, hpa(0), PAGE_SIZE, PAGE_WRITE), STATUS_INVALID);
    assert_int_equal(page_table_map(&table, 0, hpa(BIT(52) - PAGE_SIZE), 2 * PAGE_SIZE, RW),
                     STATUS_INVALID);
    assert_int_equal(page_table_unmap(&table, PAGE_TABLE_SPAN - PAGE_SIZE, 2 * PAGE_SIZE),
                     STATUS_INVALID);
    assert_int_equal(page_table_split(&table, 0, RW), STATUS_INVALID);
    assert_int_equal(page_table_join(&table, 0, FRAME_SIZE, RW), STATUS_INVALID);
    assert_int_equal(live_tables, 1);
    end();
}

static void walk_reaches_the_last_page_of_the_upper_half(void **)
{
    uint64_t cursor = -PAGE_TABLE_SPAN / 2 | BIT(63), last = -PAGE_SIZE;
    struct page_mapping page;

    begin(&page_format_host, GIB);
    map(last, TARGET, PAGE_SIZE, RW);
    assert_true(page_table_next(&table, &cursor, UINT64_MAX, &page));
    assert_int_equal(page.start, last);
    assert_int_equal(page.target.raw, TARGET);
    assert_false(page_table_next(&table, &cursor, UINT64_MAX, &page));
    end();
}

static void dirty_bit_survives_protect_split_and_join(void **)
{
    const uint64_t ept_dirty = BIT(9);

    begin(&page_format_ept, GIB);
    map(0, TARGET, FRAME_SIZE, RW);
    assert_int_equal(page_table_split(&table, 0, RWX), STATUS_OK);
    first_entry(3)[300] |= ept_dirty;
    assert_int_equal(page_table_join(&table, PAGE_SIZE, FRAME_SIZE, RW), STATUS_OK);
    assert_int_equal(page_at(0).flags, RW | PAGE_DIRTY);
    assert_int_equal(page_table_protect(&table, 0, FRAME_SIZE, PAGE_READ), STATUS_OK);
    assert_int_equal(page_table_split(&table, 0, RWX), STATUS_OK);
    assert_int_equal(page_at(FRAME_SIZE - 1).flags, RWX | PAGE_DIRTY);
    end();
}

static void join_needs_one_aligned_contiguous_range(void **)
{
    uint64_t last = FRAME_SIZE - PAGE_SIZE;

    begin(&page_format_npt, GIB);
    map(0, TARGET + PAGE_SIZE, FRAME_SIZE, RW);
    assert_int_equal(page_table_join(&table, 0, FRAME_SIZE, RW), STATUS_INVALID);
    map(0, TARGET, last, RW);
    assert_int_equal(page_table_join(&table, 0, FRAME_SIZE, RW), STATUS_INVALID);
    map(last, TARGET + last, PAGE_SIZE, RW);
    map(FRAME_SIZE, TARGET + FRAME_SIZE, GIB - FRAME_SIZE, RW);
    assert_int_equal(page_table_join(&table, 0, GIB, RW), STATUS_INVALID);
    assert_int_equal(page_table_join(&table, 0, FRAME_SIZE, RW), STATUS_OK);
    assert_int_equal(page_table_join(&table, 0, GIB, RW), STATUS_OK);
    assert_int_equal(page_at(GIB - 1).size, GIB);
    assert_int_equal(live_tables, 2);
    end();
}

static void *guarded_table;
static volatile enum status join_status;

static void join_under_the_lookup(int)
{
    mprotect(guarded_table, PAGE_SIZE, PROT_READ | PROT_WRITE);
    join_status = page_table_join(&table, 0, FRAME_SIZE, RW);
}

/* A page fault stops the look-up just before its last read, where another CPU could overtake it. */
static void lookup_that_a_join_overtakes_finds_the_page(void **)
{
    struct page_allocator never_frees = {.alloc = alloc_table};
    struct sigaction action = {.sa_handler = join_under_the_lookup}, old;

    begin(&page_format_ept, GIB);
    map(0, TARGET, FRAME_SIZE, RW);
    assert_int_equal(page_table_split(&table, 0, RWX), STATUS_OK);

    struct page_allocator *allocator = table.allocator;

    table.allocator = &never_frees;
    guarded_table = first_entry(3);
    join_status = STATUS_BUSY;
    assert_int_equal(sigaction(SIGSEGV, &action, &old), 0);
    assert_int_equal(mprotect(guarded_table, PAGE_SIZE, PROT_NONE), 0);
    assert_int_equal(page_at(PAGE_SIZE).size, FRAME_SIZE);
    assert_int_equal(sigaction(SIGSEGV, &old, NULL), 0);
    assert_int_equal(join_status, STATUS_OK);
    table.allocator = allocator;
    free_table(allocator, guarded_table);
    end();
}

/* The model: ranges begin and end at fixed edges around the boundaries of every level, so each
 * stretch between two edges has one state. */
#define MIDDLE (512 * GIB)

static const int64_t edges[] = {
    -2 * GIB,
    -GIB - FRAME_SIZE,
    -GIB,
    -FRAME_SIZE - PAGE_SIZE,
    -FRAME_SIZE,
    -PAGE_SIZE,
    0,
    PAGE_SIZE,
    2 * PAGE_SIZE,
    FRAME_SIZE,
    2 * FRAME_SIZE,
    GIB,
    GIB + PAGE_SIZE,
    2 * GIB,
};

#define STRETCHES (ARRAY_SIZE(edges) - 1)

static struct stretch {
    unsigned flags; /* 0 for a hole */
    uint64_t offset;
} model[STRETCHES];

static uint64_t edge(size_t index)
{
    return MIDDLE + edges[index];
}

static void check_address(const struct stretch *expected, uint64_t address)
{
    struct page_mapping page;

    assert_int_equal(page_table_lookup(&table, address, &page), expected->flags != 0);
    assert_true(address - page.start < page.size);
    if (!expected->flags)
        return;
    assert_int_equal(page.flags, expected->flags);
    assert_int_equal(page.target.raw - page.start, expected->offset);
    assert_true(page.size <= table.largest_page && is_aligned(page.target.raw, page.size));
}

static void check_model(uint64_t *seed)
{
    for (size_t i = 0; i < STRETCHES; i++) {
        check_address(&model[i], edge(i));
        check_address(&model[i], edge(i) + random_below(seed, edge(i + 1) - edge(i)));
        check_address(&model[i], edge(i + 1) - 1);
    }
}

static void check_walk(void)
{
    uint64_t cursor = 0, expected = 0, found = 0;
    struct page_mapping page;

    for (size_t i = 0; i < STRETCHES; i++)
        expected += model[i].flags ? edge(i + 1) - edge(i) : 0;
    while (page_table_next(&table, &cursor, PAGE_TABLE_SPAN, &page))
        found += page.size;
    assert_int_equal(found, expected);
}

static enum status change_at_random(uint64_t *seed)
{
    static const uint64_t offsets[] = {TARGET, TARGET + FRAME_SIZE, TARGET + PAGE_SIZE};
    size_t first = random_below(seed, STRETCHES);
    size_t last = first + random_below(seed, STRETCHES - first);
    uint64_t start = edge(first), size = edge(last + 1) - start;
    uint64_t offset = offsets[random_below(seed, size < 8 * MIB ? 3 : 2)];
    unsigned flags = PAGE_READ | (random_next(seed) & (RWX | PAGE_UNCACHED));
    enum {
        MAP,
        UNMAP,
        PROTECT,
        KINDS
    } kind = random_below(seed, KINDS);
    enum status status;

    if (kind == MAP)
        status = page_table_map(&table, start, hpa(start + offset), size, flags);
    else if (kind == UNMAP)
        status = page_table_unmap(&table, start, size);
    else
        status = page_table_protect(&table, start, size, flags);
    for (size_t i = first; i <= last && status == STATUS_OK; i++) {
        if (kind != PROTECT)
            model[i] = (struct stretch){kind == MAP ? flags : 0, offset};
        else if (model[i].flags)
            model[i].flags = flags;
    }
    return status;
}

static void random_changes_match_a_model_even_without_memory(void **)
{
    const struct page_format *formats[] = {&page_format_host, &page_format_ept, &page_format_npt};
    unsigned failures = 0;

    for (uint64_t round = 0; round < 12; round++) {
        uint64_t seed = round;

        begin(formats[round % 3], round % 2 ? GIB : FRAME_SIZE);
        memset(model, 0, sizeof(model));
        for (unsigned i = 0; i < 250; i++) {
            allocations_left = random_below(&seed, 4) ? UINT32_MAX : random_below(&seed, 3);

            enum status status = change_at_random(&seed);

            assert_true(status == STATUS_OK || (status == STATUS_NO_MEMORY && !allocations_left));
            failures += status != STATUS_OK;
            check_model(&seed);
        }
        check_walk();
        assert_int_equal(page_table_unmap(&table, edge(0), edge(STRETCHES) - edge(0)), STATUS_OK);
        assert_int_equal(live_tables, 1);
        end();
    }
    assert_true(failures > 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(entries_are_encoded_as_the_manuals_say),
        cmocka_unit_test(mapping_uses_the_largest_pages_that_fit),
        cmocka_unit_test(bad_ranges_are_refused),
        cmocka_unit_test(walk_reaches_the_last_page_of_the_upper_half),
        cmocka_unit_test(dirty_bit_survives_protect_split_and_join),
        cmocka_unit_test(join_needs_one_aligned_contiguous_range),
        cmocka_unit_test(lookup_that_a_join_overtakes_finds_the_page),
        cmocka_unit_test(random_changes_match_a_model_even_without_memory),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

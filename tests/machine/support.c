/* String functions, range sets and symbols. */
#include "arch/x86/backtrace.h"
#include "arch/x86/ranges.h"
#include "hv/host.h"
#include "hv/lib/addr.h"
#include "tests/machine/check.h"

#define AREA 300

static const size_t sizes[] = {0, 1, 7, 127, 128, 135, 259};

static void number_bytes(uint8_t *area)
{
    for (unsigned i = 0; i < AREA; i++)
        area[i] = i;
}

static void memmove_copies_overlapping_ranges_either_way(void)
{
    static const size_t from = 16, targets[] = {0, 13, 16, 17, 40};
    uint8_t area[AREA];

    for (size_t i = 0; i < ARRAY_SIZE(sizes) * ARRAY_SIZE(targets); i++) {
        size_t size = sizes[i % ARRAY_SIZE(sizes)], to = targets[i / ARRAY_SIZE(sizes)];

        number_bytes(area);
        CHECK(memmove(area + to, area + from, size) == area + to);
        for (size_t at = 0; at < AREA; at++)
            CHECK_EQUAL(area[at], (uint8_t)(at - to < size ? at - to + from : at));
    }
}

static void memset_and_fill_touch_only_their_range(void)
{
    uint8_t area[AREA];
    uint64_t words[4] = {0};

    for (const volatile size_t *size = sizes; size < sizes + ARRAY_SIZE(sizes); size++) {
        number_bytes(area);
        CHECK((memset)(area + 3, -2, *size) == area + 3);
        for (size_t at = 0; at < AREA; at++)
            CHECK_EQUAL(area[at], (uint8_t)(at - 3 < *size ? 0xfe : at));
    }
    host_fill(&words[1], 0x0102030405060708, 16);
    CHECK(!words[0] && words[1] == 0x0102030405060708 && words[2] == words[1] && !words[3]);
}

static void comparisons_are_unsigned_and_stop_in_time(void)
{
    CHECK(memcmp("a\x80", "a\x01", 2) > 0);
    CHECK(memcmp("a\0b", "a\0c", 3) < 0);
    CHECK(strncmp("a\0b", "a\0c", 3) == 0);
    CHECK(strncmp("abc", "abd", 2) == 0);
    CHECK(strcmp("ab", "ab\x80") < 0);
    CHECK_EQUAL(strlen("four"), 4);
}

static void ranges_agree_with_a_bitmap(void)
{
    static struct ranges set;
    uint64_t model = 0, seed = 1;

    for (unsigned step = 0; step < 500; step++) {
        seed = seed * 6364136223846793005 + 1442695040888963407;

        unsigned first = (seed >> 40) % 56, count = (seed >> 50) % 8;
        bool add = seed >> 63;

        (add ? ranges_add : ranges_remove_pages)(&set, first * PAGE_SIZE,
                                                 (first + count) * PAGE_SIZE);
        model = bits_assign(model, (BIT(count) - 1) << first, add);
        CHECK_EQUAL(set.count, __builtin_popcountll(model & ~(model << 1)));
        for (unsigned i = 1; i < set.count; i++)
            CHECK(set.at[i - 1].end < set.at[i].start);
        for (unsigned page = 0; page < 64; page++)
            CHECK_EQUAL(ranges_overlap(&set, page * PAGE_SIZE, (page + 1) * PAGE_SIZE),
                        model >> page & 1);
    }
}

static void full_ranges_lose_the_smallest_and_keep_no_hole(void)
{
    static struct ranges set;

    ranges_add(&set, 0, PAGE_SIZE);
    for (unsigned i = 1; i < RANGES_CAPACITY; i++)
        ranges_add(&set, i * GIB, i * GIB + 4 * MIB);
    ranges_remove_pages(&set, GIB + MIB + 1, GIB + MIB + 2);
    CHECK(!ranges_overlap(&set, GIB + MIB, GIB + MIB + PAGE_SIZE));
    CHECK_EQUAL(ranges_size(&set), (RANGES_CAPACITY - 1) * 4 * MIB - PAGE_SIZE);
}

static void addresses_get_their_functions_names(void)
{
    char chars[128];
    struct text text = text_over(chars, sizeof(chars));

    backtrace_print_symbol(&text.sink, (uintptr_t)addresses_get_their_functions_names);
    backtrace_print_symbol(&text.sink, (uintptr_t)host_fill + 3);
    backtrace_print_symbol(&text.sink, 0x1234);
    CHECK(strcmp(chars, "addresses_get_their_functions_names+0x0host_fill+0x30x1234") == 0);
}

const struct test support_tests[] = {
    TEST(memmove_copies_overlapping_ranges_either_way),
    TEST(memset_and_fill_touch_only_their_range),
    TEST(comparisons_are_unsigned_and_stop_in_time),
    TEST(ranges_agree_with_a_bitmap),
    TEST(full_ranges_lose_the_smallest_and_keep_no_hole),
    TEST(addresses_get_their_functions_names),
    {0},
};

#include "sdk/lib/ranges.h"

#include <string.h>

#include "tests/unit/unit.h"

#define SPACE  200
#define ROUNDS 2000

/* A list, and a flag for each address that it should have. */
struct sample {
    struct range_list list;
    bool has[SPACE];
};

static void add_random(struct sample *sample, uint64_t *seed)
{
    uint64_t start = random_below(seed, SPACE - 8), end = start + random_below(seed, 9);

    transom_ranges_add(&sample->list, start, end);
    memset(sample->has + start, true, end - start);
}

static struct sample random_sample(uint64_t *seed)
{
    struct sample sample = {0};

    assert_int_equal(transom_ranges_init(&sample.list), 0);
    for (uint64_t count = random_below(seed, 60); count; count--)
        add_random(&sample, seed);
    transom_ranges_normalize(&sample.list);
    return sample;
}

static void check_and_free(struct sample *sample)
{
    const struct transom_range *items = sample->list.items;
    bool listed[SPACE] = {0};

    for (size_t i = 0; i < sample->list.count; i++) {
        assert_true(items[i].start < items[i].end && items[i].end <= SPACE);
        assert_true(i == 0 || items[i - 1].end < items[i].start);
        memset(listed + items[i].start, true, items[i].end - items[i].start);
    }
    assert_memory_equal(listed, sample->has, SPACE);
    transom_ranges_free(&sample->list);
}

static void normal_form_is_sorted_and_merged_and_has_the_same_addresses(void **)
{
    uint64_t seed = 1;

    for (unsigned round = 0; round < ROUNDS; round++) {
        struct sample sample = random_sample(&seed);

        check_and_free(&sample);
    }
}

static void list_keeps_its_ranges_as_it_grows(void **)
{
    const uint64_t count = 10000;
    struct range_list list;

    assert_int_equal(transom_ranges_init(&list), 0);
    for (uint64_t i = count; i--;)
        transom_ranges_add(&list, 2 * i, 2 * i + 1);
    transom_ranges_normalize(&list);
    assert_int_equal(list.count, count);
    for (uint64_t i = 0; i < count; i++)
        assert_int_equal(list.items[i].start, 2 * i);
    transom_ranges_free(&list);
}

static void difference_has_what_only_the_first_list_has(void **)
{
    uint64_t seed = 2;

    for (unsigned round = 0; round < ROUNDS; round++) {
        struct sample from = random_sample(&seed), without = random_sample(&seed), result;

        assert_int_equal(transom_ranges_init(&result.list), 0);
        transom_ranges_add_difference(&result.list, &from.list, &without.list);
        for (size_t i = 0; i < SPACE; i++)
            result.has[i] = from.has[i] && !without.has[i];
        check_and_free(&result);
        check_and_free(&from);
        check_and_free(&without);
    }
}

static void clipping_keeps_only_what_is_within_the_bounds(void **)
{
    uint64_t seed = 3;

    for (unsigned round = 0; round < ROUNDS; round++) {
        struct sample sample = random_sample(&seed);
        uint64_t start = random_below(&seed, SPACE);
        uint64_t end = start + 1 + random_below(&seed, SPACE - start);

        transom_ranges_clip(&sample.list, start, end);
        for (size_t i = 0; i < SPACE; i++)
            sample.has[i] &= start <= i && i < end;
        check_and_free(&sample);
    }
}

static void range_is_covered_only_if_all_of_it_is_there(void **)
{
    uint64_t seed = 4;

    for (unsigned round = 0; round < ROUNDS; round++) {
        struct sample sample = random_sample(&seed);
        uint64_t start = random_below(&seed, SPACE - 8), length = 1 + random_below(&seed, 8);

        assert_int_equal(transom_ranges_cover(&sample.list, start, start + length),
                         !memchr(sample.has + start, false, length));
        check_and_free(&sample);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(normal_form_is_sorted_and_merged_and_has_the_same_addresses),
        cmocka_unit_test(list_keeps_its_ranges_as_it_grows),
        cmocka_unit_test(difference_has_what_only_the_first_list_has),
        cmocka_unit_test(clipping_keeps_only_what_is_within_the_bounds),
        cmocka_unit_test(range_is_covered_only_if_all_of_it_is_there),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "hv/lib/scale.h"

#include "tests/unit/unit.h"

/* From the 8254's to a fast TSC's. */
static uint64_t random_rate(uint64_t *seed)
{
    return 1193182 + (random_below(seed, 6 * NS_PER_SECOND) >> random_below(seed, 16));
}

static void conversion_is_never_high_and_loses_one_part_in_its_precision(void **)
{
    uint64_t seed = 1;

    for (unsigned i = 0; i < 20000; i++) {
        uint64_t from = random_rate(&seed), to = random_rate(&seed);
        uint64_t count = random_next(&seed) >> (13 + random_below(&seed, 51));
        uint64_t exact = (unsigned __int128)count * to / from;

        assert_in_range(exact - scale_apply(scale_between(from, to), count), 0,
                        1 + (count >> SCALE_SHIFT));
    }
}

static void inverse_is_the_least_count_that_is_not_early(void **)
{
    uint64_t seed = 2;

    for (unsigned i = 0; i < 20000; i++) {
        uint64_t from = random_rate(&seed), to = random_rate(&seed);
        struct scale scale = scale_between(from, to);
        uint64_t result = random_next(&seed) >> random_below(&seed, 64);
        uint64_t count = scale_invert(scale, result);

        assert_true(count == NEVER || scale_apply(scale, count) >= result);
        assert_true(count == 0 || scale_apply(scale, count - 1) < result);
    }
}

static void what_does_not_fit_is_never(void **)
{
    assert_int_equal(scale_apply(scale_between(1, 2), BIT(63) - 1), UINT64_MAX - 1);
    assert_int_equal(scale_apply(scale_between(1, 2), BIT(63)), NEVER);
    assert_int_equal(scale_invert(scale_between(2, 1), BIT(63)), NEVER);
    assert_int_equal(scale_invert(scale_between(1, 0), 1), NEVER);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(conversion_is_never_high_and_loses_one_part_in_its_precision),
        cmocka_unit_test(inverse_is_the_least_count_that_is_not_early),
        cmocka_unit_test(what_does_not_fit_is_never),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The keeper's history, and both of pagemap's formats, against a flag for each page. */
#include <stdlib.h>

#include "sdk/criu/history.h"
#include "sdk/criu/pagemap.h"
#include "tests/unit/unit.h"

#define PAGES   96
#define PAGE    PAGEMAP_PAGE_SIZE
#define PRESENT (1ULL << 3) /* a category of the scan */

struct pages {
    bool has[PAGES];
    struct transom_range ranges[PAGES];
    size_t count;
};

static void find_ranges(struct pages *pages)
{
    for (uint64_t i = 0; i < PAGES; i++) {
        if (pages->has[i] && (i == 0 || !pages->has[i - 1]))
            pages->ranges[pages->count++].start = i * PAGE;
        if (pages->has[i])
            pages->ranges[pages->count - 1].end = (i + 1) * PAGE;
    }
}

static struct pages random_pages(uint64_t *seed)
{
    struct pages pages = {0};
    uint64_t usual_run = 1 + random_below(seed, PAGES);
    bool inside = random_below(seed, 2);

    for (size_t i = 0; i < PAGES; i++) {
        inside ^= random_below(seed, usual_run) == 0;
        pages.has[i] = inside;
    }
    find_ranges(&pages);
    return pages;
}

static void check_since(const struct history *history, const uint64_t *last, uint64_t since)
{
    struct transom_range ranges[PAGES];
    struct pages expected = {0};

    for (size_t i = 0; i < PAGES; i++)
        expected.has[i] = last[i] > since;
    find_ranges(&expected);
    assert_int_equal(history_since(history, since, ranges), expected.count);
    assert_memory_equal(ranges, expected.ranges, expected.count * sizeof(*ranges));
}

static void history_gives_exactly_the_changes_since_any_earlier_collection(void **)
{
    for (uint64_t run = 0; run < 200; run++) {
        struct history history = {0};
        uint64_t last[PAGES] = {0}, seed = run;

        for (uint64_t now = 1; now <= 12; now++) {
            struct pages changed = random_pages(&seed);

            assert_true(history_add(&history, changed.ranges, changed.count, now));
            assert_in_range(history.count, 0, PAGES);
            for (size_t i = 0; i < PAGES; i++)
                last[i] = changed.has[i] ? now : last[i];
            for (uint64_t since = 0; since <= now; since++)
                check_since(&history, last, since);
        }
        free(history.entries);
    }
}

static void entries_get_the_changes_as_soft_dirty_and_keep_their_other_bits(void **)
{
    for (uint64_t run = 0; run < 2000; run++) {
        uint64_t kernels[PAGES], entries[PAGES], seed = run;
        struct pages changed = random_pages(&seed);
        size_t first = random_below(&seed, PAGES), count = random_below(&seed, PAGES - first + 1);

        for (size_t i = 0; i < PAGES; i++)
            entries[i] = kernels[i] = random_next(&seed);
        pagemap_mark_entries((struct changes){changed.ranges, changed.count}, first * PAGE,
                             entries + first, count);
        for (size_t i = 0; i < PAGES; i++) {
            bool was_read = i >= first && i < first + count;
            uint64_t ours = changed.has[i] ? PAGEMAP_SOFT_DIRTY : 0;

            assert_int_equal(entries[i],
                             was_read ? (kernels[i] & ~PAGEMAP_SOFT_DIRTY) | ours : kernels[i]);
        }
    }
}

/* Like the kernel's, with random soft-dirty bits. */
static size_t scan(const struct pages *present, struct scan_request *request,
                   struct scan_region *found, uint64_t *seed)
{
    size_t count = 0;

    request->walk_end = request->end;
    for (size_t i = 0; i < present->count; i++) {
        uint64_t start = present->ranges[i].start, end = present->ranges[i].end;

        if (end <= request->start)
            continue;
        if (count == request->vec_len) {
            request->walk_end = start;
            break;
        }
        found[count++] = (struct scan_region){start > request->start ? start : request->start, end,
                                              PRESENT | (random_next(seed) & SCAN_SOFT_DIRTY)};
    }
    return count;
}

static void scans_with_any_vector_give_each_present_page_once_with_its_change(void **)
{
    for (uint64_t run = 0; run < 2000; run++) {
        uint64_t seen[PAGES] = {0}, seed = run, room = 1 + random_below(&seed, 16);
        struct pages present = random_pages(&seed), changed = random_pages(&seed);
        struct scan_region found[PAGES], *vector = calloc(room, sizeof(*vector));
        struct scan_request request = {
            .end = PAGES * PAGE, .vec = (uint64_t)vector, .vec_len = room};

        for (; request.start < request.end; request.start = request.walk_end) {
            size_t count = scan(&present, &request, found, &seed);

            count = pagemap_mark_regions((struct changes){changed.ranges, changed.count}, found,
                                         count, &request);
            assert_true(request.walk_end > request.start);
            for (size_t i = 0; i < count; i++) {
                for (uint64_t at = vector[i].start; at < vector[i].end; at += PAGE)
                    seen[at / PAGE] += vector[i].categories;
            }
        }
        for (size_t i = 0; i < PAGES; i++)
            assert_int_equal(seen[i],
                             present.has[i] * (PRESENT | changed.has[i] * SCAN_SOFT_DIRTY));
        free(vector);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(history_gives_exactly_the_changes_since_any_earlier_collection),
        cmocka_unit_test(entries_get_the_changes_as_soft_dirty_and_keep_their_other_bits),
        cmocka_unit_test(scans_with_any_vector_give_each_present_page_once_with_its_change),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

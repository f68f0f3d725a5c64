#include "hv/sched/policy.h"

#include "tests/unit/unit.h"

#define MANY  2000
#define SLICE (4 * NS_PER_MS) /* of the default weight */

static struct policy_queue queue;
static struct task tasks[MANY];
static uint64_t received[MANY];

static int set_up(void **)
{
    policy_init(&queue, NS_PER_SECOND);
    for (unsigned i = 0; i < MANY; i++) {
        tasks[i] = (struct task){.weight = TASK_DEFAULT_WEIGHT};
        received[i] = 0;
    }
    return 0;
}

static void add_first(unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        policy_add(&queue, &tasks[i]);
}

/* Gives the ticks that it ran: `wish`, or what is left of its slice. */
static uint64_t run(struct task *task, uint64_t wish)
{
    uint64_t ticks = MIN(wish, (uint64_t)task->slice_left);

    assert_true(task->slice_left > 0);
    policy_charge(task, ticks);
    received[task - tasks] += ticks;
    return ticks;
}

static void empty_queue_gives_nothing_but_the_previous_task(void **)
{
    assert_null(policy_pick(&queue, NULL));
    add_first(1);
    assert_ptr_equal(policy_pick(&queue, NULL), &tasks[0]);
    policy_charge(&tasks[0], 1000 * SLICE);
    assert_ptr_equal(policy_pick(&queue, &tasks[0]), &tasks[0]);
    assert_int_equal(tasks[0].slice_left, SLICE);
    assert_int_equal(queue.length, 0);
}

static void two_thousand_tasks_share_the_cpu_by_weight(void **)
{
    const unsigned rounds = 10;
    uint64_t seed = 1, total = 0;
    struct task *task = NULL;

    for (unsigned i = 0; i < MANY; i++) {
        tasks[i].weight = 10 + random_below(&seed, 2491);
        total += rounds * SLICE * tasks[i].weight / TASK_DEFAULT_WEIGHT;
    }
    add_first(MANY);
    /* Turns of any length, as a job's steps are. */
    while (total) {
        task = policy_pick(&queue, task);
        total -= run(task, 1 + random_below(&seed, 10 * SLICE));
    }
    for (unsigned i = 0; i < MANY; i++)
        assert_int_equal(received[i], rounds * SLICE * tasks[i].weight / TASK_DEFAULT_WEIGHT);
}

static void slices_are_bounded_whatever_the_weight(void **)
{
    tasks[0].weight = 0;
    tasks[1].weight = UINT32_MAX;
    add_first(2);
    assert_int_equal(tasks[0].slice_left, 400 * NS_PER_US);
    assert_int_equal(tasks[1].slice_left, 100 * NS_PER_MS);
}

static void woken_task_goes_first_and_the_preempted_one_next(void **)
{
    add_first(3);
    run(policy_pick(&queue, NULL), SLICE / 4);
    run(policy_pick(&queue, NULL), SLICE / 4);
    policy_add(&queue, &tasks[0]);
    assert_ptr_equal(policy_pick(&queue, &tasks[1]), &tasks[0]);
    assert_int_equal(tasks[0].slice_left, SLICE - SLICE / 4);
    assert_ptr_equal(policy_pick(&queue, NULL), &tasks[1]);
    assert_ptr_equal(policy_pick(&queue, NULL), &tasks[2]);
}

static void task_that_slept_with_no_time_left_waits_its_turn(void **)
{
    add_first(2);
    run(policy_pick(&queue, NULL), SLICE);
    policy_add(&queue, &tasks[0]);
    assert_ptr_equal(policy_pick(&queue, NULL), &tasks[1]);
}

/* Task 0 never sleeps. The others sleep after each short turn, and are woken at random. */
static void no_pattern_of_waking_starves_a_task(void **)
{
    enum {
        COUNT = 8
    };
    bool asleep[COUNT] = {0};
    uint64_t seed = 2, waited = 0;
    struct task *previous = NULL;

    add_first(COUNT);
    for (unsigned turn = 0; turn < 100000; turn++) {
        struct task *task = policy_pick(&queue, previous);
        uint64_t ticks = run(task, 1 + random_below(&seed, SLICE / 8));

        waited = task == &tasks[0] ? 0 : waited + ticks;
        assert_true(waited <= (COUNT - 1) * SLICE);
        asleep[task - tasks] = task != &tasks[0];
        previous = task == &tasks[0] ? task : NULL;
        for (unsigned i = 1; i < COUNT; i++) {
            if (asleep[i] && random_below(&seed, 2)) {
                asleep[i] = false;
                policy_add(&queue, &tasks[i]);
            }
        }
    }
    for (unsigned i = 1; i < COUNT; i++)
        assert_true(received[i] <= received[0] + SLICE);
}

static void task_given_away_leaves_the_queue(void **)
{
    add_first(2);

    struct task *gone = policy_give_away(&queue), *kept = policy_pick(&queue, NULL);

    assert_non_null(kept);
    assert_ptr_not_equal(gone, kept);
    assert_null(policy_pick(&queue, NULL));
}

static void move_is_advised_only_where_it_narrows_the_gap(void **)
{
    assert_false(policy_should_give(1, 0));
    assert_true(policy_should_give(2, 0));
    assert_false(policy_should_give(5, 4));
    assert_false(policy_should_give(2, 7));
}

#define TEST(name) cmocka_unit_test_setup(name, set_up)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(empty_queue_gives_nothing_but_the_previous_task),
        TEST(two_thousand_tasks_share_the_cpu_by_weight),
        TEST(slices_are_bounded_whatever_the_weight),
        TEST(woken_task_goes_first_and_the_preempted_one_next),
        TEST(task_that_slept_with_no_time_left_waits_its_turn),
        TEST(no_pattern_of_waking_starves_a_task),
        TEST(task_given_away_leaves_the_queue),
        TEST(move_is_advised_only_where_it_narrows_the_gap),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "hv/sched/timer.h"

#include "tests/unit/fake/host.h"
#include "tests/unit/unit.h"

#define CPUS   3
#define TIMERS 200
#define RING   TASK_REQUEST(0)

/* Each timer has a task of its own, which counts as queued, so that a request only sets its bit. */
static struct subject {
    struct task task;
    struct timer timer;
    uint64_t deadline; /* these two are the model */
    unsigned cpu;
} subjects[TIMERS];

static int set_up(void **)
{
    fake_host_reset();
    fake_host.cpu_count = CPUS;
    for (struct subject *subject = subjects; subject < subjects + TIMERS; subject++) {
        *subject = (struct subject){.task.state = TASK_QUEUED, .deadline = NEVER};
        timer_init(&subject->timer, &subject->task, RING);
    }
    return 0;
}

static int tear_down(void **)
{
    for (unsigned i = 0; i < TIMERS; i++)
        timer_set(&subjects[i].timer, NEVER);
    return 0;
}

static void arm(unsigned index, unsigned cpu, uint64_t deadline)
{
    fake_host.cpu_index = subjects[index].cpu = cpu;
    subjects[index].deadline = deadline;
    timer_set(&subjects[index].timer, deadline);
}

static void ring(unsigned cpu, uint64_t now)
{
    fake_host.cpu_index = cpu;
    fake_host.now = now;
    fake_host.cpus[cpu].alarm = NEVER;
    timer_interrupt();
}

static bool has_expired(unsigned index)
{
    return task_take_requests(&subjects[index].task) == RING;
}

static void timer_expires_once_and_not_early(void **)
{
    arm(0, 0, 100);
    ring(0, 99);
    assert_false(has_expired(0));
    assert_int_equal(fake_host.cpus[0].alarm, 100);
    ring(0, 100);
    assert_true(has_expired(0));
    assert_int_equal(fake_host.cpus[0].alarm, NEVER);
    ring(0, 200);
    assert_false(has_expired(0));
}

static void alarm_follows_the_earliest_timer(void **)
{
    arm(0, 0, 300);
    arm(1, 0, 100);
    assert_int_equal(fake_host.cpus[0].alarm, 100);
    arm(1, 0, 400);
    assert_int_equal(fake_host.cpus[0].alarm, 300);
    arm(0, 0, NEVER);
    assert_int_equal(fake_host.cpus[0].alarm, 400);
    arm(1, 0, NEVER);
    assert_int_equal(fake_host.cpus[0].alarm, NEVER);
}

static void timer_set_from_another_cpu_moves_there(void **)
{
    arm(0, 0, 100);
    arm(0, 1, 100);
    ring(0, 100);
    assert_false(has_expired(0));
    ring(1, 100);
    assert_true(has_expired(0));
}

static void ring_and_compare(unsigned cpu, uint64_t now)
{
    ring(cpu, now);
    for (unsigned i = 0; i < TIMERS; i++) {
        bool due = subjects[i].cpu == cpu && subjects[i].deadline <= now;

        assert_int_equal(has_expired(i), due);
        if (due)
            subjects[i].deadline = NEVER;
    }
}

static void heap_agrees_with_a_plain_list(void **)
{
    uint64_t seed = 1, now = 0;

    for (unsigned step = 0; step < 10000; step++) {
        unsigned cpu = random_below(&seed, CPUS), index = random_below(&seed, TIMERS);
        unsigned choice = random_below(&seed, 10);

        /* Coarse deadlines, so that many are equal. */
        if (choice < 7)
            arm(index, cpu, align_down(now + random_below(&seed, 2000), 16));
        else if (choice < 8)
            arm(index, cpu, NEVER);
        else
            ring_and_compare(cpu, now += random_below(&seed, 40));

        for (unsigned i = 0; i < TIMERS; i++)
            assert_true(fake_host.cpus[subjects[i].cpu].alarm <= subjects[i].deadline);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(timer_expires_once_and_not_early),
        TEST(alarm_follows_the_earliest_timer),
        TEST(timer_set_from_another_cpu_moves_there),
        TEST(heap_agrees_with_a_plain_list),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* One thread plays all CPUs. What another CPU does meanwhile happens inside a task's turn, or
 * inside host_idle(). threads.c has the true races. */
#include "hv/sched/sched.h"

#include "hv/sched/timer.h"
#include "tests/unit/fake/host.h"
#include "tests/unit/unit.h"

#define WORKERS 2000
#define WAKE    TASK_REQUEST(0)
#define NOWHERE MAX_CPUS
#define SLICE   (4 * NS_PER_MS)

static struct worker {
    struct task task;
    enum task_result result;
    void (*meanwhile)(struct worker *worker); /* in its next turn, after its last look */
    unsigned turns, evictions, exits;
    unsigned loaded_on;
    uint64_t ticks;
} workers[WORKERS];

static struct worker *worker_of(struct task *task)
{
    return container_of(task, struct worker, task);
}

static void spin_until_the_alarm(struct worker *worker)
{
    uint64_t *alarm = &fake_host.cpus[fake_host.cpu_index].alarm;

    if (*alarm == NEVER)
        return;
    worker->ticks += *alarm - fake_host.now;
    fake_host.now = *alarm;
    *alarm = NEVER;
    timer_interrupt();
    assert_true(task_is_preempted(&worker->task));
}

static enum task_result run(struct task *task)
{
    struct worker *worker = worker_of(task);
    void (*meanwhile)(struct worker *) = worker->meanwhile;

    assert_false(task_is_preempted(task));
    assert_true(worker->loaded_on == NOWHERE || worker->loaded_on == fake_host.cpu_index);
    worker->loaded_on = fake_host.cpu_index;
    worker->turns++;
    worker->meanwhile = NULL;
    task_take_requests(task);
    if (meanwhile)
        meanwhile(worker);
    else if (worker->result == TASK_AGAIN)
        spin_until_the_alarm(worker);
    return worker->result;
}

static void evict(struct task *task)
{
    struct worker *worker = worker_of(task);

    assert_true(worker->loaded_on == NOWHERE || worker->loaded_on == fake_host.cpu_index);
    worker->loaded_on = NOWHERE;
    worker->evictions++;
}

static void exited(struct task *task)
{
    worker_of(task)->exits++;
}

static void turn_on(unsigned cpu)
{
    unsigned caller = fake_host.cpu_index;

    fake_host.cpu_index = cpu;
    sched_turn();
    fake_host.cpu_index = caller;
}

static void wake_from(unsigned cpu, struct worker *worker)
{
    unsigned caller = fake_host.cpu_index;

    fake_host.cpu_index = cpu;
    task_request(&worker->task, WAKE);
    fake_host.cpu_index = caller;
}

/* All workers start blocked, on CPU 0. */
static void boot(unsigned cpus, enum task_result result)
{
    static const struct task_ops ops = {.run = run, .evict = evict, .exited = exited};

    fake_host_reset();
    fake_host.cpu_count = cpus;
    sched_init();
    for (unsigned i = 0; i < WORKERS; i++) {
        workers[i] = (struct worker){.result = result, .loaded_on = NOWHERE};
        task_init(&workers[i].task, &ops, 0);
    }
}

static void wake_first(unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        wake_from(0, &workers[i]);
}

static void blocked_task_runs_once_for_any_number_of_requests(void **)
{
    boot(1, TASK_BLOCK);
    turn_on(0);
    assert_int_equal(workers[0].turns, 0);
    wake_first(1);
    wake_first(1);
    turn_on(0);
    turn_on(0);
    assert_int_equal(workers[0].turns, 1);
    assert_int_equal(fake_host.cpus[0].idles, 2);
    assert_int_equal(fake_host.cpus[0].kicks, 0);
}

static void waking_from_another_cpu_kicks_the_tasks_own(void **)
{
    boot(2, TASK_BLOCK);
    wake_from(1, &workers[0]);
    assert_int_equal(fake_host.cpus[0].kicks, 1);
    turn_on(0);
    assert_int_equal(workers[0].turns, 1);
}

static void request_again_from_cpu_1(struct worker *worker)
{
    wake_from(1, worker);
}

static void request_just_before_blocking_is_not_lost(void **)
{
    boot(2, TASK_BLOCK);
    workers[0].meanwhile = request_again_from_cpu_1;
    wake_first(1);
    turn_on(0);
    assert_int_equal(fake_host.cpus[0].kicks, 1);
    turn_on(0);
    assert_int_equal(workers[0].turns, 2);
    assert_int_equal(workers[0].task.state, TASK_BLOCKED);
}

static void wake_the_next_and_be_preempted(struct worker *worker)
{
    wake_from(0, worker + 1);
    assert_true(task_is_preempted(&worker->task));
}

static void preemption_alone_does_not_keep_a_task_awake(void **)
{
    boot(1, TASK_BLOCK);
    workers[0].meanwhile = wake_the_next_and_be_preempted;
    wake_first(1);
    turn_on(0);
    assert_int_equal(workers[0].task.state, TASK_BLOCKED);
}

static void task_that_has_exited_never_runs_again(void **)
{
    boot(2, TASK_EXIT);
    workers[0].meanwhile = request_again_from_cpu_1;
    wake_first(1);
    turn_on(0);
    wake_first(1);
    turn_on(0);
    assert_int_equal(workers[0].turns, 1);
    assert_int_equal(workers[0].exits, 1);
}

static void interrupts_get_in_between_the_steps_of_a_lone_job(void **)
{
    boot(1, TASK_AGAIN);
    wake_first(1);
    for (unsigned turn = 1; turn <= 3; turn++) {
        turn_on(0);
        assert_int_equal(fake_host.cpus[0].interrupt_windows, turn);
    }
}

static void expect_no_alarm(struct worker *)
{
    assert_int_equal(fake_host.cpus[0].alarm, NEVER);
}

static void task_gets_a_tick_only_while_another_waits(void **)
{
    boot(1, TASK_AGAIN);
    workers[1].result = TASK_BLOCK;
    wake_first(2);
    turn_on(0);
    assert_int_equal(workers[0].ticks, SLICE);
    turn_on(0);
    workers[0].meanwhile = expect_no_alarm;
    turn_on(0);
    assert_int_equal(workers[0].turns, 2);
}

static void tasks_on_one_cpu_get_time_by_weight(void **)
{
    boot(1, TASK_AGAIN);
    workers[1].task.weight = 300;
    wake_first(2);
    for (unsigned i = 0; i < 100; i++)
        turn_on(0);
    assert_int_equal(workers[0].ticks, 50 * SLICE);
    assert_int_equal(workers[1].ticks, 150 * SLICE);
}

static void let_cpu_0_choose(void)
{
    fake_host.on_idle = NULL;
    turn_on(0);
}

static void idle_cpu_asks_a_crowded_one_and_gets_an_evicted_task(void **)
{
    /* The last CPU, so that the set of idle ones needs all its words. */
    const unsigned last = MAX_CPUS - 1;

    boot(MAX_CPUS, TASK_AGAIN);
    /* The CPUs that CPU 0 compares itself with first are busy. */
    for (unsigned cpu = 1; cpu <= 2; cpu++) {
        workers[1 + cpu].task.cpu = cpu;
        wake_from(0, &workers[1 + cpu]);
    }
    wake_first(2);
    turn_on(0);
    turn_on(0);
    assert_int_equal(workers[0].loaded_on, 0);

    fake_host.on_idle = let_cpu_0_choose;
    turn_on(last);
    assert_int_equal(fake_host.cpus[0].kicks, 1);
    assert_int_equal(fake_host.cpus[last].kicks, 1);
    turn_on(last);
    assert_int_equal(workers[0].loaded_on + workers[1].loaded_on, last);
    assert_int_equal(workers[0].evictions + workers[1].evictions, 1);
}

static void lone_task_stays_where_it_is(void **)
{
    boot(2, TASK_AGAIN);
    wake_first(1);
    fake_host.on_idle = let_cpu_0_choose;
    turn_on(1);
    assert_int_equal(workers[0].loaded_on, 0);
    assert_int_equal(workers[0].evictions, 0);
}

static unsigned all_evictions(void)
{
    unsigned sum = 0;

    for (unsigned i = 0; i < WORKERS; i++)
        sum += workers[i].evictions;
    return sum;
}

static void run_rounds(unsigned rounds)
{
    for (unsigned turn = 0; turn < rounds * fake_host.cpu_count; turn++)
        turn_on(turn % fake_host.cpu_count);
}

static void two_thousand_tasks_spread_evenly_and_then_stay(void **)
{
    enum {
        CPUS = 48
    };
    unsigned load[CPUS] = {0};

    boot(CPUS, TASK_AGAIN);
    wake_first(WORKERS);
    run_rounds(200);
    for (unsigned i = 0; i < WORKERS; i++) {
        assert_int_not_equal(workers[i].turns, 0);
        load[workers[i].task.cpu]++;
    }
    for (unsigned cpu = 0; cpu < CPUS; cpu++)
        assert_in_range(load[cpu], WORKERS / CPUS, WORKERS / CPUS + 1);

    unsigned evictions = all_evictions();

    run_rounds(2 * CPUS);
    assert_int_equal(all_evictions(), evictions);
}

static void new_tasks_go_round_the_cpus(void **)
{
    boot(5, TASK_BLOCK);

    unsigned first = sched_next_cpus(3);

    assert_int_equal(sched_next_cpus(4), (first + 3) % 5);
    assert_int_equal(sched_next_cpus(1), (first + 7) % 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blocked_task_runs_once_for_any_number_of_requests),
        cmocka_unit_test(waking_from_another_cpu_kicks_the_tasks_own),
        cmocka_unit_test(request_just_before_blocking_is_not_lost),
        cmocka_unit_test(preemption_alone_does_not_keep_a_task_awake),
        cmocka_unit_test(task_that_has_exited_never_runs_again),
        cmocka_unit_test(interrupts_get_in_between_the_steps_of_a_lone_job),
        cmocka_unit_test(task_gets_a_tick_only_while_another_waits),
        cmocka_unit_test(tasks_on_one_cpu_get_time_by_weight),
        cmocka_unit_test(idle_cpu_asks_a_crowded_one_and_gets_an_evicted_task),
        cmocka_unit_test(lone_task_stays_where_it_is),
        cmocka_unit_test(two_thousand_tasks_spread_evenly_and_then_stay),
        cmocka_unit_test(new_tasks_go_round_the_cpus),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

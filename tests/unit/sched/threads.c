/* The scheduler on a host whose CPUs are threads. Tasks pass tokens to each other and sleep in
 * between. The run ends when all CPUs sleep, so a lost wake-up shows as a token left lying. */
#include <pthread.h>

#include "hv/host.h"
#include "hv/sched/sched.h"
#include "tests/unit/unit.h"

/* More would mostly spin for locks whose holders Linux has preempted. */
#define CPUS    2
#define RUNNERS 5
#define TOKENS  3
#define PASSES  30000
#define WAKE    TASK_REQUEST(0)
#define NOWHERE CPUS

static _Thread_local unsigned this_cpu;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t change = PTHREAD_COND_INITIALIZER;
static bool kicked[CPUS], asleep[CPUS];
static _Atomic bool all_asleep;

unsigned host_cpu_count(void)
{
    return CPUS;
}

unsigned host_cpu_index(void)
{
    return this_cpu;
}

uint64_t host_now(void)
{
    static _Thread_local uint64_t now;

    return now += 100 * NS_PER_US;
}

uint64_t host_ticks_per_second(void)
{
    return NS_PER_SECOND;
}

/* No turn is long enough to need it. */
void host_set_alarm(uint64_t)
{
}

void host_kick(unsigned cpu)
{
    pthread_mutex_lock(&lock);
    kicked[cpu] = true;
    asleep[cpu] = false;
    pthread_cond_broadcast(&change);
    pthread_mutex_unlock(&lock);
}

void host_take_interrupts(void)
{
    pthread_mutex_lock(&lock);
    kicked[this_cpu] = false;
    pthread_mutex_unlock(&lock);
}

void host_idle(void)
{
    unsigned sleepers = 0;

    pthread_mutex_lock(&lock);
    asleep[this_cpu] = !kicked[this_cpu];
    for (unsigned cpu = 0; cpu < CPUS; cpu++)
        sleepers += asleep[cpu];
    if (sleepers == CPUS) {
        all_asleep = true;
        pthread_cond_broadcast(&change);
    }
    while (asleep[this_cpu] && !all_asleep)
        pthread_cond_wait(&change, &lock);
    kicked[this_cpu] = false;
    pthread_mutex_unlock(&lock);
}

static struct runner {
    struct task task;
    _Atomic unsigned tokens;
    _Atomic bool running;
    unsigned loaded_on;
    uint64_t seed;
} runners[RUNNERS];

static _Atomic unsigned passes;

static void give_token(struct runner *runner)
{
    runner->tokens++;
    task_request(&runner->task, WAKE);
}

static enum task_result run(struct task *task)
{
    struct runner *runner = container_of(task, struct runner, task);

    ASSERT(!atomic_exchange(&runner->running, true));
    ASSERT(runner->loaded_on == NOWHERE || runner->loaded_on == this_cpu);
    runner->loaded_on = this_cpu;
    task_take_requests(task);
    for (unsigned tokens = atomic_exchange(&runner->tokens, 0); tokens; tokens--) {
        if (++passes <= PASSES)
            give_token(&runners[random_below(&runner->seed, RUNNERS)]);
    }
    runner->running = false;
    return TASK_BLOCK;
}

static void evict(struct task *task)
{
    struct runner *runner = container_of(task, struct runner, task);

    ASSERT(!runner->running && (runner->loaded_on == NOWHERE || runner->loaded_on == this_cpu));
    runner->loaded_on = NOWHERE;
}

static void *run_cpu(void *index)
{
    this_cpu = (uintptr_t)index;
    while (!all_asleep)
        sched_turn();
    return NULL;
}

static void no_wake_up_is_lost_between_real_threads(void **)
{
    static const struct task_ops ops = {.run = run, .evict = evict};
    pthread_t threads[CPUS];

    sched_init();
    for (unsigned i = 0; i < RUNNERS; i++) {
        runners[i] = (struct runner){.loaded_on = NOWHERE, .seed = i};
        task_init(&runners[i].task, &ops, sched_next_cpus(1));
    }
    for (unsigned i = 0; i < TOKENS; i++)
        give_token(&runners[i]);
    for (uintptr_t cpu = 0; cpu < CPUS; cpu++)
        assert_int_equal(pthread_create(&threads[cpu], NULL, run_cpu, (void *)cpu), 0);
    for (unsigned cpu = 0; cpu < CPUS; cpu++)
        pthread_join(threads[cpu], NULL);
    assert_int_equal(passes, PASSES + TOKENS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_wake_up_is_lost_between_real_threads)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "hv/sched/sched.h"

#include "hv/host.h"
#include "hv/lib/limits.h"
#include "hv/lib/spinlock.h"
#include "hv/sched/policy.h"
#include "hv/sched/timer.h"

#define NO_CPU MAX_CPUS

struct run_queue {
    _Alignas(CACHE_LINE) struct spinlock lock;
    struct policy_queue waiting;
    struct task *current;  /* stays set between turns while it has more to do */
    _Atomic unsigned load; /* runnable tasks; others read it without the lock */
    /* Only this queue's own CPU uses these two. */
    struct timer slice;
    unsigned neighbour; /* whose load was last compared with ours */
};

struct cpu_set {
    _Atomic uint64_t words[MAX_CPUS / 64];
};

static struct run_queue queues[MAX_CPUS];

/* A CPU joins one of these and then looks at the other, so of an idle CPU and a crowded one, at
 * least one sees the other. */
static struct cpu_set idle_cpus, crowded_cpus;

static void set_membership(struct cpu_set *set, unsigned cpu, bool member)
{
    _Atomic uint64_t *word = &set->words[cpu / 64];

    /* All CPUs share the cache line, so write only a change. */
    if (!!(*word & BIT(cpu % 64)) == member)
        return;
    if (member)
        atomic_fetch_or(word, BIT(cpu % 64));
    else
        atomic_fetch_and(word, ~BIT(cpu % 64));
}

/* Takes a member out, so that no other CPU picks the same one. */
static unsigned claim_member(struct cpu_set *set)
{
    for (unsigned first = 0; first < host_cpu_count(); first += 64) {
        _Atomic uint64_t *word = &set->words[first / 64];

        for (uint64_t members = *word; members; members = *word) {
            unsigned bit = lowest_bit(members);

            if (atomic_fetch_and(word, ~BIT(bit)) & BIT(bit))
                return first + bit;
        }
    }
    return NO_CPU;
}

/* Makes `cpu` choose again. Releases its queue's lock. */
static void reschedule_and_unlock(unsigned cpu)
{
    struct run_queue *queue = &queues[cpu];

    if (queue->current)
        atomic_fetch_or(&queue->current->requests, TASK_PREEMPT);
    spin_unlock(&queue->lock);
    if (cpu != host_cpu_index())
        host_kick(cpu);
}

static void enqueue_and_unlock(unsigned cpu, struct task *task)
{
    task->state = TASK_QUEUED;
    policy_add(&queues[cpu].waiting, task);
    queues[cpu].load++;
    reschedule_and_unlock(cpu);
}

static NOINLINE void wake(struct task *task)
{
    unsigned cpu = task->cpu;

    spin_lock(&queues[cpu].lock);
    /* If either has changed, the task has been woken since, and sees the request. */
    if (task->state == TASK_BLOCKED && task->cpu == cpu)
        enqueue_and_unlock(cpu, task);
    else
        spin_unlock(&queues[cpu].lock);
}

void task_init(struct task *task, const struct task_ops *ops, unsigned cpu)
{
    task->ops = ops;
    task->cpu = cpu;
    task->weight = TASK_DEFAULT_WEIGHT;
    task->requests = 0;
    task->state = TASK_BLOCKED;
}

void task_request(struct task *task, uint32_t bits)
{
    /* We set the bits and then read the state; end_turn() does the opposite. */
    atomic_fetch_or(&task->requests, bits);

    enum task_state state = task->state;
    unsigned cpu = task->cpu;

    if (state == TASK_BLOCKED)
        wake(task);
    else if (state == TASK_RUNNING && cpu != host_cpu_index())
        host_kick(cpu);
}

static unsigned choose_receiver(struct run_queue *queue)
{
    unsigned cpu = claim_member(&idle_cpus);

    if (cpu != NO_CPU)
        return cpu;
    /* One CPU a turn, so that the cost does not grow with the machine. */
    queue->neighbour = (queue->neighbour + 1) % host_cpu_count();
    return policy_should_give(queue->load, queues[queue->neighbour].load) ? queue->neighbour
                                                                          : NO_CPU;
}

/* Called with the lock held, which it drops meanwhile. */
static void share_load(struct run_queue *queue, unsigned self)
{
    while (queue->load > 1) {
        set_membership(&crowded_cpus, self, true);

        unsigned cpu = choose_receiver(queue);

        if (cpu == NO_CPU)
            return;

        /* It stays TASK_QUEUED on the way, so nobody wakes it. */
        struct task *task = policy_give_away(&queue->waiting);

        queue->load--;
        spin_unlock(&queue->lock);
        if (task->ops->evict)
            task->ops->evict(task);
        spin_lock(&queues[cpu].lock);
        task->cpu = cpu;
        enqueue_and_unlock(cpu, task);
        spin_lock(&queue->lock);
    }
    set_membership(&crowded_cpus, self, false);
}

static struct task *begin_turn(struct run_queue *queue, unsigned self)
{
    spin_lock(&queue->lock);
    share_load(queue, self);
    if (queue->current)
        queue->current->state = TASK_QUEUED;

    struct task *task = policy_pick(&queue->waiting, queue->current);
    bool others_wait = queue->load > 1;

    queue->current = task;
    if (task) {
        task->turn_start = host_now();
        task->state = TASK_RUNNING;
        atomic_fetch_and(&task->requests, ~TASK_PREEMPT);
    }
    spin_unlock(&queue->lock);

    /* A task that has the CPU to itself gets no tick. */
    if (task && others_wait) {
        timer_init(&queue->slice, task, TASK_PREEMPT);
        timer_set(&queue->slice, task->turn_start + task->slice_left);
    }
    return task;
}

static void end_turn(struct run_queue *queue, struct task *task, enum task_result result)
{
    uint64_t ran = host_now() - task->turn_start;

    timer_set(&queue->slice, NEVER);
    spin_lock(&queue->lock);
    policy_charge(task, ran);
    if (result != TASK_AGAIN) {
        task->state = result == TASK_EXIT ? TASK_DEAD : TASK_BLOCKED;
        if (result == TASK_BLOCK && (task->requests & ~TASK_PREEMPT)) {
            task->state = TASK_RUNNING;
        } else {
            queue->current = NULL;
            queue->load--;
        }
    }
    spin_unlock(&queue->lock);
    if (result == TASK_EXIT)
        task->ops->exited(task);
}

static void idle(unsigned self)
{
    set_membership(&idle_cpus, self, true);

    unsigned crowded = claim_member(&crowded_cpus);

    if (crowded != NO_CPU) {
        spin_lock(&queues[crowded].lock);
        reschedule_and_unlock(crowded);
    }
    host_idle();
    set_membership(&idle_cpus, self, false);
}

void sched_init(void)
{
    for (unsigned cpu = 0; cpu < host_cpu_count(); cpu++) {
        queues[cpu] = (struct run_queue){.neighbour = cpu};
        policy_init(&queues[cpu].waiting, host_ticks_per_second());
    }
}

unsigned sched_next_cpus(unsigned count)
{
    static _Atomic unsigned next;

    return atomic_fetch_add(&next, count) % host_cpu_count();
}

void sched_turn(void)
{
    unsigned self = host_cpu_index();
    struct run_queue *queue = &queues[self];

    /* A job that runs turn after turn lets none in otherwise. */
    host_take_interrupts();

    struct task *task = begin_turn(queue, self);

    if (task)
        end_turn(queue, task, task->ops->run(task));
    else
        idle(self);
}

#include "hv/sched/timer.h"

#include "hv/host.h"
#include "hv/lib/limits.h"
#include "hv/lib/spinlock.h"

/* A pairing heap. `previous` is a timer's left sibling, or its parent if it has none. */
struct timer_queue {
    _Alignas(CACHE_LINE) struct spinlock lock;
    struct timer *first;
};

static struct timer_queue queues[MAX_CPUS];

/* Joins two heaps, neither empty. */
static struct timer *meld(struct timer *a, struct timer *b)
{
    struct timer *parent = b->deadline < a->deadline ? b : a;
    struct timer *child = parent == a ? b : a;

    child->sibling = parent->child;
    if (child->sibling)
        child->sibling->previous = child;
    child->previous = parent;
    parent->child = child;
    return parent;
}

/* Makes one heap of a timer's children: in pairs from the left, then from the right. */
static struct timer *meld_children(struct timer *next)
{
    struct timer *pairs = NULL;

    while (next) {
        struct timer *a = next, *b = next->sibling;

        next = b ? b->sibling : NULL;
        if (b)
            a = meld(a, b);
        a->sibling = pairs;
        pairs = a;
    }

    struct timer *heap = pairs;

    for (next = heap ? heap->sibling : NULL; next; next = pairs) {
        pairs = next->sibling;
        heap = meld(heap, next);
    }
    return heap;
}

static void take_out(struct timer_queue *queue, struct timer *timer)
{
    struct timer *children = timer->child ? meld_children(timer->child) : NULL;

    if (timer == queue->first) {
        queue->first = children;
        return;
    }
    if (timer->previous->child == timer)
        timer->previous->child = timer->sibling;
    else
        timer->previous->sibling = timer->sibling;
    if (timer->sibling)
        timer->sibling->previous = timer->previous;
    if (children)
        queue->first = meld(queue->first, children);
}

static void set_alarm(const struct timer_queue *queue)
{
    host_set_alarm(queue->first ? queue->first->deadline : NEVER);
}

/* Returns whether it was the next to expire on `queue`. */
static bool cancel(struct timer_queue *queue, struct timer *timer)
{
    spin_lock(&queue->lock);

    bool was_first = queue->first == timer;

    /* It may have expired while we waited for the lock. */
    if (timer->queue) {
        take_out(queue, timer);
        atomic_store_explicit(&timer->queue, NULL, memory_order_relaxed);
    }
    spin_unlock(&queue->lock);
    return was_first;
}

void timer_init(struct timer *timer, struct task *task, uint32_t request)
{
    *timer = (struct timer){.task = task, .request = request};
}

void timer_set(struct timer *timer, uint64_t deadline)
{
    struct timer_queue *here = &queues[host_cpu_index()], *old = timer->queue;
    /* Another CPU's alarm is left as it is, and rings for nothing. */
    bool alarm_moves = old && cancel(old, timer) && old == here;

    if (deadline == NEVER && !alarm_moves)
        return;

    spin_lock(&here->lock);
    if (deadline != NEVER) {
        timer->deadline = deadline;
        timer->child = NULL;
        atomic_store_explicit(&timer->queue, here, memory_order_relaxed);
        here->first = here->first ? meld(here->first, timer) : timer;
    }
    if (alarm_moves || here->first == timer)
        set_alarm(here);
    spin_unlock(&here->lock);
}

void timer_interrupt(void)
{
    struct timer_queue *queue = &queues[host_cpu_index()];
    uint64_t now = host_now();

    spin_lock(&queue->lock);
    while (queue->first && queue->first->deadline <= now) {
        struct timer *timer = queue->first;

        take_out(queue, timer);
        task_request(timer->task, timer->request);
        /* Last, since an owner that sees NULL may free the timer and its task. */
        atomic_store_explicit(&timer->queue, NULL, memory_order_release);
    }
    if (queue->first)
        set_alarm(queue);
    spin_unlock(&queue->lock);
}

/* Tickless timers. Expiry only makes a request of a task, so a timer's work is charged to its owner
 * and no callback runs under a timer lock. Each CPU has a queue with its own lock; a timer's owner
 * makes one call on it at a time. */
#pragma once

#include "hv/sched/task.h"

struct timer_queue;

struct timer {
    uint64_t deadline;
    struct task *task;
    uint32_t request;
    struct timer_queue *_Atomic queue; /* NULL unless armed */
    struct timer *child, *sibling, *previous;
};

void timer_init(struct timer *timer, struct task *task, uint32_t request);

/* Arms it on this CPU for a time in host ticks, in place of its last deadline. NEVER cancels it;
 * after that returns, the timer makes no request. */
void timer_set(struct timer *timer, uint64_t deadline);

static inline bool timer_is_set(const struct timer *timer)
{
    return timer->queue;
}

/* The host's alarm has rung on this CPU. */
void timer_interrupt(void);

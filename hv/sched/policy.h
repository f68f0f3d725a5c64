/* The scheduling policy: plain time slicing. These functions only decide. They read no clock, take
 * no lock and touch no CPU, so that a test can drive them and a researcher can replace them. */
#pragma once

#include "hv/sched/task.h"

/* The tasks that wait for one CPU. */
struct policy_queue {
    struct list tasks;
    unsigned length;
    uint64_t base_slice; /* in host ticks, for the default weight */
};

void policy_init(struct policy_queue *queue, uint64_t ticks_per_second);

/* Adds a task that has woken, or has come from another CPU. */
void policy_add(struct policy_queue *queue, struct task *task);

/* Accounts for a turn. */
void policy_charge(struct task *task, uint64_t ticks);

/* Takes out the task to run next, or gives NULL. `previous`, unless NULL, has just run and could go
 * on; it is queued if it is not chosen. The choice may run for its `slice_left`. */
struct task *policy_pick(struct policy_queue *queue, struct task *previous);

/* Takes out a task to give to another CPU. The queue is not empty. */
struct task *policy_give_away(struct policy_queue *queue);

/* Whether a CPU with `load` runnable tasks should give one to a CPU with `other_load`. */
static inline bool policy_should_give(unsigned load, unsigned other_load)
{
    return load >= other_load + 2;
}

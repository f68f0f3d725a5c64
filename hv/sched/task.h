/* Tasks: all that the scheduler runs. A task is a vCPU or a job, such as zeroing a VM's memory.
 *
 * A task has no stack of its own. Its CPU calls run(), which returns when it has nothing to do or
 * TASK_PREEMPT is set. Others ask things of a task through request bits, which wake it. */
#pragma once

#include "hv/lib/list.h"

/* The scheduler's own request: return from run() soon. A task's kind defines the other bits. */
#define TASK_PREEMPT       (1U << 0)
#define TASK_REQUEST(kind) (2U << (kind))

enum task_result {
    TASK_AGAIN, /* there is more to do */
    TASK_BLOCK, /* nothing to do until a request comes; none is missed */
    TASK_EXIT,
};

enum task_state {
    TASK_BLOCKED,
    TASK_QUEUED,
    TASK_RUNNING,
    TASK_DEAD
};

struct task;

struct task_ops {
    /* A job does one step of bounded length, a few hundred microseconds, and returns. */
    enum task_result (*run)(struct task *task);
    /* Optional. The task is about to leave this CPU, which must keep nothing of it. */
    void (*evict)(struct task *task);
    /* Needed for TASK_EXIT. The scheduler will not touch the task again. */
    void (*exited)(struct task *task);
};

/* The lock of `cpu`'s run queue guards all but `requests`. Only that CPU changes `cpu`. */
struct task {
    _Atomic uint32_t requests;
    _Atomic enum task_state state;
    _Atomic unsigned cpu;
    const struct task_ops *ops;
    struct list link;
    unsigned weight;
    bool woken;         /* it waits because it has woken, not because its turn was cut short */
    int64_t slice_left; /* these two in host ticks */
    uint64_t turn_start;
};

#define TASK_DEFAULT_WEIGHT 100

/* The task starts blocked, with the default weight. */
void task_init(struct task *task, const struct task_ops *ops, unsigned cpu);

/* Sets bits, and gets the task to see them soon. From any CPU, under any lock but a run queue's. */
void task_request(struct task *task, uint32_t bits);

/* Only from the task's own run(): takes all its requests but TASK_PREEMPT. */
static inline uint32_t task_take_requests(struct task *task)
{
    return atomic_fetch_and(&task->requests, TASK_PREEMPT) & ~TASK_PREEMPT;
}

/* The same for bits that it has just read, in one instruction. */
static inline void task_clear_requests(struct task *task, uint32_t bits)
{
    atomic_fetch_and(&task->requests, ~bits);
}

static inline bool task_is_preempted(const struct task *task)
{
    return task->requests & TASK_PREEMPT;
}

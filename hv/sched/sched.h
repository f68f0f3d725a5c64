/* Runs tasks on the CPUs. Each CPU has a run queue with its own lock, and no CPU holds two.
 *
 * Tasks are only ever pushed: a CPU gives away a task of its own, after it has evicted the task's
 * state. An idle CPU asks a busy one to do so. So a vCPU's state never has to be fetched from
 * another CPU, and a task that wakes always does so where it last ran. */
#pragma once

#include "hv/sched/task.h"

/* Once, before any task_request(). */
void sched_init(void);

/* The first of `count` CPUs in a row, for new tasks. Successive calls go round all of them. */
unsigned sched_next_cpus(unsigned count);

/* Runs one task for one turn on this CPU, or idles until an interrupt. */
void sched_turn(void);

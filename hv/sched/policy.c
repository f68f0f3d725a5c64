/* Round robin. A task keeps what is left of its slice while it sleeps, and goes first when it
 * wakes, so interrupts are served at once. Only at the back of the queue does it get a new slice,
 * so no pattern of sleeping and waking starves the others. */
#include "hv/sched/policy.h"

#define SLICES_PER_SECOND 250
#define SHORTEST_WEIGHT   10   /* below it, a turn would be mostly the switch */
#define LONGEST_WEIGHT    2500 /* above it, the others would wait over 100 ms */

void policy_init(struct policy_queue *queue, uint64_t ticks_per_second)
{
    list_init(&queue->tasks);
    queue->length = 0;
    queue->base_slice = ticks_per_second / SLICES_PER_SECOND;
}

static struct task *take_first(struct policy_queue *queue)
{
    struct task *task = container_of(queue->tasks.next, struct task, link);

    list_remove(&task->link);
    queue->length--;
    return task;
}

void policy_add(struct policy_queue *queue, struct task *task)
{
    queue->length++;
    if (task->slice_left > 0) {
        list_push_front(&queue->tasks, &task->link);
        task->woken = true;
        return;
    }

    unsigned weight = MIN(MAX(task->weight, SHORTEST_WEIGHT), LONGEST_WEIGHT);

    task->slice_left = queue->base_slice * weight / TASK_DEFAULT_WEIGHT;
    task->woken = false;
    list_push_back(&queue->tasks, &task->link);
}

void policy_charge(struct task *task, uint64_t ticks)
{
    task->slice_left -= ticks;
}

/* A task with time left goes on as soon as those that have just woken have had their turn. */
static void put_back(struct policy_queue *queue, struct task *task)
{
    struct list *place = &queue->tasks;

    if (task->slice_left <= 0) {
        policy_add(queue, task);
        return;
    }
    while (place->next != &queue->tasks && container_of(place->next, struct task, link)->woken)
        place = place->next;
    task->woken = false;
    list_insert_after(place, &task->link);
    queue->length++;
}

struct task *policy_pick(struct policy_queue *queue, struct task *previous)
{
    if (previous)
        put_back(queue, previous);
    return queue->length ? take_first(queue) : NULL;
}

struct task *policy_give_away(struct policy_queue *queue)
{
    return take_first(queue);
}

/* SPDX-License-Identifier: MIT */
#include "registry.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    FREE,
    HELD,
    CONTENDED
};

/* A futex, since a signal handler may not use a mutex. */
static atomic_int lock;
static struct transom_tracker *_Atomic trackers;
static const void *holders_stack;

/* The holder, if any, does not exist in the child. One store changes the list, so that is whole. */
static void free_lock_in_child(void)
{
    lock = FREE;
}

__attribute__((constructor)) static void prepare_for_fork(void)
{
    pthread_atfork(NULL, NULL, free_lock_in_child);
}

void transom_registry_lock(void)
{
    int expected = FREE;

    if (atomic_compare_exchange_strong(&lock, &expected, HELD))
        return;
    while (atomic_exchange(&lock, CONTENDED) != FREE)
        syscall(SYS_futex, &lock, FUTEX_WAIT_PRIVATE, CONTENDED, NULL);
}

void transom_registry_unlock(void)
{
    if (atomic_exchange(&lock, FREE) == CONTENDED)
        syscall(SYS_futex, &lock, FUTEX_WAKE_PRIVATE, 1);
}

int transom_registry_run(int (*function)(struct transom_tracker *), struct transom_tracker *tracker)
{
    sigset_t all, before;
    int cancellation;

    sigfillset(&all);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    transom_registry_lock();
    holders_stack = __builtin_frame_address(0);

    int result = function(tracker), error = errno;

    transom_registry_unlock();
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_setcancelstate(cancellation, NULL);
    errno = error;
    return result;
}

bool transom_registry_lives_in(uint64_t start, uint64_t end)
{
    const void *places[] = {&lock, &trackers, &errno, holders_stack, __builtin_frame_address(0)};

    for (size_t i = 0; i < sizeof(places) / sizeof(places[0]); i++) {
        if (start <= (uintptr_t)places[i] && (uintptr_t)places[i] < end)
            return true;
    }
    return false;
}

void transom_registry_add(struct transom_tracker *tracker)
{
    tracker->next = trackers;
    trackers = tracker;
}

void transom_registry_remove(struct transom_tracker *tracker)
{
    if (trackers == tracker)
        trackers = tracker->next;
    for (struct transom_tracker *other = trackers; other; other = other->next) {
        if (other->next == tracker)
            other->next = tracker->next;
    }
}

struct transom_tracker *transom_registry_first(void)
{
    return trackers;
}

struct transom_tracker *transom_registry_sibling(const struct transom_tracker *tracker,
                                                 const struct transom_tracker *after)
{
    for (struct transom_tracker *other = after ? after->next : trackers; other;
         other = other->next) {
        if (other != tracker && other->opener == tracker->opener && other->pid == tracker->pid &&
            other->method == tracker->method)
            return other;
    }
    return NULL;
}

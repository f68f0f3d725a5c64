/* SPDX-License-Identifier: MIT */
/*
 * mprotect: the range is read-only, and a handler of SIGSEGV opens each page at its first write.
 * It is here for comparisons. The registry's lock guards everything.
 */
#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "faults.h"
#include "registry.h"

#define PAGE_FAULT_WRITE (1 << 1) /* in the error code */

static struct sigaction previous_action;
static unsigned long closed_trackers;

static int protect(uint64_t start, uint64_t end, int protection)
{
    return mprotect((void *)start, end - start, protection);
}

static bool open_page(struct transom_tracker *tracker, uint64_t page)
{
    transom_faults_mark(tracker->state, tracker, page);
    if (protect(page, page + TRANSOM_PAGE_SIZE, PROT_READ | PROT_WRITE) == 0)
        return true;
    /* Each open page is a mapping of its own, and vm.max_map_count has been reached. */
    transom_faults_mark_all(tracker->state);
    return protect(tracker->start, tracker->end, PROT_READ | PROT_WRITE) == 0;
}

/* Returns whether the write is worth another try. */
static bool handle_write(uint64_t page)
{
    static __thread unsigned long closed_at_last_try __attribute__((tls_model("initial-exec")));

    for (struct transom_tracker *tracker = transom_registry_first(); tracker;
         tracker = tracker->next) {
        if (tracker->method == &transom_method_mprotect && tracker->start <= page &&
            page < tracker->end)
            return open_page(tracker, page);
    }
    /* The page's tracker may have been closed since the fault. */
    if (closed_at_last_try == closed_trackers)
        return false;
    closed_at_last_try = closed_trackers;
    return true;
}

static void pass_on(int number, siginfo_t *info, void *context)
{
    if (previous_action.sa_handler == SIG_DFL || previous_action.sa_handler == SIG_IGN) {
        sigaction(number, &previous_action, NULL);
        raise(number);
    } else if (previous_action.sa_flags & SA_SIGINFO) {
        previous_action.sa_sigaction(number, info, context);
    } else {
        previous_action.sa_handler(number);
    }
}

static void on_fault(int number, siginfo_t *info, void *context)
{
    const mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
    int error = errno;
    bool handled = false;

    if (info->si_code == SEGV_ACCERR && machine->gregs[REG_ERR] & PAGE_FAULT_WRITE) {
        transom_registry_lock();
        handled = handle_write((uintptr_t)info->si_addr & -TRANSOM_PAGE_SIZE);
        transom_registry_unlock();
    }
    errno = error;
    if (!handled)
        pass_on(number, info, context);
}

static void install_handler(void)
{
    struct sigaction current,
        action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};

    sigfillset(&action.sa_mask);
    sigaction(SIGSEGV, NULL, &current);
    if (current.sa_sigaction == on_fault)
        return;
    previous_action = current;
    sigaction(SIGSEGV, &action, NULL);
}

/* One call is the cheapest: the kernel passes over the mappings that are read-only already. */
static int collect_locked(struct transom_tracker *tracker)
{
    transom_faults_deliver(tracker->state, tracker);
    if (protect(tracker->start, tracker->end, PROT_READ) < 0)
        return transom_fail(errno, "mprotect needs all of the range to stay mapped: %m");
    return 0;
}

static int close_locked(struct transom_tracker *tracker)
{
    /* The call stops at a hole, and no page behind one may stay read-only. */
    if (protect(tracker->start, tracker->end, PROT_READ | PROT_WRITE) < 0) {
        for (uint64_t page = tracker->start; page < tracker->end; page += TRANSOM_PAGE_SIZE)
            protect(page, page + TRANSOM_PAGE_SIZE, PROT_READ | PROT_WRITE);
    }
    closed_trackers++;
    transom_registry_remove(tracker);
    transom_faults_close(tracker->state);
    return 0;
}

static int open_locked(struct transom_tracker *tracker)
{
    if (transom_faults_open(tracker->state, tracker) < 0)
        return -1;
    install_handler();
    transom_registry_add(tracker);
    if (collect_locked(tracker) == 0)
        return 0;
    close_locked(tracker);
    return -1;
}

static int mprotect_open(struct transom_tracker *tracker)
{
    return transom_registry_run(open_locked, tracker);
}

static int mprotect_collect(struct transom_tracker *tracker)
{
    return transom_registry_run(collect_locked, tracker);
}

/* A child has its own copy of the protection, which it lifts like the opener. */
static void mprotect_close(struct transom_tracker *tracker, [[maybe_unused]] bool inherited)
{
    transom_registry_run(close_locked, tracker);
}

const struct transom_method transom_method_mprotect = {
    .name = "mprotect",
    .state_size = sizeof(struct fault_bits),
    .open = mprotect_open,
    .collect = mprotect_collect,
    .close = mprotect_close,
};

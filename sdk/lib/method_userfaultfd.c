/* SPDX-License-Identifier: MIT */
/*
 * userfaultfd: the range is write-protected, and a thread opens each page at its first write.
 * It is here for comparisons. The thread takes no signals, so it goes on when the world is stopped.
 * The registry's lock guards the bits, and keeps them in step with the protection.
 */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "faults.h"
#include "proc.h"
#include "registry.h"
#include "uffd.h"

/* Before Linux 6.4 an empty page cannot be protected, so its first touch has to be caught. */
#define MODES (UFFDIO_REGISTER_MODE_WP | UFFDIO_REGISTER_MODE_MISSING)

/* One ioctl costs about as much as protecting so many pages that are protected already. */
#define PAGES_PER_CALL 64

struct state {
    int uffd;
    pthread_t thread;
    char *doorbell; /* a write to this page ends the thread, which thus needs no poll */
    struct fault_bits bits;
};

static int fill_page(int uffd, uint64_t page, bool writable)
{
    static const char zeros[TRANSOM_PAGE_SIZE];
    struct uffdio_copy copy = {
        .dst = page,
        .src = (uintptr_t)zeros,
        .len = TRANSOM_PAGE_SIZE,
        .mode = writable ? 0 : UFFDIO_COPY_MODE_WP,
    };

    return ioctl(uffd, UFFDIO_COPY, &copy);
}

static void resolve(int uffd, uint64_t page, uint64_t flags)
{
    struct uffdio_range range = {page, TRANSOM_PAGE_SIZE};
    int result = flags & UFFD_PAGEFAULT_FLAG_WP
                     ? transom_uffd_protect(uffd, page, page + TRANSOM_PAGE_SIZE, false)
                     : fill_page(uffd, page, flags & UFFD_PAGEFAULT_FLAG_WRITE);

    /* The page has changed since the fault: let the thread try again. */
    if (result < 0)
        ioctl(uffd, UFFDIO_WAKE, &range);
}

static void *serve_faults(void *argument)
{
    struct transom_tracker *tracker = argument;
    struct state *state = tracker->state;
    struct uffd_msg message;

    for (uint64_t page = 0; page != (uintptr_t)state->doorbell;) {
        if (TEMP_FAILURE_RETRY(read(state->uffd, &message, sizeof(message))) < 0)
            break;
        page = message.arg.pagefault.address & -TRANSOM_PAGE_SIZE;
        transom_registry_lock();
        if (message.arg.pagefault.flags & UFFD_PAGEFAULT_FLAG_WRITE && tracker->start <= page &&
            page < tracker->end)
            transom_faults_mark(&state->bits, tracker, page);
        resolve(state->uffd, page, message.arg.pagefault.flags);
        transom_registry_unlock();
    }
    return NULL;
}

static int arm(int uffd, uint64_t start, uint64_t end)
{
    if (transom_uffd_register(uffd, start, end, MODES) < 0 ||
        transom_uffd_protect(uffd, start, end, true) < 0)
        return transom_fail(errno, "userfaultfd cannot protect the memory at 0x%lx: %m", start);
    return 0;
}

static int create_thread(struct transom_tracker *tracker)
{
    struct state *state = tracker->state;
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);

    int error = pthread_create(&state->thread, NULL, serve_faults, tracker);

    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error ? transom_fail(error, "cannot start the thread of userfaultfd: %m") : 0;
}

static int start_thread(struct transom_tracker *tracker)
{
    struct state *state = tracker->state;

    state->uffd = transom_uffd_open(UFFD_FEATURE_PAGEFAULT_FLAG_WP);
    if (state->uffd < 0)
        return transom_uffd_fail(tracker->method->name, "5.7");
    state->doorbell = transom_allocate(TRANSOM_PAGE_SIZE);
    if (!state->doorbell)
        return transom_fail(errno, "cannot allocate a page: %m");

    uint64_t doorbell = (uintptr_t)state->doorbell;

    return arm(state->uffd, doorbell, doorbell + TRANSOM_PAGE_SIZE) < 0 ? -1
                                                                        : create_thread(tracker);
}

static void stop_thread(struct transom_tracker *tracker)
{
    struct state *state = tracker->state;

    /* Closing the descriptor is not enough, as a child may have a copy. */
    transom_uffd_unregister(state->uffd, tracker->start, tracker->end);
    *(volatile char *)state->doorbell = 1;
    pthread_join(state->thread, NULL);
}

static int claim_locked(struct transom_tracker *tracker)
{
    if (transom_faults_open(&((struct state *)tracker->state)->bits, tracker) < 0)
        return -1;
    transom_registry_add(tracker);
    return 0;
}

static int release_locked(struct transom_tracker *tracker)
{
    struct state *state = tracker->state;

    transom_registry_remove(tracker);
    transom_faults_close(&state->bits);
    if (state->doorbell)
        munmap(state->doorbell, TRANSOM_PAGE_SIZE);
    transom_proc_close(state->uffd);
    return 0;
}

static int collect_locked(struct transom_tracker *tracker)
{
    struct state *state = tracker->state;
    const struct transom_range all = {tracker->start, tracker->end};

    transom_faults_deliver(&state->bits, tracker);

    bool at_once =
        tracker->report.count * PAGES_PER_CALL > (all.end - all.start) / TRANSOM_PAGE_SIZE;
    const struct transom_range *ranges = at_once ? &all : tracker->report.items;

    for (size_t i = 0; i < (at_once ? 1 : tracker->report.count); i++) {
        if (transom_uffd_protect(state->uffd, ranges[i].start, ranges[i].end, true) < 0)
            return transom_fail(errno, "userfaultfd needs all of the range to stay mapped: %m");
    }
    return 0;
}

static int userfaultfd_open(struct transom_tracker *tracker)
{
    if (transom_registry_run(claim_locked, tracker) < 0)
        return -1;
    if (start_thread(tracker) == 0) {
        if (arm(((struct state *)tracker->state)->uffd, tracker->start, tracker->end) == 0)
            return 0;

        int error = errno;

        stop_thread(tracker);
        errno = error;
    }
    transom_registry_run(release_locked, tracker);
    return -1;
}

static int userfaultfd_collect(struct transom_tracker *tracker)
{
    return transom_registry_run(collect_locked, tracker);
}

static void userfaultfd_close(struct transom_tracker *tracker, bool inherited)
{
    if (!inherited)
        stop_thread(tracker);
    transom_registry_run(release_locked, tracker);
}

const struct transom_method transom_method_userfaultfd = {
    .name = "userfaultfd",
    .state_size = sizeof(struct state),
    .open = userfaultfd_open,
    .collect = userfaultfd_collect,
    .close = userfaultfd_close,
};

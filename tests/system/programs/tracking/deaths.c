/*
 * The cases `endings` and `kills`: a tracker or its target ends.
 *
 *   seed=N, rounds=N   Each round of `kills` starts a busy target and a busy tracker, and kills one
 *                      of them, or both, at a random moment.
 */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <x86intrin.h>

#include "support.h"

#define PAGES 256

static void expect_target_gone(struct transom_tracker *tracker)
{
    const struct transom_range *ranges;

    for (int i = 0; i < 2; i++)
        EXPECT(transom_track_collect(tracker, &ranges) == -1 && errno == ESRCH);
    transom_track_close(tracker);
}

enum ending {
    EXITS,
    IS_A_ZOMBIE,
    IS_KILLED,
    EXECUTES,
    ENDINGS
};

static void check_ending(enum ending ending)
{
    struct partner target = partner_start();
    siginfo_t info;

    if (target.pid == 0) {
        partner_wake(&target);
        partner_await(&target);
        MUST(dup2(target.socket, STDIN_FILENO) >= 0 && dup2(target.socket, STDOUT_FILENO) >= 0);
        if (ending == EXECUTES)
            MUST(execlp("sh", "sh", "-c", "echo; exec cat", NULL) == 0);
        _exit(EXIT_SUCCESS);
    }
    EXPECT(partner_await(&target));

    struct transom_tracker *tracker = track(target.pid, NULL, 0);

    if (ending == EXITS) {
        partner_join(&target);
    } else if (ending == IS_KILLED) {
        partner_kill(&target);
    } else {
        partner_wake(&target);
        MUST(ending == EXECUTES ? partner_await(&target)
                                : waitid(P_PID, target.pid, &info, WEXITED | WNOWAIT) == 0);
    }
    expect_target_gone(tracker);
    if (ending == IS_A_ZOMBIE || ending == EXECUTES)
        partner_join(&target);
}

void check_endings(void)
{
    for (enum ending ending = 0; ending < ENDINGS; ending++)
        check_ending(ending);
    printf("endings=%d\n", ENDINGS);
}

static _Noreturn void churn(char *heap)
{
    move_to_cpu(1);
    for (;;) {
        char *page = heap + random_below(PAGES) * PAGE;

        ++*(volatile char *)page;
        if (random_below(4) == 0)
            MUST(madvise(page, PAGE, MADV_DONTNEED) == 0);
        if (random_below(64) == 0)
            MUST(munmap(map_pages(4), 4 * PAGE) == 0);
    }
}

/* Opens, collects and closes until the target is gone. Its parent times the first round. */
static _Noreturn void watch(const struct partner *parent, pid_t target)
{
    const struct transom_range *ranges;
    struct transom_tracker *tracker;

    move_to_cpu(0);
    partner_wake(parent);
    for (bool first = true;
         (tracker = transom_track_open(target, NULL, 0, TRANSOM_TRACK_NO_FALLBACK));
         first = false) {
        for (int i = 0; i < 3; i++)
            MUST(transom_track_collect(tracker, &ranges) >= 0 || errno == ESRCH);
        transom_track_close(tracker);
        if (first)
            partner_wake(parent);
    }
    MUST(errno == ESRCH);
    _exit(EXIT_SUCCESS);
}

enum victim {
    TRACKER,
    TARGET,
    BOTH,
    VICTIMS
};

/* This process tracks the target too, in some rounds, and must not notice the other's death. */
static void kill_at_random(char *heap, enum victim victim, bool bystander)
{
    struct partner target = partner_start();

    if (target.pid == 0)
        churn(heap);

    struct transom_tracker *tracker = bystander ? track(target.pid, heap, PAGES * PAGE) : NULL;
    struct partner watcher = partner_start();
    bool reported[PAGES];

    if (watcher.pid == 0)
        watch(&watcher, target.pid);
    EXPECT(partner_await(&watcher));

    uint64_t start = __rdtsc();

    EXPECT(partner_await(&watcher));
    for (uint64_t due = __rdtsc() + random_below(__rdtsc() - start); __rdtsc() < due;)
        usleep(1); /* spinning would keep one of the two off its CPU */

    if (victim == TRACKER) {
        partner_kill(&watcher);
        if (tracker)
            collect(tracker, false, heap, PAGES, reported);
    }
    if (victim == BOTH)
        MUST(kill(watcher.pid, SIGKILL) == 0);
    partner_kill(&target);
    if (victim == BOTH)
        partner_kill(&watcher);
    if (victim == TARGET)
        partner_join(&watcher);
    if (tracker)
        expect_target_gone(tracker);
}

void check_kills(void)
{
    size_t rounds = number_option("rounds", 12);
    char *heap = map_pages(PAGES);

    for (size_t round = 0; round < rounds; round++)
        kill_at_random(heap, round % VICTIMS, round % 2);
    printf("rounds=%zu\n", rounds);
}

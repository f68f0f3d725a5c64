/* The promises of track.h, other than which changes are seen. */
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

#define NOBODY 65534

/* Every other one of these makes more ranges than a new tracker has room for. */
#define MANY_PAGES 2200

static void *refuse_own_thread_id(void *unused)
{
    CHECK(says("no call has failed"));
    CHECK_REFUSED(!transom_track_open(gettid(), NULL, 0, 0), ESRCH, "no process");
    return unused;
}

static void bad_pid_is_refused_with_a_message_for_each_thread(void)
{
    pthread_t thread;

    CHECK_REFUSED(!transom_track_open(INT_MAX, NULL, 0, 0), ESRCH, "no process 2147483647");
    CHECK_REFUSED(!transom_track_open(-7, NULL, 0, 0), EINVAL, "-7 is not a pid");
    CHECK(pthread_create(&thread, NULL, refuse_own_thread_id, NULL) == 0);
    CHECK(pthread_join(thread, NULL) == 0 && says("-7 is not a pid"));
}

static void bad_range_is_refused(void)
{
    CHECK_REFUSED(!transom_track_open(0, (void *)0xffffffff81000000, PAGE, 0), EINVAL,
                  "0x1000 bytes at 0xffffffff81000000 is not within user space");
    CHECK_REFUSED(!transom_track_open(0, (void *)PAGE, SIZE_MAX, 0), EINVAL, "user space");
}

static void bad_flag_is_refused(void)
{
    CHECK_REFUSED(!transom_track_open(0, NULL, 0, 0x80000001), EINVAL, "unknown flags 0x80000000");
}

static void null_is_refused_or_ignored(void)
{
    const struct transom_range *ranges;

    CHECK_REFUSED(transom_track_collect(NULL, &ranges) < 0, EINVAL, "needs a tracker");
    CHECK_REFUSED(transom_track_collect(track(0, filled_pages(1), 1), NULL) < 0, EINVAL, "result");
    transom_track_close(NULL);
}

static void unknown_method_is_refused_with_the_known_ones(void)
{
    char long_name[1000] = {0};

    force("soft");
    CHECK_REFUSED(!transom_track_open(0, NULL, 0, 0), EINVAL, "or mprotect, not \"soft\"");
    force(memset(long_name, 'x', sizeof(long_name) - 1));
    CHECK_REFUSED(!transom_track_open(0, NULL, 0, 0), EINVAL, "xxx");
}

static void no_fallback_outranks_the_variable(void)
{
    CHECK_REFUSED(!transom_track_open(0, NULL, 0, TRANSOM_TRACK_NO_FALLBACK), ENODEV,
                  "allows no fallback");
}

static void other_process_is_refused(void)
{
    CHECK_REFUSED(!transom_track_open(getppid(), filled_pages(1), PAGE, 0), EOPNOTSUPP,
                  "only the calling process");
}

static void unfit_range_is_refused(void)
{
    char *memory = filled_pages(4);

    CHECK_REFUSED(!transom_track_open(0, NULL, 0, 0), EOPNOTSUPP, "whole address space");
    CHECK_REFUSED(!transom_track_open(0, (char *)&memory - PAGE, 2 * PAGE, 0), EOPNOTSUPP, "stack");
    CHECK_REFUSED(!transom_track_open(0, (void *)"text", 1, 0), EOPNOTSUPP, "private anonymous");
    CHECK(munmap(memory + 2 * PAGE, PAGE) == 0);
    CHECK_REFUSED(!transom_track_open(0, memory, 4 * PAGE, 0), EOPNOTSUPP, "private anonymous");
    track(0, memory, 2);
    CHECK_REFUSED(!transom_track_open(0, memory + PAGE, PAGE, 0), EBUSY, "only one tracker");
}

static void user_tracks_itself_but_not_another_user(void)
{
    char *memory = filled_pages(PAGES);

    CHECK(setuid(NOBODY) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0);

    struct transom_tracker *tracker = track(0, memory, PAGES);

    write_page(memory, 7);
    CHECK(has(collect(tracker), memory, 7, 1));
    force("");
    CHECK_REFUSED(!transom_track_open(getppid(), NULL, 0, 0), EPERM, "right to ptrace");
}

static void range_is_rounded_outwards(void)
{
    char *memory = filled_pages(4);
    struct transom_tracker *tracker = transom_track_open(0, memory + 2 * PAGE - 1, 2, 0);

    CHECK(tracker);
    for (size_t page = 0; page < 4; page++)
        write_page(memory, page);

    struct report report = collect(tracker);

    CHECK(has(report, memory, 1, 2) && pages_in(report) == 2);
}

static void write_every_other_page(char *memory)
{
    for (size_t page = 0; page < MANY_PAGES; page += 2)
        write_page(memory, page);
}

static void check_every_other_page(struct report report, const char *memory)
{
    for (size_t page = 0; page < MANY_PAGES; page += 2)
        CHECK(has(report, memory, page, 1));
}

static void collection_calls_no_malloc(void)
{
    char *memory = filled_pages(MANY_PAGES);
    struct transom_tracker *tracker = track(0, memory, MANY_PAGES);
    unsigned long before = allocations;

    write_every_other_page(memory);
    check_every_other_page(collect(tracker), memory);
    CHECK(transom_track_collect(tracker, NULL) < 0);
    CHECK(allocations == before);
    CHECK(opendir("/") && allocations > before);
}

static void report_gets_wider_when_memory_runs_out(void)
{
    char *memory = filled_pages(MANY_PAGES);
    struct transom_tracker *tracker = track(0, memory, MANY_PAGES);

    write_every_other_page(memory);
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){0, RLIM_INFINITY}) == 0);

    struct report report = collect(tracker);

    check_every_other_page(report, memory);
    CHECK(pages_in(report) > MANY_PAGES / 2);
}

static void collection_after_a_failure_reports_everything(void)
{
    char *memory = filled_pages(PAGES);
    struct transom_tracker *tracker = track(0, memory, PAGES);
    const struct transom_range *ranges;

    CHECK(munmap(memory + PAGE, PAGE) == 0);
    CHECK_REFUSED(transom_track_collect(tracker, &ranges) < 0, ENOMEM, "stay mapped");
    CHECK(mmap(memory + PAGE, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) !=
          MAP_FAILED);
    CHECK(has(collect(tracker), memory, 0, PAGES));
}

static sem_t started, stopped;
static int resume[2];

static void stop_here([[maybe_unused]] int number)
{
    char byte;

    sem_post(&stopped);
    if (read(resume[0], &byte, 1) != 1)
        _exit(1);
}

static void *collect_for_ever([[maybe_unused]] void *unused)
{
    char *memory = filled_pages(PAGES);
    struct transom_tracker *tracker = track(0, memory, PAGES);

    sem_post(&started);
    for (;;) {
        write_page(memory, 0);
        collect(tracker);
    }
}

/* If the stopped thread could hold a lock, this would hang. */
static void collection_goes_on_while_another_is_stopped(void)
{
    char *memory = filled_pages(PAGES);
    struct transom_tracker *tracker = track(0, memory, PAGES);
    pthread_t thread;

    CHECK(!sem_init(&started, 0, 0) && !sem_init(&stopped, 0, 0) && !pipe(resume));
    CHECK(signal(SIGUSR1, stop_here) != SIG_ERR);
    CHECK(pthread_create(&thread, NULL, collect_for_ever, NULL) == 0);
    sem_wait(&started);
    for (size_t round = 0; round < 20; round++) {
        pthread_kill(thread, SIGUSR1);
        sem_wait(&stopped);
        write_page(memory, round);
        CHECK(has(collect(tracker), memory, round, 1));
        CHECK(write(resume[1], "", 1) == 1);
        sched_yield();
    }
}

static void track_in_child(struct transom_tracker *inherited, char *memory)
{
    const struct transom_range *ranges;

    write_page(memory, 5);
    CHECK_REFUSED(transom_track_collect(inherited, &ranges) < 0, ECHILD, "after fork");
    transom_track_close(inherited);

    struct transom_tracker *own = track(0, memory, PAGES);

    write_page(memory, 6);
    CHECK(has(collect(own), memory, 6, 1));
    transom_track_close(own);
    _exit(0);
}

static void child_leaves_the_parents_tracker_alone(void)
{
    char *memory = filled_pages(PAGES);
    struct transom_tracker *tracker = track(0, memory, PAGES);

    write_page(memory, 1);

    pid_t child = fork();

    if (child == 0)
        track_in_child(tracker, memory);
    reap(child);
    write_page(memory, 2);

    struct report report = collect(tracker);

    CHECK(has(report, memory, 1, 2) && pages_in(report) < PAGES / 2);
}

static void range_can_be_tracked_anew_while_a_child_has_the_old_tracker(void)
{
    char *memory = filled_pages(PAGES);
    struct transom_tracker *tracker = track(0, memory, PAGES);
    pid_t child = fork();

    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        pause();
    }
    transom_track_close(tracker);
    tracker = track(0, memory, PAGES);
    write_page(memory, 3);

    struct report report = collect(tracker);

    CHECK(child > 0 && kill(child, SIGKILL) == 0);
    CHECK(has(report, memory, 3, 1) && pages_in(report) < PAGES / 2);
}

static long open_files_and_mapped_pages(void)
{
    FILE *statm = fopen("/proc/self/statm", "r");
    long count = 0;

    CHECK(statm && fscanf(statm, "%ld", &count) == 1 && fclose(statm) == 0);
    for (int file = 0; file < 64; file++)
        count += fcntl(file, F_GETFD) >= 0;
    return count;
}

static void closing_leaves_nothing_behind(void)
{
    char *memory = filled_pages(PAGES);

    /* The C library keeps the stack of a thread, and the heap that it has made. */
    transom_track_close(track(0, memory, PAGES));
    open_files_and_mapped_pages();

    long before = open_files_and_mapped_pages();

    transom_track_close(track(0, memory, PAGES));
    CHECK(open_files_and_mapped_pages() == before);
    CHECK(getcwd(memory, PAGE) == memory);
}

static void exit_quietly([[maybe_unused]] int number)
{
    _exit(0);
}

static int status_after_a_crash(sighandler_t handler)
{
    pid_t child = fork();
    int status;

    if (child == 0) {
        char *memory = filled_pages(2);

        signal(SIGSEGV, handler);
        track(0, memory, 1);
        CHECK(mprotect(memory + PAGE, PAGE, PROT_READ) == 0);
        write_page(memory, 1);
        _exit(1);
    }
    CHECK(waitpid(child, &status, 0) == child);
    return status;
}

static void other_faults_reach_the_program(void)
{
    CHECK(status_after_a_crash(exit_quietly) == 0);
    CHECK(WTERMSIG(status_after_a_crash(SIG_DFL)) == SIGSEGV);
}

const struct test_case api_cases[] = {
    CASE(bad_pid_is_refused_with_a_message_for_each_thread, NULL),
    CASE(bad_range_is_refused, NULL),
    CASE(bad_flag_is_refused, NULL),
    CASE(null_is_refused_or_ignored, NULL),
    CASE(unknown_method_is_refused_with_the_known_ones, NULL),
    CASE(no_fallback_outranks_the_variable, FALLBACKS " " COMPARISONS),
    CASE(other_process_is_refused, "pagemap-scan " COMPARISONS),
    CASE(unfit_range_is_refused, COMPARISONS),
    CASE(user_tracks_itself_but_not_another_user, ALL),
    CASE(range_is_rounded_outwards, ALL),
    CASE(collection_calls_no_malloc, ALL),
    CASE(report_gets_wider_when_memory_runs_out, ALL),
    CASE(collection_after_a_failure_reports_everything, "mprotect"),
    CASE(collection_goes_on_while_another_is_stopped, ALL),
    CASE(child_leaves_the_parents_tracker_alone, ALL),
    CASE(range_can_be_tracked_anew_while_a_child_has_the_old_tracker, "pagemap-scan " COMPARISONS),
    CASE(closing_leaves_nothing_behind, ALL),
    CASE(other_faults_reach_the_program, "mprotect"),
    {0},
};

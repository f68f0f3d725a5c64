/* Which changes the kernel's methods see: one case for each gap that the library closes. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

#define HUGE_PAGES 512
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define ANONYMOUS  (MAP_PRIVATE | MAP_ANONYMOUS)

/* A method may add a few pages, such as those that the kernel has moved. */
static bool is_narrow(struct report report)
{
    return pages_in(report) < PAGES / 2;
}

static char *map(char *address, size_t pages, int flags, int file)
{
    char *memory = mmap(address, pages * PAGE, READ_WRITE, flags, file, 0);

    CHECK(memory != MAP_FAILED);
    return memory;
}

static char read_page(const char *memory, size_t page)
{
    return ((const volatile char *)memory)[page * PAGE];
}

static void written_pages_are_reported_once(void)
{
    char *memory = filled_pages(PAGES);
    struct transom_tracker *tracker = track(0, memory, PAGES);

    for (size_t round = 0; round < 6; round++) {
        size_t first = round % 3 * PAGES / 3;

        for (size_t page = first; page < first + PAGES / 3; page++)
            write_page(memory, page);

        struct report report = collect(tracker);

        CHECK(has(report, memory, first, PAGES / 3) && is_narrow(report));
    }
}

static void first_writes_are_reported_and_first_reads_are_not(void)
{
    char *memory = map(NULL, PAGES, ANONYMOUS, -1);

    madvise(memory, PAGES * PAGE, MADV_NOHUGEPAGE);

    struct transom_tracker *tracker = track(0, memory, PAGES);

    for (size_t page = 1; page < PAGES; page++)
        CHECK(read_page(memory, page) == 0);
    memory[0] = memory[9 * PAGE] = 1;

    struct report report = collect(tracker);

    CHECK(has(report, memory, 0, 1) && has(report, memory, 9, 1) && is_narrow(report));
}

static void kernels_write_is_reported(void)
{
    char *memory = filled_pages(PAGES);
    struct transom_tracker *tracker = track(0, memory, PAGES);

    CHECK(getcwd(memory + 4 * PAGE, PAGE));
    CHECK(has(collect(tracker), memory, 4, 1));
}

static void trackers_do_not_steal_from_each_other(void)
{
    char *memory = filled_pages(PAGES);
    struct transom_tracker *all = track(0, memory, PAGES), *low = track(0, memory, 8);

    write_page(memory, 1);
    write_page(memory, 20);

    struct transom_tracker *late = track(0, memory + 4 * PAGE, 20);
    struct report report = collect(low);

    CHECK(has(report, memory, 1, 1) && !has(report, memory, 20, 1));
    write_page(memory, 5);
    transom_track_close(low);
    write_page(memory, 6);
    CHECK(has(collect(late), memory, 5, 2));
    report = collect(all);
    CHECK(has(report, memory, 1, 1) && has(report, memory, 5, 2) && has(report, memory, 20, 1));
    CHECK(is_narrow(report));
}

static void emptied_pages_are_reported(void)
{
    char *memory = filled_pages(PAGES);
    struct transom_tracker *tracker = track(0, memory, PAGES);

    CHECK(madvise(memory, 4 * PAGE, MADV_DONTNEED) == 0 && read_page(memory, 2) == 0);

    struct report report = collect(tracker);

    CHECK(has(report, memory, 0, 4) && is_narrow(report));
    write_page(memory, 1);
    CHECK(has(collect(tracker), memory, 1, 1));
}

static void emptied_huge_page_is_reported(void)
{
    const size_t size = HUGE_PAGES * PAGE;
    char *area = map(NULL, 2 * HUGE_PAGES, ANONYMOUS, -1);
    char *memory = area + (-(uintptr_t)area & (size - 1));

    madvise(memory, size, MADV_HUGEPAGE);
    for (size_t page = 0; page < HUGE_PAGES; page++)
        write_page(memory, page);

    struct transom_tracker *tracker = track(0, memory, HUGE_PAGES);

    CHECK(madvise(memory, size, MADV_DONTNEED) == 0);
    CHECK(has(collect(tracker), memory, 0, HUGE_PAGES));
    CHECK(is_narrow(collect(tracker)));
}

static void new_moved_and_removed_mappings_are_reported(void)
{
    char *memory = filled_pages(PAGES);
    struct transom_tracker *tracker = track(0, memory, PAGES);

    CHECK(munmap(memory + 10 * PAGE, 2 * PAGE) == 0);
    map(memory + 20 * PAGE, 2, ANONYMOUS | MAP_FIXED, -1);
    CHECK(mremap(memory + 30 * PAGE, 2 * PAGE, 2 * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED,
                 memory + 40 * PAGE) != MAP_FAILED);

    struct report report = collect(tracker);

    for (size_t page = 10; page <= 40; page += 10)
        CHECK(has(report, memory, page, 2));
    map(memory + 10 * PAGE, 2, ANONYMOUS | MAP_FIXED, -1);
    write_page(memory, 20);
    write_page(memory, 40);
    report = collect(tracker);
    CHECK(has(report, memory, 10, 2) && has(report, memory, 20, 1) && has(report, memory, 40, 1));
    CHECK(is_narrow(collect(tracker)));
}

static void pages_that_others_can_write_are_reported(void)
{
    char *memory = filled_pages(PAGES);
    int file = memfd_create("file", 0);

    CHECK(ftruncate(file, PAGE) == 0);
    map(memory + 10 * PAGE, 1, MAP_SHARED | MAP_FIXED, file);
    map(memory + 20 * PAGE, 1, MAP_PRIVATE | MAP_FIXED, file);

    struct transom_tracker *tracker = track(0, memory, PAGES);

    CHECK(pwrite(file, "x", 1, 0) == 1);

    struct report report = collect(tracker);

    CHECK(read_page(memory, 10) == 'x' && read_page(memory, 20) == 'x');
    CHECK(has(report, memory, 10, 1) && has(report, memory, 20, 1) && is_narrow(report));
}

static void range_of_another_userfaultfd_is_reported(void)
{
    char *memory = filled_pages(PAGES);

    force("userfaultfd");

    struct transom_tracker *other = track(0, memory, 8);

    force("pagemap-scan");

    struct transom_tracker *tracker = track(0, memory, PAGES);

    write_page(memory, 3);
    CHECK(has(collect(other), memory, 3, 1));

    struct report report = collect(tracker);

    CHECK(has(report, memory, 3, 1) && is_narrow(report));
}

static void whole_address_space_is_tracked_despite_a_vast_reservation(void)
{
    static char variable;
    char *memory = filled_pages(PAGES);
    char *vast = mmap(NULL, UINT64_C(1) << 44, PROT_NONE, ANONYMOUS | MAP_NORESERVE, -1, 0);
    struct transom_tracker *tracker = track(0, NULL, 0);

    write_page(&variable, 0);
    write_page(memory, 3);

    char *later = filled_pages(1);
    struct report report = collect(tracker);

    CHECK(vast != MAP_FAILED && has(report, memory, 3, 1) && has(report, later, 0, 1));
    CHECK(has(report, (char *)((uintptr_t)&variable & -PAGE), 0, 1));
}

#define RACED_PAGES 1024

static atomic_size_t pages_raced;

static void *write_each_page_once(void *memory)
{
    for (; pages_raced < RACED_PAGES; pages_raced++) {
        write_page(memory, pages_raced);
        if (pages_raced % 8 == 0)
            sched_yield();
    }
    return NULL;
}

static void writes_during_a_collection_are_not_lost(void)
{
    char *memory = filled_pages(RACED_PAGES);
    struct transom_tracker *tracker = track(0, memory, RACED_PAGES);
    bool seen[RACED_PAGES] = {0};
    pthread_t thread;

    CHECK(pthread_create(&thread, NULL, write_each_page_once, memory) == 0);
    for (bool last = false; !last; sched_yield()) {
        last = pages_raced == RACED_PAGES;

        struct report report = collect(tracker);

        for (size_t page = 0; page < RACED_PAGES; page++)
            seen[page] |= has(report, memory, page, 1);
    }
    CHECK(!memchr(seen, false, sizeof(seen)));
}

static char *page_to_write_before_clearing;

static void *write_first_page(void *memory)
{
    write_page(memory, 0);
    return NULL;
}

/* Stands in for the C library's, through which libtransom writes to clear_refs. */
ssize_t pwrite(int fd, const void *buf, size_t n, off_t offset)
{
    pthread_t thread;

    if (page_to_write_before_clearing) {
        CHECK(pthread_create(&thread, NULL, write_first_page, page_to_write_before_clearing) == 0);
        CHECK(pthread_join(thread, NULL) == 0);
        page_to_write_before_clearing = NULL;
    }
    return syscall(SYS_pwrite64, fd, buf, n, offset);
}

static void write_between_reading_and_clearing_is_reported(void)
{
    char *memory = filled_pages(PAGES);
    pthread_t thread;

    /* Leaves a stack in the C library's cache, so that no new mapping merges with the range. */
    CHECK(pthread_create(&thread, NULL, write_first_page, memory) == 0);
    CHECK(pthread_join(thread, NULL) == 0);

    struct transom_tracker *tracker = track(0, memory, PAGES), *sibling = track(0, memory, PAGES);

    page_to_write_before_clearing = memory + 9 * PAGE;
    CHECK(has(collect(tracker), memory, 9, 1) && !page_to_write_before_clearing);
    CHECK(has(collect(sibling), memory, 9, 1));
    CHECK(is_narrow(collect(tracker)));
}

static void wait_until_stopped(pid_t child)
{
    int status;

    CHECK(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
}

/* The child stops before and after a write. Then it exits, or runs a program that stops. */
static void track_child_to_its_end(bool execs)
{
    const struct transom_range *ranges;
    char *memory = map(NULL, PAGES, ANONYMOUS, -1);
    pid_t child = fork();

    if (child == 0) {
        madvise(memory, PAGES * PAGE, MADV_NOHUGEPAGE);
        raise(SIGSTOP);
        write_page(memory, 3);
        raise(SIGSTOP);
        if (execs)
            execl("/bin/sh", "sh", "-c", "kill -STOP $$", NULL);
        _exit(0);
    }
    wait_until_stopped(child);

    struct transom_tracker *tracker = track(child, memory, PAGES);

    kill(child, SIGCONT);
    wait_until_stopped(child);

    struct report report = collect(tracker);

    CHECK(has(report, memory, 3, 1) && is_narrow(report));
    kill(child, SIGCONT);
    if (execs)
        wait_until_stopped(child);
    else
        reap(child);
    CHECK_REFUSED(transom_track_collect(tracker, &ranges) < 0, ESRCH, "exited or has run execve");
    if (execs)
        kill(child, SIGKILL);
}

static void other_process_is_tracked_until_it_exits(void)
{
    track_child_to_its_end(false);
}

static void other_process_is_tracked_until_it_runs_execve(void)
{
    track_child_to_its_end(true);
}

const struct test_case change_cases[] = {
    CASE(written_pages_are_reported_once, ALL),
    CASE(first_writes_are_reported_and_first_reads_are_not, FALLBACKS " " COMPARISONS),
    CASE(kernels_write_is_reported, FALLBACKS " userfaultfd"),
    CASE(trackers_do_not_steal_from_each_other, FALLBACKS),
    CASE(emptied_pages_are_reported, FALLBACKS),
    CASE(emptied_huge_page_is_reported, FALLBACKS),
    CASE(new_moved_and_removed_mappings_are_reported, FALLBACKS),
    CASE(pages_that_others_can_write_are_reported, FALLBACKS),
    CASE(range_of_another_userfaultfd_is_reported, "pagemap-scan"),
    CASE(whole_address_space_is_tracked_despite_a_vast_reservation, AUTOMATIC),
    CASE(writes_during_a_collection_are_not_lost, FALLBACKS " " COMPARISONS),
    CASE(write_between_reading_and_clearing_is_reported, "soft-dirty"),
    CASE(other_process_is_tracked_until_it_exits, "soft-dirty"),
    CASE(other_process_is_tracked_until_it_runs_execve, "soft-dirty"),
    {0},
};

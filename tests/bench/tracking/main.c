/*
 * The program of the tracking benchmark; docs/benchmarks.md gives the method.
 *
 *   tracking_bench writes small|huge|sparse MAPPED_MIB TOUCHED_MIB METHOD:PAGES:ROUNDS...
 *   tracking_bench chores never|closed|open
 *
 * Each job sets its rounds' markers between two TAG_JOBs, and prints a line. The method "none"
 * writes with no tracker. The line's time is for a real server, where the markers do nothing.
 */
#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <transom/track.h>
#include <unistd.h>

#include "tests/bench/marker.h"

/* The same in tools/launcher/bench/tracking/jobs.py. */
enum {
    TAG_JOB = 32,
    TAG_START,
    TAG_MIDDLE,
    TAG_END
};

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

#define PAGE      4096UL
#define MIB       (1UL << 20)
#define HUGE_PAGE (2 * MIB)
/* A prime above any count of pages: multiplying by it shuffles them, so no report comes sorted. */
#define SHUFFLE 2654435761UL

#define CHORE_MIB     16
#define CHORE_ROUNDS  15
#define CHORE_WRITES  256
#define CHORE_FAULTS  32
#define CHORE_BOUNCES 10 /* each is two context switches */

struct heap {
    volatile char *base;
    size_t mapped_pages, touched_pages;
};

static uint64_t nanoseconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

static char *map(size_t size)
{
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (memory == MAP_FAILED)
        err(EXIT_FAILURE, "mmap");
    return memory;
}

/* A sparse heap also has one page in each page table of its untouched part. */
static struct heap make_heap(const char *layout, size_t mapped, size_t touched)
{
    char *base = map(mapped + HUGE_PAGE);

    base += -(uintptr_t)base % HUGE_PAGE;
    if (madvise(base, mapped, strcmp(layout, "huge") == 0 ? MADV_HUGEPAGE : MADV_NOHUGEPAGE) != 0 ||
        madvise(base, touched, MADV_POPULATE_WRITE) != 0)
        err(EXIT_FAILURE, "madvise");
    if (strcmp(layout, "huge") == 0 && madvise(base, touched, MADV_COLLAPSE) != 0)
        err(EXIT_FAILURE, "cannot get huge pages");
    for (size_t at = touched; strcmp(layout, "sparse") == 0 && at < mapped; at += HUGE_PAGE)
        base[at] = 1;
    return (struct heap){base, mapped / PAGE, touched / PAGE};
}

static struct transom_tracker *track(const struct heap *heap, const char *method)
{
    if (strcmp(method, "none") == 0)
        return NULL;
    setenv("TRANSOM_TRACK_METHOD", method, 1);

    struct transom_tracker *tracker =
        transom_track_open(0, (void *)heap->base, heap->mapped_pages * PAGE, 0);

    if (!tracker)
        errx(EXIT_FAILURE, "%s: %s", method, transom_track_error());
    if (strcmp(transom_track_method(tracker), method) != 0)
        errx(EXIT_FAILURE, "asked for %s, and got %s", method, transom_track_method(tracker));
    return tracker;
}

/* The pages are evenly spread, so no two make one range, and each round takes other ones. */
static void write_pages(const struct heap *heap, size_t count, size_t round)
{
    size_t stride = heap->touched_pages / count, offset = round % stride;

    for (size_t i = 0; i < count; i++)
        heap->base[(i * SHUFFLE % count * stride + offset) * PAGE]++;
}

/* Returns how many pages were reported. Ends the program if a written one is not among them. */
static size_t check_report(const struct heap *heap, size_t count, size_t round,
                           const struct transom_range *ranges, ssize_t range_count)
{
    size_t stride = heap->touched_pages / count, reported = 0, found = 0;

    if (range_count < 0)
        errx(EXIT_FAILURE, "%s", transom_track_error());
    for (ssize_t i = 0; i < range_count; i++) {
        for (uint64_t at = ranges[i].start; at < ranges[i].end; at += PAGE, reported++) {
            size_t page = (at - (uintptr_t)heap->base) / PAGE;

            found += page % stride == round % stride && page / stride < count;
        }
    }
    if (found != count)
        errx(EXIT_FAILURE, "%zu of %zu written pages were reported", found, count);
    return reported;
}

/* Round 0 warms up, and is not counted. */
static void measure_writes(const struct heap *heap, const char *method, size_t count, size_t rounds)
{
    struct transom_tracker *tracker = track(heap, method);
    const struct transom_range *ranges = NULL;
    uint64_t elapsed = 0, reported = 0;

    for (size_t round = 0; round <= rounds; round++) {
        uint64_t start = nanoseconds();

        marker(TAG_START);
        write_pages(heap, count, round);
        marker(TAG_MIDDLE);
        ssize_t range_count = tracker ? transom_track_collect(tracker, &ranges) : 0;
        marker(TAG_END);

        elapsed += nanoseconds() - start;
        reported += tracker ? check_report(heap, count, round, ranges, range_count) : 0;
        if (round == 0) {
            elapsed = reported = 0;
            marker(TAG_JOB);
        }
    }
    marker(TAG_JOB);
    if (tracker)
        transom_track_close(tracker);
    printf("bench %s written=%zu reported=%lu ns=%lu\n", method, count * rounds, reported, elapsed);
}

static void run_write_job(const struct heap *heap, char *job)
{
    const char *method = strsep(&job, ":"), *pages = strsep(&job, ":");
    size_t count = job ? strtoul(pages, NULL, 0) : 0, rounds = job ? strtoul(job, NULL, 0) : 0;

    if (!count || count > heap->touched_pages || !rounds)
        errx(EXIT_FAILURE, "a job is METHOD:PAGES:ROUNDS, with no more pages than are touched");
    measure_writes(heap, method, count, rounds);
}

static void pass_byte(int from, int to)
{
    char byte = 0;

    if (write(to, &byte, 1) != 1 || read(from, &byte, 1) != 1)
        err(EXIT_FAILURE, "pipe");
}

/* Starts a process that echoes bytes until `to` is closed. */
static void start_echo(int *from, int *to)
{
    int down[2], up[2];
    char byte;

    if (pipe(down) != 0 || pipe(up) != 0)
        err(EXIT_FAILURE, "pipe");

    pid_t child = fork();

    if (child < 0)
        err(EXIT_FAILURE, "fork");
    if (child == 0) {
        close(down[1]);
        while (read(down[0], &byte, 1) == 1 && write(up[1], &byte, 1) == 1)
            continue;
        _exit(EXIT_SUCCESS);
    }
    *from = up[0];
    *to = down[1];
}

/* In the heap: whether a new mapping needs a page table of its own would differ from run to run. */
static void fault_pages_in(const struct heap *heap)
{
    if (madvise((void *)heap->base, CHORE_FAULTS * PAGE, MADV_DONTNEED) != 0)
        err(EXIT_FAILURE, "madvise");
    for (size_t page = 0; page < CHORE_FAULTS; page++)
        heap->base[page * PAGE] = 1;
}

/* Context switches, and then writes and faults: with no tracker yet, after one, or under one. */
static void measure_chores(const char *state)
{
    int from, to;

    start_echo(&from, &to);

    struct heap heap = make_heap("small", CHORE_MIB * MIB, CHORE_MIB * MIB);
    struct transom_tracker *tracker = track(&heap, strcmp(state, "never") ? "transom" : "none");

    if (strcmp(state, "closed") == 0)
        transom_track_close(tracker);

    uint64_t start = nanoseconds();

    marker(TAG_JOB);
    for (size_t round = 0; round < CHORE_ROUNDS; round++) {
        marker(TAG_START);
        for (int i = 0; i < CHORE_BOUNCES; i++)
            pass_byte(from, to);
        marker(TAG_MIDDLE);
        write_pages(&heap, CHORE_WRITES, round);
        fault_pages_in(&heap);
        marker(TAG_END);
    }
    marker(TAG_JOB);
    printf("bench %s written=%d reported=0 ns=%lu\n", state, CHORE_WRITES * CHORE_ROUNDS,
           nanoseconds() - start);
    close(to);
    wait(NULL);
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "chores") == 0) {
        measure_chores(argv[2]);
        return EXIT_SUCCESS;
    }
    if (argc < 6 || strcmp(argv[1], "writes") != 0)
        errx(EXIT_FAILURE, "use: writes LAYOUT MAPPED TOUCHED JOB..., or chores STATE");

    struct heap heap =
        make_heap(argv[2], strtoul(argv[3], NULL, 0) * MIB, strtoul(argv[4], NULL, 0) * MIB);

    for (int i = 5; i < argc; i++)
        run_write_job(&heap, argv[i]);
    return EXIT_SUCCESS;
}

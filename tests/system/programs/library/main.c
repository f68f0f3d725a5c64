/*
 * library_check METHOD...: runs libtransom's cases, and prints a line for each.
 * library_check --choice: prints which method each kind of request gets, or why it gets none.
 */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

/* A program may replace the allocator, also for the C library and for libtransom. */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void __libc_free(void *block);

_Atomic unsigned long allocations;

void *malloc(size_t size)
{
    allocations++;
    return __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
    allocations++;
    return __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
    allocations++;
    return __libc_realloc(ptr, size);
}

void free(void *ptr)
{
    allocations++;
    __libc_free(ptr);
}

void fail(const char *file, int line, const char *condition)
{
    printf("%s:%d: %s (errno %d; %s)\n", file, line, condition, errno, transom_track_error());
    _exit(1);
}

bool says(const char *words)
{
    return strstr(transom_track_error(), words);
}

void force(const char *method)
{
    CHECK(setenv("TRANSOM_TRACK_METHOD", method, true) == 0);
}

char *filled_pages(size_t pages)
{
    char *memory =
        mmap(NULL, pages * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    CHECK(memory != MAP_FAILED);
    madvise(memory, pages * PAGE, MADV_NOHUGEPAGE);
    for (size_t page = 0; page < pages; page++)
        write_page(memory, page);
    return memory;
}

void write_page(char *memory, size_t page)
{
    ((volatile char *)memory)[page * PAGE]++;
}

struct transom_tracker *track(pid_t pid, char *memory, size_t pages)
{
    struct transom_tracker *tracker = transom_track_open(pid, memory, pages * PAGE, 0);

    CHECK(tracker);
    return tracker;
}

struct report collect(struct transom_tracker *tracker)
{
    struct report report;

    report.count = transom_track_collect(tracker, &report.ranges);
    CHECK(report.count >= 0);
    for (ssize_t i = 0; i < report.count; i++) {
        const struct transom_range *range = &report.ranges[i];

        CHECK(range->start < range->end && (range->start | range->end) % PAGE == 0);
        CHECK(i == 0 || range[-1].end < range->start);
    }
    return report;
}

bool has(struct report report, const char *memory, size_t first_page, size_t pages)
{
    uint64_t start = (uintptr_t)memory + first_page * PAGE;

    for (ssize_t i = 0; i < report.count; i++) {
        if (report.ranges[i].start <= start && start + pages * PAGE <= report.ranges[i].end)
            return true;
    }
    return false;
}

size_t pages_in(struct report report)
{
    size_t pages = 0;

    for (ssize_t i = 0; i < report.count; i++)
        pages += (report.ranges[i].end - report.ranges[i].start) / PAGE;
    return pages;
}

void reap(pid_t child)
{
    int status;

    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

/* In an emulator, each wake-up of a thread on another CPU takes milliseconds. */
static void stay_on_one_cpu(void)
{
    cpu_set_t cpus;

    CPU_ZERO(&cpus);
    CPU_SET(sched_getcpu(), &cpus);
    CHECK(sched_setaffinity(0, sizeof(cpus), &cpus) == 0);
}

static bool run_case(const struct test_case *test, const char *method)
{
    int status = -1;
    pid_t child = fork();

    if (child == 0) {
        force(method);
        if (strcmp(method, "userfaultfd") == 0)
            stay_on_one_cpu();
        test->run();
        _exit(0);
    }
    waitpid(child, &status, 0);
    printf("%s %s %s\n", status ? "FAIL" : "PASS", *method ? method : "any", test->name);
    return status == 0;
}

static bool run_cases(const struct test_case *test, char **methods)
{
    bool passed = true;

    for (; test->name; test++) {
        if (!test->methods)
            passed &= run_case(test, "");
        for (char **method = methods; test->methods && *method; method++) {
            if (strstr(test->methods, *method))
                passed &= run_case(test, *method);
        }
    }
    return passed;
}

static void print_choice(const char *request, pid_t pid, unsigned flags)
{
    struct transom_tracker *tracker = transom_track_open(pid, filled_pages(1), PAGE, flags);

    if (tracker)
        printf("%s: %s\n", request, transom_track_method(tracker));
    else
        printf("%s: %s: %s\n", request, strerrorname_np(errno), transom_track_error());
    transom_track_close(tracker);
}

static void print_choices(void)
{
    static const char *const methods[] = {"transom", "pagemap-scan", "soft-dirty", "userfaultfd",
                                          "mprotect"};

    print_choice("self", 0, 0);
    print_choice("other", getppid(), 0);
    print_choice("no-fallback", 0, TRANSOM_TRACK_NO_FALLBACK);
    for (size_t i = 0; i < sizeof(methods) / sizeof(methods[0]); i++) {
        force(methods[i]);
        print_choice(methods[i], 0, 0);
    }
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (argc == 2 && strcmp(argv[1], "--choice") == 0) {
        print_choices();
        return 0;
    }

    bool passed = run_cases(api_cases, argv + 1);

    return run_cases(change_cases, argv + 1) && passed ? 0 : 1;
}

/* SPDX-License-Identifier: MIT */
/* transom-demo: writes to some pages, and shows what each method reports and at how many faults. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <transom/track.h>

#define PAGE_BYTES   4096
#define PAGES        2048
#define MEMORY_BYTES ((size_t)PAGES * PAGE_BYTES)
#define WRITES       500
#define DRAWN_PAGES  64
#define SEED         1

struct trial {
    const char *method;
    bool reported[PAGES];
    long faults;
};

static char *memory;
static bool written[PAGES];

static void choose_pages(void)
{
    srandom(SEED);
    for (unsigned chosen = 0; chosen < WRITES;) {
        bool *page = &written[random() % PAGES];

        chosen += !*page;
        *page = true;
    }
}

static long page_faults(void)
{
    struct rusage usage = {0};

    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_minflt + usage.ru_majflt;
}

/* Returns the page faults that the writes took. */
static long write_pages(void)
{
    page_faults(); /* takes those of the stack */

    long before = page_faults();

    for (size_t page = 0; page < PAGES; page++) {
        if (written[page])
            ((volatile char *)memory)[page * PAGE_BYTES]++;
    }
    return page_faults() - before;
}

static bool run(struct trial *trial)
{
    struct transom_tracker *tracker = transom_track_open(0, memory, MEMORY_BYTES, 0);
    const struct transom_range *ranges;

    if (!tracker)
        return false;
    *trial = (struct trial){.method = transom_track_method(tracker), .faults = write_pages()};

    ssize_t count = transom_track_collect(tracker, &ranges);

    for (ssize_t i = 0; i < count; i++) {
        for (uint64_t address = ranges[i].start; address < ranges[i].end; address += PAGE_BYTES)
            trial->reported[(address - (uintptr_t)memory) / PAGE_BYTES] = true;
    }
    transom_track_close(tracker);
    return count >= 0;
}

static void draw(const char *title, const bool *pages)
{
    printf("  %-10s", title);
    for (size_t page = 0; page < DRAWN_PAGES; page++)
        putchar(pages[page] ? '#' : '.');
    putchar('\n');
}

/* Returns whether every written page was reported. */
static bool print_row(const struct trial *trial)
{
    unsigned reported = 0, missed = 0;

    for (size_t page = 0; page < PAGES; page++) {
        reported += trial->reported[page];
        missed += written[page] && !trial->reported[page];
    }
    printf("  %-14s%9u%10u%8u%13ld\n", trial->method, WRITES, reported, missed, trial->faults);
    return missed == 0;
}

static bool print_table(const struct trial *first)
{
    static const char *const kernel_methods[] = {"pagemap-scan", "soft-dirty"};
    struct trial other;

    printf("\n  %-14s%9s%10s%8s%13s\n", "method", "written", "reported", "missed", "page faults");

    bool complete = print_row(first);

    for (size_t i = 0; i < sizeof(kernel_methods) / sizeof(kernel_methods[0]); i++) {
        setenv("TRANSOM_TRACK_METHOD", kernel_methods[i], true);
        if (strcmp(kernel_methods[i], first->method) != 0 && run(&other))
            complete &= print_row(&other);
    }
    return complete;
}

static void explain(const char *method)
{
    if (strcmp(method, "transom") == 0)
        puts("\nLinux's methods take a page fault at the first write to each page. Transom keeps\n"
             "its log below the guest, whose kernel takes none.");
    else
        puts("\nTransom's log is not in use, so libtransom relies on Linux, which takes a page\n"
             "fault at the first write to each page.");
    if (strcmp(method, "mprotect") == 0)
        puts("It does not count those of mprotect, which end in a signal.");
    puts("To do this in your own program, see docs/tracking.md or transom_track_open(3).");
}

static int usage(const char *argument)
{
    bool asked = strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0;

    fputs("usage: transom-demo\nShows how a program learns which of its pages have changed.\n",
          asked ? stdout : stderr);
    return asked ? 0 : 2;
}

int main(int argc, char **argv)
{
    struct trial trial;

    if (argc > 1)
        return usage(argv[1]);
    memory = mmap(NULL, MEMORY_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        perror("transom-demo: mmap");
        return 1;
    }
    /* Soft-dirty has one bit for all of a huge page, which would make it look worse than it is. */
    madvise(memory, MEMORY_BYTES, MADV_NOHUGEPAGE);
    for (size_t page = 0; page < PAGES; page++)
        memory[page * PAGE_BYTES] = 1;
    choose_pages();

    printf("Writing to %d of %d pages, then asking libtransom which have changed.\n", WRITES,
           PAGES);
    if (!run(&trial)) {
        fprintf(stderr, "transom-demo: %s\n", transom_track_error());
        return 1;
    }
    printf("The method in use is \"%s\". The first %d pages:\n\n", trial.method, DRAWN_PAGES);
    draw("written", written);
    draw("reported", trial.reported);

    bool complete = print_table(&trial);

    explain(trial.method);
    return complete ? 0 : 1;
}

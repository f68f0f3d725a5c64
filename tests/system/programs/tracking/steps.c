/*
 * The case `steps`: one tracker, driven by lines of input, so that a test can put something between
 * the writes and their collection. Each answer is a line of NAME=VALUE that ends with a full stop.
 *
 *   write N    Writes N pages that it has not written lately, some on each CPU.
 *   collect    Tells how many of them are missing from the report, and how many others are in it.
 *   run LINE   Runs a shell command.
 *   quit
 */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "support.h"

#define PAGES   4096
#define SHUFFLE 1237 /* odd, so that its multiples reach every page */

static char *heap;
static bool written[PAGES];

static void write_pages(size_t count)
{
    static size_t next;

    for (unsigned cpu = 0; cpu < cpu_count(); cpu++) {
        move_to_cpu(cpu);
        for (size_t i = cpu; i < count; i += cpu_count()) {
            size_t page = next++ * SHUFFLE % PAGES;

            heap[page * PAGE]++;
            written[page] = true;
        }
    }
    move_to_cpu(0); /* Linux warns if a process loses the last CPU that it may use */
    printf("written=%zu.\n", count);
}

static void compare(struct transom_tracker *tracker)
{
    size_t missed = 0, extra = 0;
    bool reported[PAGES];

    collect(tracker, false, heap, PAGES, reported);
    for (size_t page = 0; page < PAGES; page++) {
        missed += written[page] && !reported[page];
        extra += reported[page] && !written[page];
        written[page] = false;
    }
    printf("missed=%zu extra=%zu.\n", missed, extra);
}

static const char *after(const char *line, const char *word)
{
    return strncmp(line, word, strlen(word)) == 0 ? line + strlen(word) : NULL;
}

void check_steps(void)
{
    char line[256];

    heap = map_pages(PAGES);
    MUST(madvise(heap, PAGES * PAGE, MADV_DONTFORK) == 0);

    struct transom_tracker *tracker = track(0, heap, PAGES * PAGE);

    printf("pages=%d.\n", PAGES);
    while (fgets(line, sizeof(line), stdin) && !after(line, "quit")) {
        if (after(line, "write ")) {
            write_pages(strtoul(after(line, "write "), NULL, 0));
        } else if (after(line, "run ")) {
            int status = system(after(line, "run "));

            printf("status=%d.\n", WIFEXITED(status) ? WEXITSTATUS(status) : -1);
        } else {
            EXPECT(after(line, "collect"));
            compare(tracker);
        }
    }
    transom_track_close(tracker);
}

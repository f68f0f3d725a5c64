/* What the cases of library_check share. Each case runs in a process of its own. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <transom/track.h>

#define PAGE  ((size_t)4096)
#define PAGES 256

#define CHECK(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))

/* The call must fail with that errno, and with those words in its message. */
#define CHECK_REFUSED(failed, error, words) CHECK((failed) && errno == (error) && says(words))

struct test_case {
    const char *name;
    void (*run)(void);
    const char *methods; /* those to run it with; NULL: once, with none forced */
};

#define NAME_OF(function) #function
#define CASE(function, methods)                                                                    \
    {                                                                                              \
        NAME_OF(function), function, methods                                                       \
    }

#define FALLBACKS   "pagemap-scan soft-dirty"
#define COMPARISONS "userfaultfd mprotect"
#define AUTOMATIC   "transom " FALLBACKS
#define ALL         AUTOMATIC " " COMPARISONS

/* Both end with a case that has no name. */
extern const struct test_case api_cases[], change_cases[];

struct report {
    const struct transom_range *ranges;
    ssize_t count;
};

_Noreturn void fail(const char *file, int line, const char *condition);
bool says(const char *words);
void force(const char *method);

/* Private anonymous memory in small pages, each of which holds data. */
char *filled_pages(size_t pages);
void write_page(char *memory, size_t page);

struct transom_tracker *track(pid_t pid, char *memory, size_t pages);

/* Also checks that the ranges are aligned, sorted and merged. */
struct report collect(struct transom_tracker *tracker);
bool has(struct report report, const char *memory, size_t first_page, size_t pages);
size_t pages_in(struct report report);

/* Waits for a child, which must exit with 0. */
void reap(pid_t child);

/* Calls of malloc and its relatives so far. */
extern _Atomic unsigned long allocations;

/* What the cases of tracking_check share. A function that cannot do its job ends the program. */
#pragma once

#include <err.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <transom/track.h>

#define PAGE       4096UL
#define HUGE_PAGES 512UL /* small pages in a huge one */

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* MUST is for calls that set errno, and EXPECT for what the tracker has promised. */
#define MUST(condition) ((condition) ? (void)0 : err(EXIT_FAILURE, "%s: %s", __func__, #condition))
#define EXPECT(condition)                                                                          \
    ((condition) ? (void)0 : errx(EXIT_FAILURE, "%s: not so: %s", __func__, #condition))

void check_random(void);
void check_race(void);
void check_steps(void);
void check_rights(void);
void check_privacy(void);
void check_arguments(void);
void check_endings(void);
void check_kills(void);

/* The VALUE of the command line's NAME=VALUE. */
const char *option(const char *name, const char *otherwise);
size_t number_option(const char *name, size_t otherwise);

/* One sequence for the process, from the option `seed`; only one thread may draw at a time. */
size_t random_below(size_t limit);

/* Files of /proc and /sys. */
void write_setting(const char *path, const char *value);
unsigned long read_setting(const char *path);

unsigned cpu_count(void);
/* Moves the calling thread, unless that CPU is offline. */
void move_to_cpu(unsigned cpu);

/* Private, anonymous and populated, in small pages. */
char *map_pages(size_t count);

/* Takes one of the kernel's methods only if TRANSOM_TRACK_METHOD asks for it. */
struct transom_tracker *track(pid_t pid, void *start, size_t length);

/* Collects, checks the report's form, and sets `reported` for each of `count` pages from `base`.
 * Unless the tracker has the whole address space, it may name no other page. */
void collect(struct transom_tracker *tracker, bool whole, const void *base, size_t count,
             bool *reported);

/* A process that waits in a call, so that two can take turns. */
struct partner {
    pid_t pid;
    int socket;
};

/* Like fork: `pid` is 0 in the child, which dies with its parent. */
struct partner partner_start(void);
void partner_wake(const struct partner *partner);
/* False if the other side has gone. */
bool partner_await(const struct partner *partner);
/* Closes the socket, and expects the child to end with status 0. */
void partner_join(const struct partner *partner);
void partner_kill(const struct partner *partner);

/* gc_stress SEED [WORD]...: ends with 0 and a line of counts if no live object was lost.
 *
 *   withhold   hide half of each of the tracker's reports from the adapter
 *   fail       drop some reports, and tell the adapter that the collection failed
 *   sliced     give each marking a time limit that it cannot meet
 *   own        call GC_enable_incremental before anything else
 *   late       (with LINKED) call transom_gc_enable once old objects point to new ones
 *   fork       go on in a child and then in its parent
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <transom/gc.h>
#include <unistd.h>

#include "stress.h"

#define ROUNDS       16
#define LONE_STEPS   40
#define BATCHES      16
#define BATCH_OBJECT 40

static char **words;
static unsigned markings, finished_markings, full_markings;

void give_up(const char *line)
{
    write(STDOUT_FILENO, line, strlen(line));
    _exit(EXIT_FAILURE);
}

static bool given(const char *word)
{
    for (char **each = words; *each; each++) {
        if (strcmp(*each, word) == 0)
            return true;
    }
    return false;
}

static void on_event(GC_EventType event)
{
    markings += event == GC_EVENT_MARK_START;
    finished_markings += event == GC_EVENT_MARK_END;
    if (event == GC_EVENT_MARK_END)
        mutators_check_marks();
}

static void on_full_collection(void)
{
    full_markings++;
}

static void enable(void)
{
#ifdef LINKED
    if (transom_gc_enable(0) == 0)
        printf("tracked by the method %s\n", transom_gc_method());
    else
        printf("refused with %m: %s\n", transom_gc_error());
#endif
}

/* Leaves pointers to new objects in old ones, for a tracker that is not there yet. */
static void step_alone(void)
{
    GC_disable();
    for (unsigned i = 0; i < LONE_STEPS; i++)
        mutator_step(i % MUTATORS);
    if (given("late"))
        enable();
    GC_enable();
}

/* Takes a free list as libgc's threads do. Returns its length, and keeps its last object. */
static size_t check_batch(void *volatile *survivor)
{
    size_t before = GC_get_total_bytes();
    size_t length = 0, bytes = 0;

    for (void *object = GC_malloc_many(BATCH_OBJECT); object; object = GC_NEXT(object)) {
        length++;
        bytes += GC_size(object);
        *survivor = object;
    }
    if (GC_is_incremental_mode() && GC_get_total_bytes() - before != bytes)
        give_up("libgc's count of allocated bytes is wrong\n");
    return length;
}

/* First from new blocks, then from blocks with a survivor. Returns the longest. */
static size_t check_batches(void)
{
    static void *volatile survivors[2 * BATCHES];
    size_t longest = 0;

    for (int i = 0; i < 2 * BATCHES; i++) {
        if (i == BATCHES)
            GC_gcollect();

        size_t length = check_batch(&survivors[i]);

        longest = length > longest ? length : longest;
    }
    return longest;
}

static void *run_mutator(void *index)
{
    mutator_run((uintptr_t)index, ROUNDS);
    return NULL;
}

static void stress(const char *who)
{
    pthread_t threads[MUTATORS];

    markings = finished_markings = full_markings = tracker_reports = 0;
    for (uintptr_t i = 0; i < MUTATORS; i++) {
        if (pthread_create(&threads[i], NULL, run_mutator, (void *)i) != 0)
            give_up("no thread\n");
    }
    for (int i = 0; i < MUTATORS; i++)
        pthread_join(threads[i], NULL);
    printf("%s: markings=%u finished=%u full=%u reports=%u markers=%d", who, markings,
           finished_markings, full_markings, tracker_reports, GC_get_parallel() + 1);
    printf(" batch=%zu\n", check_batches());
}

static void stress_child(void)
{
    int status;
    pid_t child = fork();

    if (child == 0) {
        stress("child");
        exit(EXIT_SUCCESS);
    }
    if (child < 0 || waitpid(child, &status, 0) != child || status != 0)
        give_up("the child has failed\n");
}

int main(int argc, char **argv)
{
    if (argc < 2)
        give_up("usage: gc_stress SEED [WORD]...\n");
    words = &argv[2];
    setlinebuf(stdout);
    tamper(given("withhold") ? TAMPER_WITHHOLD : given("fail") ? TAMPER_FAIL : TAMPER_NOT);
    GC_set_handle_fork(1);
    if (given("own"))
        GC_enable_incremental();
    GC_INIT();
    if (!given("late"))
        enable();

    mutators_create(strtoull(argv[1], NULL, 0));
    GC_set_on_collection_event(on_event);
    if (GC_get_on_collection_event() != on_event)
        give_up("the program's callback is not the one that it set\n");
    GC_set_start_callback(on_full_collection);
    GC_gcollect();
    step_alone();

    if (given("sliced"))
        GC_set_time_limit_tv((struct GC_timeval_s){.tv_nsec = 1});
    if (given("fork"))
        stress_child();
    stress("main");
    return EXIT_SUCCESS;
}

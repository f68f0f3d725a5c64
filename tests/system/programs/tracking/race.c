/*
 * The case `race`: a thread changes pages while another collects and copies them, and a third
 * collects from a tracker of its own. Each page changes once in a round, so no later write can make
 * up for a lost one. After one more collection the copy must be right.
 *
 *   seed=N, overlaps=N   It goes on until so many changes have come during a collection.
 */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <x86intrin.h>

#include "support.h"

#define PAGES       1024
#define BATCH       12
#define BACKGROUND  64  /* pages written before each round, which give the collection work to do */
#define SHUFFLE     389 /* odd, so that its multiples reach every page */
#define MOST_ROUNDS 100000

enum change {
    STORE,
    DROP,
    DROP_AND_STORE,
    LOAD_AND_STORE,
    REPLACE_AND_STORE,
    CHANGES
};

static char *heap;
static uint64_t expected[PAGES];
static struct client {
    struct transom_tracker *tracker;
    uint64_t copy[PAGES];
} clients[2];

/* The main thread writes these between rounds. */
static size_t next_page;
static uint64_t collection_cycles;
static bool finished, crowded;

static pthread_barrier_t barrier;
static atomic_bool collecting, writer_is_ready;
static size_t overlaps;

static volatile uint64_t *word_of(size_t page)
{
    return (volatile uint64_t *)(heap + page * PAGE);
}

static void store(size_t page)
{
    *word_of(page) = expected[page] = 1 + random_below(SIZE_MAX);
}

static void change(size_t page, enum change how)
{
    char *address = heap + page * PAGE;

    if (how == DROP || how == DROP_AND_STORE) {
        MUST(madvise(address, PAGE, MADV_DONTNEED) == 0);
        expected[page] = 0;
    } else if (how == REPLACE_AND_STORE) {
        MUST(mmap(address, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
                  -1, 0) == address);
    } else if (how == LOAD_AND_STORE) {
        EXPECT(*word_of(page) == expected[page]);
    }
    if (how != DROP)
        store(page);
}

static size_t take_page(void)
{
    return next_page++ * SHUFFLE % PAGES;
}

static bool await_round(void)
{
    pthread_barrier_wait(&barrier);
    return !finished;
}

/* A change that takes the mmap lock waits out the collection, so some rounds have only stores. */
static void change_batch(void)
{
    bool only_stores = random_below(2);

    writer_is_ready = true;
    for (int i = 0; i < BATCH; i++) {
        uint64_t due = __rdtsc() + random_below(2 * collection_cycles / BATCH + 1);

        while (__rdtsc() < due)
            continue;
        overlaps += collecting;
        change(take_page(), only_stores ? STORE : random_below(CHANGES));
    }
}

static void *run_writer(void *unused)
{
    move_to_cpu(1);
    while (await_round()) {
        change_batch();
        pthread_barrier_wait(&barrier);
    }
    return unused;
}

/* The copy is taken from `expected`, since a read would map the pages that have been dropped. That
 * is only safe while nothing changes. */
static void collect_and_copy(struct client *client, bool racing)
{
    bool reported[PAGES];

    collect(client->tracker, false, heap, PAGES, reported);
    if (client == clients)
        collecting = false;
    for (size_t page = 0; page < PAGES; page++) {
        if (reported[page])
            client->copy[page] = racing ? *word_of(page) : expected[page];
    }
}

static void *run_second_collector(void *unused)
{
    move_to_cpu(1);
    while (await_round()) {
        if (crowded)
            collect_and_copy(&clients[1], true);
        pthread_barrier_wait(&barrier);
    }
    return unused;
}

static void race_once(size_t round)
{
    for (int i = 0; i < BACKGROUND; i++)
        change(take_page(), i % 16 ? STORE : DROP);
    crowded = round % 4 == 0;
    writer_is_ready = false;
    pthread_barrier_wait(&barrier);
    while (!writer_is_ready)
        sched_yield();

    uint64_t start = __rdtsc();

    collecting = true;
    collect_and_copy(&clients[0], true);

    uint64_t cycles = __rdtsc() - start;

    pthread_barrier_wait(&barrier);
    /* A collection that was held up would make the writer slow, and the next one slower still. */
    collection_cycles = round == 0 || cycles < collection_cycles ? cycles : collection_cycles;
}

static void settle_and_compare(struct client *client, size_t round)
{
    collect_and_copy(client, false);
    for (size_t page = 0; page < PAGES; page++) {
        if (client->copy[page] != expected[page])
            errx(EXIT_FAILURE, "round %zu: tracker %td missed page %zu", round, client - clients,
                 page);
    }
}

void check_race(void)
{
    size_t round = 0, wanted = number_option("overlaps", 500);
    pthread_t writer, collector;

    heap = map_pages(PAGES);
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        clients[i].tracker = track(0, heap, PAGES * PAGE);
    EXPECT(cpu_count() > 1);
    MUST(pthread_barrier_init(&barrier, NULL, 3) == 0);
    MUST(pthread_create(&writer, NULL, run_writer, NULL) == 0);
    MUST(pthread_create(&collector, NULL, run_second_collector, NULL) == 0);
    move_to_cpu(0);
    for (; overlaps < wanted; round++) {
        EXPECT(round < MOST_ROUNDS);
        race_once(round);
        settle_and_compare(&clients[0], round);
        if (crowded)
            settle_and_compare(&clients[1], round);
    }
    finished = true;
    pthread_barrier_wait(&barrier);
    MUST(pthread_join(writer, NULL) == 0 && pthread_join(collector, NULL) == 0);
    for (size_t page = 0; page < PAGES; page++)
        EXPECT(*word_of(page) == expected[page]);
    printf("rounds=%zu overlaps=%zu\n", round, overlaps);
}

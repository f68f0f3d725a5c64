/*
 * criu_workload NAME: a daemon for CRIU to dump. It prints its pid, then takes one order at a time
 * from the FIFO NAME.order and answers on NAME.answer. In between it has no file open.
 *
 *   fill REGION SEED        writes most of the region: `private` or `shared`
 *   step REGION SEED        changes a few pages; answers with the faults that its stores took
 *   verify REGION SEED...   answers with the pages that differ from that fill and those steps
 *   fork NAME               starts a child, which answers with its pid and then serves NAME
 *   exec                    runs this program again, which maps its regions at the same addresses
 *
 * `verify` relies on nothing that CRIU has restored: it replays the seeds into fresh memory.
 */
#include <err.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define PAGE       4096
#define PAGE_WORDS (PAGE / sizeof(uint64_t))
#define STORES     64 /* in a step */
#define RUN        4  /* the pages that a change of the mapping covers */
#define ROUNDS     3  /* of each such change in a step */
#define SPACES     " \n"

typedef uint64_t page[PAGE_WORDS];

/* Stores go to the first half. The rest of the private region gets all other changes, and its last
 * quarter starts untouched. */
struct region {
    page *pages;
    size_t count;
    int sharing;
};

static const struct region private = {(page *)0x100000000000, 2048, MAP_PRIVATE};
static const struct region shared = {(page *)0x200000000000, 1024, MAP_SHARED};

static char name[NAME_MAX];
static uint64_t random_state;

/* SplitMix64. */
static uint64_t next_random(void)
{
    uint64_t value = random_state += 0x9e3779b97f4a7c15;

    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

static page *map(page *place, size_t count, int flags)
{
    page *pages = mmap(place, count * PAGE, PROT_READ | PROT_WRITE, MAP_ANONYMOUS | flags, -1, 0);

    if (pages == MAP_FAILED)
        err(EXIT_FAILURE, "mmap");
    return pages;
}

static void store(page *pages, size_t count)
{
    page *chosen = pages + next_random() % count;
    size_t word = next_random() % PAGE_WORDS;

    (*chosen)[word] = next_random();
}

static void have_the_kernel_write(page *run, page *other)
{
    uint64_t value = next_random();
    int ends[2];

    (void)other;
    if (pipe(ends) != 0 || write(ends[1], &value, sizeof(value)) != sizeof(value) ||
        read(ends[0], run, sizeof(value)) != sizeof(value))
        err(EXIT_FAILURE, "pipe");
    close(ends[0]);
    close(ends[1]);
}

static void discard(page *run, page *other)
{
    if (madvise(run, RUN * PAGE, MADV_DONTNEED) != 0)
        err(EXIT_FAILURE, "madvise");
    store(run, RUN);
    store(other, RUN);
}

/* The pages get new content without a write. */
static void move(page *run, page *other)
{
    if (run == other)
        return;
    if (mremap(other, RUN * PAGE, RUN * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, run) == MAP_FAILED)
        err(EXIT_FAILURE, "mremap");
    map(other, RUN, MAP_PRIVATE | MAP_FIXED);
}

static void fill(struct region region, uint64_t seed)
{
    random_state = seed;
    for (size_t i = 0; i < region.count / 4 * 3; i++) {
        uint64_t first = next_random();

        for (size_t word = 0; word < PAGE_WORDS; word++)
            region.pages[i][word] = first + word;
    }
}

static long faults_so_far(void)
{
    struct rusage usage;

    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt;
}

static long step(struct region region, uint64_t seed)
{
    static void (*const changes[])(page *, page *) = {have_the_kernel_write, discard, move};
    const size_t kinds = sizeof(changes) / sizeof(*changes), half = region.count / 2;
    long before = faults_so_far();

    random_state = seed;
    for (int i = 0; i < STORES; i++)
        store(region.pages, half);

    long faults = faults_so_far() - before;

    for (size_t i = 0; i < ROUNDS * kinds && region.sharing == MAP_PRIVATE; i++) {
        page *run = region.pages + half + next_random() % (half / RUN) * RUN;
        page *other = region.pages + half + next_random() % (half / RUN) * RUN;

        changes[i % kinds](run, other);
    }
    return faults;
}

static const char *next_word(void)
{
    const char *word = strtok(NULL, SPACES);

    return word ? word : "";
}

/* 0 after the last. */
static uint64_t next_seed(void)
{
    return strtoull(next_word(), NULL, 10);
}

static long verify(struct region region)
{
    struct region model = {map(NULL, region.count, MAP_PRIVATE), region.count, region.sharing};
    long wrong = 0;

    fill(model, next_seed());
    for (uint64_t seed; (seed = next_seed()) != 0;)
        step(model, seed);
    for (size_t i = 0; i < region.count; i++)
        wrong += memcmp(region.pages[i], model.pages[i], PAGE) != 0;
    munmap(model.pages, model.count * PAGE);
    return wrong;
}

static const char *fifo(const char *owner, const char *suffix)
{
    static char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s.%s", owner, suffix);
    return path;
}

static void make_fifos(const char *owner)
{
    mkfifo(fifo(owner, "order"), S_IRWXU);
    mkfifo(fifo(owner, "answer"), S_IRWXU);
}

static void answer(long value)
{
    int file = open(fifo(name, "answer"), O_WRONLY);

    dprintf(file, "%ld\n", value);
    close(file);
}

static void start_child(const char *child_name)
{
    if (fork() != 0)
        return;
    make_fifos(child_name);
    answer(getpid());
    snprintf(name, sizeof(name), "%s", child_name);
}

static void obey(char *order)
{
    const char *verb = strtok(order, SPACES), *object = next_word();
    struct region region = strcmp(object, "shared") == 0 ? shared : private;

    if (strcmp(verb, "fill") == 0) {
        fill(region, next_seed());
        answer(0);
    } else if (strcmp(verb, "step") == 0) {
        answer(step(region, next_seed()));
    } else if (strcmp(verb, "verify") == 0) {
        answer(verify(region));
    } else if (strcmp(verb, "fork") == 0) {
        start_child(object);
    } else if (strcmp(verb, "exec") == 0) {
        execl("/proc/self/exe", "criu_workload", name, "again", NULL);
    }
}

/* The pid is printed once the daemon has left the terminal, which CRIU would refuse to dump. */
static void become_daemon(void)
{
    int ready[2];
    char nothing;

    if (pipe(ready) != 0)
        err(EXIT_FAILURE, "pipe");

    pid_t child = fork();

    if (child != 0) {
        close(ready[1]);
        exit(child < 0 || read(ready[0], &nothing, 1) != 0 || printf("%d\n", child) < 0);
    }
    setsid();
    closefrom(STDIN_FILENO);
}

int main(int argc, char **argv)
{
    bool again = argc == 3;

    if (argc < 2)
        errx(EXIT_FAILURE, "usage: criu_workload NAME");
    snprintf(name, sizeof(name), "%s", argv[1]);
    make_fifos(name);
    /* A first touch would otherwise change 2 MiB. */
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    map(private.pages, private.count, MAP_PRIVATE | MAP_FIXED_NOREPLACE);
    map(shared.pages, shared.count, MAP_SHARED | MAP_FIXED_NOREPLACE);
    if (again)
        answer(0);
    else
        become_daemon();
    for (;;) {
        char order[LINE_MAX] = "";
        int file = open(fifo(name, "order"), O_RDONLY);

        if (read(file, order, sizeof(order) - 1) <= 0)
            return EXIT_FAILURE;
        close(file);
        obey(order);
    }
}

/*
 * The case `random`: rounds of a few random operations and a collection. Each tracker keeps a copy
 * of the arena, as a checkpointer would, and updates only the pages that are reported to it. The
 * copy must always equal the arena.
 *
 *   seed=N, rounds=N    It goes on beyond the rounds until each operation has had its effect.
 *   only=A,B or without=A,B   The operations, by their names in writes.c and mappings.c.
 *   system=own          Adds those that need swap and hugetlb pages, or that act on the system.
 *   folder=PATH         Where the second file goes.
 *   trackers=N          Only the first N of `clients`. The kernel's methods allow one, and
 *                       PAGEMAP_SCAN also needs without=collapse.
 *   starve=N            In one collection of N, the module gets no memory.
 *   withhold=N          Drops every Nth page from the reports, to show that this is noticed.
 */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "operations.h"
#include "peer.h"

#define MOST_OPERATIONS     32
#define MOST_IN_A_ROUND     6
#define READS_IN_A_ROUND    4
#define MOST_FURTHER_ROUNDS 3000
/* Pages in every fourth group of this many are read only by operations, and at the very end. */
#define UNREAD_GROUP 32

#define FAILING_ALLOCATIONS "/sys/module/transom/parameters/failing_allocations"
#define ALL_ALLOCATIONS     "1000000"

static struct client {
    const char *name;
    struct run run;
    unsigned period; /* collects in one round of so many, at random */
    bool remote, reopens;

    struct transom_tracker *tracker;
    struct content *copy;
    bool mapped[ARENA_PAGES];
    size_t changed, reported;
} clients[] = {
    {.name = "own", .run = {0, ARENA_PAGES}, .period = 1},
    {.name = "remote", .run = {0, ARENA_PAGES}, .period = 2, .remote = true},
    {.name = "partial", .run = {301, 1000}, .period = 5},
    {.name = "fleeting", .run = {77, 500}, .period = 4, .reopens = true},
};

static const char *const witness_names[WITNESSES] = {
    [WROTE_UNTOUCHED] = "untouched",
    [WROTE_ZERO_PAGE] = "zero_page",
    [WROTE_FORKED] = "forked",
    [WROTE_SWAPPED] = "swapped",
    [WROTE_MIGRATED] = "migrated",
    [WROTE_MERGED] = "merged",
    [WROTE_THP] = "huge",
    [WROTE_COLLAPSED] = "collapsed",
    [WROTE_HUGETLB] = "hugetlb",
    [WROTE_UNREAD_FILE] = "unread_file",
    [DISCARDED] = "discarded",
};

static struct {
    const struct operation *operation;
    size_t performed;
} chosen[MOST_OPERATIONS];

static size_t chosen_count, total_weight, client_count, withhold, starve, starved;
static unsigned current_round;

static bool is_listed(const char *name, const char *list)
{
    size_t length = strlen(name);

    for (const char *at = list; (at = strstr(at, name)); at++) {
        if ((at == list || at[-1] == ',') && (at[length] == ',' || !at[length]))
            return true;
    }
    return false;
}

static void choose_from(const struct operation *table)
{
    for (const struct operation *each = table; each->name; each++) {
        if (!is_listed(each->name, option("only", each->name)) ||
            is_listed(each->name, option("without", "")) ||
            (each->needs_own_system && strcmp(option("system", ""), "own") != 0))
            continue;
        EXPECT(chosen_count < MOST_OPERATIONS);
        chosen[chosen_count++].operation = each;
        total_weight += each->weight;
    }
}

static void perform_one(void)
{
    size_t index = 0;

    for (size_t draw = random_below(total_weight); draw >= chosen[index].operation->weight; index++)
        draw -= chosen[index].operation->weight;
    if (random_below(3) == 0)
        move_to_cpu(random_below(cpu_count()));
    arena_begin(chosen[index].operation->name, current_round);
    chosen[index].performed += chosen[index].operation->perform();
}

/* Returns the name of an operation that has not yet had its effect. */
static const char *find_untested(void)
{
    for (size_t i = 0; i < chosen_count; i++) {
        enum witness witness = chosen[i].operation->witness;

        if (!chosen[i].performed || (witness != NO_WITNESS && !witnessed[witness]))
            return chosen[i].operation->name;
    }
    return starve && !starved ? "starve" : NULL;
}

static _Noreturn void fail_at(size_t index, const char *who, const char *what)
{
    static const char *const kinds[] = {"unmapped", "anonymous", "shared", "private", "copied"};
    const struct page *page = &pages[index];

    fprintf(stderr, "round %u: %s %s page %zu (%s, protection %d), after", current_round, who, what,
            index, kinds[page->kind], page->protection);
    for (size_t i = 0; i < COUNT_OF(page->history) && page->history[i]; i++)
        fprintf(stderr, " %s@%u", page->history[i], page->history_rounds[i]);
    fputc('\n', stderr);
    exit(EXIT_FAILURE);
}

/* Returns whether the copy's page was out of date. */
static bool update(struct client *client, size_t page)
{
    const struct content *content = model_content(page);
    struct content *copy = &client->copy[page];
    bool differs = client->mapped[page] != (content != NULL);

    client->mapped[page] = content != NULL;
    if (content && content->version != copy->version) {
        differs |= memcmp(content->bytes, copy->bytes, PAGE) != 0;
        *copy = *content;
    }
    return differs;
}

static void open_client(struct client *client)
{
    if (client->remote)
        peer_track();
    else
        client->tracker = track(0, arena_address(client->run.first), client->run.count * PAGE);
    for (size_t i = 0; i < client->run.count; i++)
        update(client, client->run.first + i);
}

static void fetch_report(const struct client *client, bool *reported)
{
    bool starving = starve && random_below(starve) == 0;

    if (starving)
        write_setting(FAILING_ALLOCATIONS, ALL_ALLOCATIONS);
    if (client->remote)
        peer_collect(reported);
    else
        collect(client->tracker, false, arena_address(client->run.first), client->run.count,
                reported);
    if (starving) {
        starved += strtoul(ALL_ALLOCATIONS, NULL, 0) - read_setting(FAILING_ALLOCATIONS);
        write_setting(FAILING_ALLOCATIONS, "0");
    }
}

static void collect_and_compare(struct client *client)
{
    bool reported[ARENA_PAGES];

    fetch_report(client, reported);
    for (size_t i = 0, page = client->run.first; i < client->run.count; i++, page++) {
        bool told = reported[i] && !(withhold && page % withhold == 0);
        bool changed = update(client, page);

        if (changed && !told)
            fail_at(page, client->name, "missed");
        client->changed += changed;
        client->reported += told;
    }
}

static void compare_with_memory(size_t page)
{
    if (is_readable(&pages[page]) &&
        memcmp(arena_address(page), clients[0].copy[page].bytes, PAGE) != 0)
        fail_at(page, "the copy", "differs from");
}

static void play_round(void)
{
    for (size_t left = random_below(MOST_IN_A_ROUND + 1); left > 0; left--)
        perform_one();
    for (struct client *client = clients; client < clients + client_count; client++) {
        if (random_below(client->period) != 0)
            continue;
        collect_and_compare(client);
        if (client->reopens && random_below(2)) {
            transom_track_close(client->tracker);
            open_client(client);
        }
    }
    for (int i = 0; i < READS_IN_A_ROUND; i++) {
        size_t page = random_below(THP_FIRST);

        if (page / UNREAD_GROUP % 4 != 0)
            compare_with_memory(page);
    }
    witness_collection();
}

static void compare_everything(void)
{
    for (size_t i = 0; i < client_count; i++)
        collect_and_compare(&clients[i]);
    for (size_t page = 0; page < ARENA_PAGES; page++) {
        if (pages[page].kind != UNMAPPED && !is_readable(&pages[page])) {
            MUST(mprotect(arena_address(page), PAGE, PROT_READ) == 0);
            pages[page].protection = PROT_READ;
        }
        compare_with_memory(page);
    }
}

static void print_totals(void)
{
    printf("rounds=%u pages=%lu changed=%zu reported=%zu starved=%zu", current_round, ARENA_PAGES,
           clients[0].changed, clients[0].reported, starved);
    for (enum witness each = NO_WITNESS + 1; each < WITNESSES; each++)
        printf(" %s=%zu", witness_names[each], witnessed[each]);
    putchar('\n');
}

void check_random(void)
{
    size_t rounds = number_option("rounds", 200);

    withhold = number_option("withhold", 0);
    starve = number_option("starve", 0);
    client_count = number_option("trackers", COUNT_OF(clients));
    choose_from(write_operations);
    choose_from(mapping_operations);
    EXPECT(chosen_count > 0 && client_count > 0 && client_count <= COUNT_OF(clients));

    arena_create_files();
    peer_start();
    arena_create();
    /* Trackers must also take up the pages that were there before them. */
    store_in_each((struct run){0, THP_FIRST / 2});
    for (size_t i = 0; i < client_count; i++) {
        clients[i].copy = arena_allocate(ARENA_PAGES * sizeof(struct content));
        open_client(&clients[i]);
    }
    memset(witnessed, 0, sizeof(witnessed));

    while (current_round < rounds || find_untested()) {
        if (current_round++ == rounds + MOST_FURTHER_ROUNDS)
            errx(EXIT_FAILURE, "%s never had its effect", find_untested());
        play_round();
    }
    compare_everything();
    end_forked_child();
    peer_stop();
    print_totals();
}

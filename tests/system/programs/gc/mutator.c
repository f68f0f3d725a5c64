/* Makes old objects point to new ones. Each round writes to few of the old pages, so that another
 * write seldom covers for one that the tracker missed. */
#include <stdlib.h>
#include <unistd.h>

#include "stress.h"

#define HOLDERS            192
#define HOLDER_BYTES       2000 /* two to a page */
#define LARGE_HOLDER_BYTES 40000
#define LARGE_HOLDER_EVERY 64
#define STATIC_SLOTS       8
#define SLOTS              (HOLDERS + STATIC_SLOTS)
#define STEPS_PER_ROUND    12
#define GARBAGE_PER_STEP   24
#define MOST_PAYLOAD_WORDS 40
#define BALLAST_BYTES      (1 << 20)
#define BALLAST_EVERY      16 /* rounds */

struct leaf {
    uint64_t id;
    uint64_t *payload; /* pointer-free, and filled with the id */
};

struct mutator {
    void **holders; /* an old object of old objects, each with one slot at its end */
    struct leaf *statics[STATIC_SLOTS];
    uint64_t ids[SLOTS]; /* of the leaf in each slot, or 0 */
    uint64_t random;
    int pipe[2];
};

static struct mutator mutators[MUTATORS];

static uint64_t draw(struct mutator *mutator)
{
    mutator->random ^= mutator->random << 13;
    mutator->random ^= mutator->random >> 7;
    mutator->random ^= mutator->random << 17;
    return mutator->random;
}

static void *allocated(void *object)
{
    if (!object)
        give_up("libgc has no memory\n");
    return object;
}

static size_t holder_bytes(size_t index)
{
    return index % LARGE_HOLDER_EVERY == 0 ? LARGE_HOLDER_BYTES : HOLDER_BYTES;
}

static struct leaf **slot_in(void *holder, size_t index)
{
    return (struct leaf **)((char *)holder + holder_bytes(index)) - 1;
}

static struct leaf **slot(struct mutator *mutator, size_t index)
{
    if (index >= HOLDERS)
        return &mutator->statics[index - HOLDERS];
    return slot_in(mutator->holders[index], index);
}

static size_t payload_words(uint64_t id)
{
    return 1 + id % MOST_PAYLOAD_WORDS;
}

static struct leaf *new_leaf(uint64_t id)
{
    uint64_t *payload = allocated(GC_MALLOC_ATOMIC(payload_words(id) * sizeof(*payload)));
    struct leaf *leaf = allocated(GC_MALLOC(sizeof(*leaf)));

    if (leaf->id != 0 || leaf->payload)
        give_up("a new object is not clear\n");
    for (size_t i = 0; i < payload_words(id); i++)
        payload[i] = id;
    *leaf = (struct leaf){id, payload};
    return leaf;
}

static void check_content(struct mutator *mutator, size_t index)
{
    const struct leaf *leaf = *slot(mutator, index);
    uint64_t id = mutator->ids[index];

    if (id == 0)
        return;

    bool intact = leaf->id == id;

    for (size_t i = 0; intact && i < payload_words(id); i++)
        intact = leaf->payload[i] == id;
    if (!intact)
        give_up("lost a live object: it has been overwritten\n");
}

static void store(struct mutator *mutator, size_t index)
{
    mutator->ids[index] = draw(mutator);
    *slot(mutator, index) = new_leaf(mutator->ids[index]);
}

static void store_through_the_kernel(struct mutator *mutator, size_t index)
{
    mutator->ids[index] = draw(mutator);

    void *leaf = new_leaf(mutator->ids[index]);

    if (write(mutator->pipe[1], &leaf, sizeof(leaf)) != sizeof(leaf) ||
        read(mutator->pipe[0], slot(mutator, index), sizeof(leaf)) != sizeof(leaf))
        give_up("the kernel could not write to the heap\n");
    GC_reachable_here(leaf);
}

/* Can hide an object from a marking that is under way, behind the place that it has reached. */
static void move(struct mutator *mutator, size_t index)
{
    size_t from = draw(mutator) % SLOTS;

    *slot(mutator, index) = *slot(mutator, from);
    mutator->ids[index] = mutator->ids[from];
    *slot(mutator, from) = NULL;
    mutator->ids[from] = 0;
}

static void replace_holder(struct mutator *mutator, size_t index)
{
    if (index >= HOLDERS)
        return;

    void *holder = allocated(GC_MALLOC(holder_bytes(index)));

    *slot_in(holder, index) = *slot(mutator, index);
    mutator->holders[index] = holder;
}

void mutator_step(unsigned index)
{
    static void (*const operations[])(struct mutator *, size_t) = {
        store, store, store_through_the_kernel, store_through_the_kernel, move, replace_holder,
    };
    struct mutator *mutator = &mutators[index];
    size_t target = draw(mutator) % SLOTS;

    check_content(mutator, target);
    operations[draw(mutator) % (sizeof(operations) / sizeof(*operations))](mutator, target);
    for (int i = 0; i < GARBAGE_PER_STEP; i++)
        new_leaf(draw(mutator));
}

/* Makes libgc grow its heap, give the space back to the kernel, and later take it again. */
static void stretch_heap(unsigned round)
{
    GC_FREE(allocated(GC_MALLOC_ATOMIC(BALLAST_BYTES + round * BALLAST_BYTES / BALLAST_EVERY)));
    GC_gcollect_and_unmap();
}

void mutator_run(unsigned index, unsigned rounds)
{
    for (unsigned round = 1; round <= rounds; round++) {
        for (int i = 0; i < STEPS_PER_ROUND; i++)
            mutator_step(index);
        if (index == 0 && round % BALLAST_EVERY == BALLAST_EVERY / 2)
            stretch_heap(round);
        else
            GC_start_incremental_collection();
    }
    for (size_t i = 0; i < SLOTS; i++)
        check_content(&mutators[index], i);
}

void mutators_create(uint64_t seed)
{
    for (unsigned index = 0; index < MUTATORS; index++) {
        struct mutator *mutator = &mutators[index];

        mutator->random = (seed * MUTATORS + index + 1) * 0x9e3779b97f4a7c15;
        mutator->holders = allocated(GC_MALLOC(HOLDERS * sizeof(*mutator->holders)));
        for (size_t i = 0; i < HOLDERS; i++)
            mutator->holders[i] = allocated(GC_MALLOC(holder_bytes(i)));
        if (pipe(mutator->pipe) != 0)
            give_up("no pipe\n");
    }
}

void mutators_check_marks(void)
{
    for (unsigned index = 0; index < MUTATORS; index++) {
        for (size_t i = 0; i < SLOTS; i++) {
            const struct leaf *leaf = *slot(&mutators[index], i);
            bool held = i >= HOLDERS || GC_is_marked(mutators[index].holders[i]);

            if (!held || (leaf && !(GC_is_marked(leaf) && GC_is_marked(leaf->payload))))
                give_up("lost a live object: it is not marked\n");
        }
    }
}

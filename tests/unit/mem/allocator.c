/* The frame arenas, the heap on top of them, and the set that they are made of. */
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "hv/mem/bit_tree.h"
#include "tests/unit/mem/support.h"

static void add(hpa_t ram, uint64_t start, uint64_t end, unsigned node)
{
    frames_add(hpa(ram.raw + start), hpa(ram.raw + end), node);
}

static void claim(struct frames_claim *result, uint64_t size, unsigned node)
{
    uint64_t available;

    *result = (struct frames_claim){0};
    assert_int_equal(frames_claim(result, size, node, &available), STATUS_OK);
}

static uint64_t claimable(void)
{
    struct frames_claim none = {0};
    uint64_t available;

    assert_int_equal(frames_claim(&none, 1024 * GIB, 0, &available), STATUS_NO_MEMORY);
    return available;
}

static void bit_tree_gives_up_its_members_in_order(void **)
{
    enum {
        LIMIT = 300000
    };
    static uint64_t words[LIMIT / 32];
    static bool model[LIMIT];
    struct bit_tree tree;
    uint64_t seed = 1, low = 0, high = LIMIT - 1;

    assert_true(bit_tree_words(LIMIT) <= ARRAY_SIZE(words));
    bit_tree_init(&tree, LIMIT, words);
    for (unsigned i = 0; i < 5000; i++) {
        uint64_t member = random_below(&seed, LIMIT);

        assert_int_equal(bit_tree_has(&tree, member), model[member]);
        bit_tree_add(&tree, member);
        model[member] = true;
    }
    while (!bit_tree_is_empty(&tree)) {
        while (!model[low])
            low++;
        while (!model[high])
            high--;
        assert_int_equal(bit_tree_lowest(&tree), low);
        assert_int_equal(bit_tree_highest(&tree), high);

        uint64_t member = random_below(&seed, 2) ? low : high;

        bit_tree_remove(&tree, member);
        model[member] = false;
    }
    assert_null(memchr(model, true, sizeof(model)));
}

static void vms_get_the_top_of_a_node_and_the_heap_the_bottom(void **)
{
    hpa_t ram = fake_ram_map(64 * MIB);
    struct frames_claim frames;

    add(ram, 31 * MIB, 64 * MIB, 0);
    add(ram, 0, 16 * MIB, 0);
    claim(&frames, FRAME_SIZE, 0);
    assert_int_equal(frames_take(&frames).raw, ram.raw + 62 * MIB);
    assert_ptr_equal(heap_alloc(FRAME_SIZE, 0, NULL), word_at(ram, 0));
}

static void first_megabyte_is_left_alone(void **)
{
    frames_reset();
    frames_add(hpa(0), hpa(MIB), 0);
    assert_int_equal(frames_usage(0).total, 0);
    assert_null(heap_alloc(1, 0, NULL));
    assert_int_equal(claimable(), 0);
}

static void claim_spills_to_the_next_node_with_memory(void **)
{
    hpa_t ram = fake_ram_map(64 * MIB);
    struct frames_claim frames;

    add(ram, MIB, 32 * MIB, 0);
    add(ram, 47 * MIB, 64 * MIB, 2);
    assert_int_equal(frames_node_count(), 3);
    claim(&frames, 18 * MIB, 1);
    assert_int_equal(frames_usage(2).free, 0);
    for (uint64_t end = 64 * MIB; end > 48 * MIB; end -= FRAME_SIZE)
        assert_int_equal(frames_take(&frames).raw, ram.raw + end - FRAME_SIZE);
    assert_int_equal(frames_take(&frames).raw, ram.raw + 30 * MIB);
}

static void heap_and_claims_cannot_starve_each_other(void **)
{
    struct frames_claim frames;

    fake_ram_init(32 * MIB);

    uint64_t size = claimable();

    claim(&frames, size, 0);
    assert_int_equal(claimable(), 0);
    assert_non_null(heap_alloc(FRAME_SIZE, 0, NULL));
    exhaust_heap();
    for (uint64_t taken = 0; taken < size; taken += FRAME_SIZE)
        assert_int_equal(*word_at(frames_take(&frames), 8), 0); /* no link of the heap's chain */
}

static void gigabyte_is_whole_again_when_its_last_frame_returns(void **)
{
    hpa_t ram = fake_ram_init(2 * GIB), gigabyte;
    struct frames_claim frames;

    claim(&frames, GIB + FRAME_SIZE, 0);

    hpa_t frame = frames_take(&frames);

    assert_false(frames_take_gigabyte(&frames, &gigabyte));
    frames_free(frame, FRAME_SIZE);
    assert_true(frames_take_gigabyte(&frames, &gigabyte));
    assert_int_equal(gigabyte.raw, ram.raw + GIB);
}

static void heap_uses_leftovers_before_frames(void **)
{
    hpa_t ram = fake_ram_map(16 * MIB);

    add(ram, MIB, 16 * MIB, 0);
    assert_in_range(hpa_of(heap_alloc(512 * KIB, 0, NULL)).raw - ram.raw, MIB, 2 * MIB - 1);
    assert_int_equal(frames_usage(0).free, 14 * MIB);
    assert_int_equal(frames_usage(0).total, 15 * MIB);
}

static void heap_prefers_the_node_asked_for(void **)
{
    hpa_t ram = fake_ram_map(32 * MIB);

    add(ram, MIB, 16 * MIB, 0);
    add(ram, 16 * MIB, 32 * MIB, 1);
    assert_true(hpa_of(heap_alloc(PAGE_SIZE, 1, NULL)).raw >= ram.raw + 16 * MIB);
    assert_true(hpa_of(heap_alloc(PAGE_SIZE, 0, NULL)).raw < ram.raw + 16 * MIB);
}

static void failed_allocation_charges_nothing(void **)
{
    struct account account = {0};

    fake_ram_init(8 * MIB);
    assert_null(heap_alloc(FRAME_SIZE + 1, 0, &account));
    exhaust_heap();
    assert_null(heap_alloc(1, 0, &account));
    assert_int_equal(account.bytes, 0);
    assert_int_equal(heap_usage().held, 8 * MIB);
}

static void poison_fills_only_free_memory(void **)
{
    hpa_t ram = fake_ram_init(8 * MIB);
    uint64_t *block = heap_alloc(PAGE_SIZE, 0, NULL), poisoned = 0;

    frames_poison(POISON);
    assert_int_equal(*block, 0);
    for (uint64_t end = PAGE_SIZE; end <= 8 * MIB; end += PAGE_SIZE)
        poisoned += *word_at(ram, end - 8) == POISON ? PAGE_SIZE : 0;
    assert_int_equal(poisoned, 8 * MIB - heap_usage().used - PAGE_SIZE); /* one header */
    assert_int_equal(*(uint64_t *)heap_alloc(PAGE_SIZE, 0, NULL), 0);
}

static void second_free_panics(void **)
{
    const size_t sizes[] = {PAGE_SIZE, FRAME_SIZE};

    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
        fake_ram_init(8 * MIB);

        void *block = heap_alloc(sizes[i], 0, NULL);
        int status;

        heap_free(block, sizes[i], NULL);

        pid_t child = fork();

        if (!child) {
            close(STDERR_FILENO);
            heap_free(block, sizes[i], NULL);
            _exit(0);
        }
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
    }
}

/* The model: who has each page of a machine with ragged ranges on three nodes. */
#define MODEL_RAM (96 * MIB)

struct block {
    hpa_t start;
    uint64_t size; /* 0 for none */
    bool is_frame;
};

struct machine {
    hpa_t ram;
    bool is_free[MODEL_RAM / PAGE_SIZE];
    struct block blocks[96];
    struct account account;
    uint64_t heap_bytes;
};

static void mark(struct machine *machine, hpa_t start, uint64_t size, bool is_free)
{
    for (uint64_t offset = 0; offset < size; offset += PAGE_SIZE) {
        uint64_t page = (start.raw - machine->ram.raw + offset) / PAGE_SIZE;

        assert_true(page < ARRAY_SIZE(machine->is_free) && machine->is_free[page] != is_free);
        machine->is_free[page] = is_free;
    }
}

static void add_ragged_ranges(struct machine *machine, uint64_t *seed)
{
    for (uint64_t part = 0; part < MODEL_RAM; part += 12 * MIB) {
        uint64_t start = part + random_below(seed, 1024) * PAGE_SIZE;
        uint64_t size = (1 + random_below(seed, random_below(seed, 4) ? 2048 : 4)) * PAGE_SIZE;

        add(machine->ram, start, start + size, random_below(seed, 3));
        mark(machine, hpa(machine->ram.raw + start), size, true);
    }
}

static void allocate(struct machine *machine, struct block *block, uint64_t *seed)
{
    unsigned node = random_below(seed, 4);

    block->is_frame = !random_below(seed, 8) && claimable();
    if (block->is_frame) {
        struct frames_claim frames;

        claim(&frames, FRAME_SIZE, node);
        *block = (struct block){frames_take(&frames), FRAME_SIZE, true};
        assert_true(is_aligned(block->start.raw, FRAME_SIZE));
    } else {
        uint64_t size = FRAME_SIZE >> random_below(seed, 12);

        size -= random_below(seed, 2) * random_below(seed, size);
        block->start = hpa_of(heap_alloc(size, node, &machine->account));
        if (!block->start.raw)
            return;
        block->size = size;
        machine->heap_bytes += align_up(size, PAGE_SIZE);
        assert_true(is_aligned(block->start.raw, PAGE_SIZE));
        assert_int_equal(*word_at(block->start, 0), 0);
    }
    mark(machine, block->start, block->size, false);
    *word_at(block->start, 0) = block->start.raw;
}

static void release(struct machine *machine, struct block *block)
{
    if (!block->size)
        return;
    assert_int_equal(*word_at(block->start, 0), block->start.raw);
    mark(machine, block->start, block->size, true);
    if (block->is_frame) {
        frames_free(block->start, block->size);
    } else {
        heap_free(hpa_to_pointer(block->start), block->size, &machine->account);
        machine->heap_bytes -= align_up(block->size, PAGE_SIZE);
    }
    block->size = 0;
}

static void random_allocations_never_overlap_and_all_come_back(void **)
{
    for (uint64_t round = 0; round < 10; round++) {
        struct machine machine = {.ram = fake_ram_map(MODEL_RAM)};
        uint64_t seed = round;

        add_ragged_ranges(&machine, &seed);

        struct heap_usage before = heap_usage();
        uint64_t claimable_before = claimable();

        for (unsigned i = 0; i < 1500; i++) {
            struct block *block = &machine.blocks[random_below(&seed, ARRAY_SIZE(machine.blocks))];

            if (block->size)
                release(&machine, block);
            else
                allocate(&machine, block, &seed);
            assert_int_equal(machine.account.bytes, machine.heap_bytes);
            assert_int_equal(heap_usage().used, before.used + machine.heap_bytes);
        }
        for (size_t i = 0; i < ARRAY_SIZE(machine.blocks); i++)
            release(&machine, &machine.blocks[i]);
        assert_int_equal(heap_usage().held, before.held);
        assert_int_equal(claimable(), claimable_before);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bit_tree_gives_up_its_members_in_order),
        cmocka_unit_test(vms_get_the_top_of_a_node_and_the_heap_the_bottom),
        cmocka_unit_test(first_megabyte_is_left_alone),
        cmocka_unit_test(claim_spills_to_the_next_node_with_memory),
        cmocka_unit_test(heap_and_claims_cannot_starve_each_other),
        cmocka_unit_test(gigabyte_is_whole_again_when_its_last_frame_returns),
        cmocka_unit_test(heap_uses_leftovers_before_frames),
        cmocka_unit_test(heap_prefers_the_node_asked_for),
        cmocka_unit_test(failed_allocation_charges_nothing),
        cmocka_unit_test(poison_fills_only_free_memory),
        cmocka_unit_test(second_free_panics),
        cmocka_unit_test(random_allocations_never_overlap_and_all_come_back),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

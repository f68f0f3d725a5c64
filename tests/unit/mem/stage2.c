/* The flush protocol and small code pages, over processors that keep stale translations. */
#include <pthread.h>

#include "tests/unit/fake/mmu.h"
#include "tests/unit/mem/support.h"

#define VCPUS 3

struct vcpu {
    struct stage2_user user;
    struct fake_mmu mmu;
    bool entered;
    unsigned kicks; /* not yet answered */
};

static const struct stage2_options plain = {0};
static const struct stage2_options small_code = {.gigabyte_pages = true, .small_code_pages = true};

static struct fake_guest guest;
static struct vcpu vcpus[VCPUS];
static struct vcpu *const first = &vcpus[0], *const second = &vcpus[1], *const third = &vcpus[2];

static void kick(struct stage2_user *user)
{
    container_of(user, struct vcpu, user)->kicks++;
}

static void begin(uint64_t size, const struct stage2_options *options)
{
    fake_ram_init(size + 32 * MIB);
    fake_guest_create(&guest, size, options);
    for (struct vcpu *vcpu = vcpus; vcpu < vcpus + VCPUS; vcpu++) {
        *vcpu = (struct vcpu){.user.kick = kick};
        fake_mmu_init(&vcpu->mmu, options->format, stage2_root(guest.stage2));
        stage2_attach(guest.stage2, &vcpu->user);
    }
}

static void end(void)
{
    for (unsigned i = 0; i < VCPUS; i++)
        stage2_detach(guest.stage2, &vcpus[i].user);
    fake_guest_destroy(&guest);
    assert_int_equal(guest.account.bytes, 0);
}

static bool enter(struct vcpu *vcpu)
{
    bool flush = stage2_enter(guest.stage2, &vcpu->user);

    if (flush)
        fake_mmu_flush(&vcpu->mmu);
    vcpu->entered = true;
    vcpu->kicks = 0;
    return flush;
}

static void leave(struct vcpu *vcpu)
{
    stage2_leave(guest.stage2, &vcpu->user);
    vcpu->entered = false;
    vcpu->kicks = 0;
}

static bool reaches(struct vcpu *vcpu, uint64_t address, enum fake_access access)
{
    hpa_t target;

    return fake_mmu_translate(&vcpu->mmu, gpa(address), access, &target);
}

/* One try at a fetch, with the exit that it may cause. */
static bool try_fetch(struct vcpu *vcpu, uint64_t address)
{
    if (reaches(vcpu, address, FAKE_FETCH))
        return true;
    assert_int_equal(stage2_handle_fault(guest.stage2, gpa(address), true), STAGE2_RETRY);
    enter(vcpu);
    return false;
}

/* Runs an instruction whose first and last bytes are given. */
static void execute(struct vcpu *vcpu, uint64_t start, uint64_t last)
{
    for (unsigned faults = 0; !try_fetch(vcpu, start) || !try_fetch(vcpu, last); faults++)
        assert_true(faults < 16);
}

static struct stage2_unmapped unmap(uint64_t address)
{
    struct stage2_unmapped unmapped;
    gpa_t cursor = gpa(address);

    assert_true(stage2_unmap_next(guest.stage2, &cursor, &unmapped));
    return unmapped;
}

static void map_again(uint64_t address, struct stage2_unmapped unmapped)
{
    assert_int_equal(stage2_map(guest.stage2, gpa(address), unmapped.frames, unmapped.size),
                     STATUS_OK);
}

static void flush_is_asked_for_only_when_owed(void **)
{
    begin(8 * MIB, &small_code);
    assert_true(enter(first));
    assert_false(enter(first));
    leave(first);
    assert_false(enter(first));

    execute(first, 0, 0);
    assert_int_equal(first->mmu.flushes, 1);

    struct stage2_unmapped one = unmap(0), two = unmap(FRAME_SIZE);

    assert_true(enter(first));
    assert_false(enter(first));
    map_again(0, one);
    map_again(FRAME_SIZE, two);
    assert_int_equal(first->kicks, 0);
    assert_false(enter(first));
    end();
}

static void stale_translation_lasts_until_the_next_entry(void **)
{
    begin(4 * MIB, &plain);
    enter(first);
    enter(second);
    assert_true(reaches(first, 0, FAKE_WRITE) && reaches(second, 0, FAKE_WRITE));
    leave(second);
    unmap(0);
    assert_true(reaches(first, 0, FAKE_WRITE));
    enter(first);
    enter(second);
    assert_false(reaches(first, 0, FAKE_WRITE) || reaches(second, 0, FAKE_WRITE));
}

static void frame_is_freed_only_when_every_user_has_flushed_or_left(void **)
{
    begin(FRAME_SIZE, &plain);

    uint64_t free = frames_usage(0).free;

    enter(first);
    enter(second);
    assert_int_equal(guest_ram_release(&guest.ram, guest.stage2), STATUS_BUSY);
    assert_int_equal(guest_ram_release(&guest.ram, guest.stage2), STATUS_BUSY);
    assert_true(first->kicks == 1 && second->kicks == 1 && third->kicks == 0);
    enter(first);
    assert_int_equal(guest_ram_release(&guest.ram, guest.stage2), STATUS_BUSY);
    assert_int_equal(frames_usage(0).free, free);
    leave(second);
    assert_int_equal(guest_ram_release(&guest.ram, guest.stage2), STATUS_OK);
    assert_int_equal(frames_usage(0).free, free + FRAME_SIZE);
    end();
}

static void fetch_splits_only_its_own_frame(void **)
{
    begin(2 * GIB, &small_code);
    enter(first);
    enter(second);
    assert_true(reaches(second, 0, FAKE_WRITE));
    assert_int_equal(stage2_handle_fault(guest.stage2, gpa(0), false), STAGE2_RETRY);
    assert_false(reaches(first, 0, FAKE_FETCH));
    execute(first, 0, 0);
    assert_true(reaches(first, FRAME_SIZE - 1, FAKE_FETCH) && reaches(first, 0, FAKE_WRITE));
    assert_false(reaches(first, FRAME_SIZE, FAKE_FETCH));
    assert_int_equal(second->kicks, 0);
    execute(second, 0, 0);
    assert_int_equal(MAX(first->mmu.largest_code_page, second->mmu.largest_code_page), PAGE_SIZE);
    assert_int_equal(stage2_handle_fault(guest.stage2, gpa(2 * GIB), true), STAGE2_NOT_RAM);
    end();
}

/* The VM's other parts need 100 KiB of its 256, and the heap may keep 0.01% of RAM idle. */
static uint64_t allowance(uint64_t ram)
{
    return 156 * KIB + ram * 4 / 10000;
}

static void guest_that_runs_everywhere_stays_within_the_memory_target(void **)
{
    const uint64_t sizes[] = {4 * MIB, 128 * MIB, 3 * GIB};

    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
        begin(sizes[i], &small_code);
        enter(first);
        for (unsigned pass = 0; pass < 2; pass++) {
            for (uint64_t edge = FRAME_SIZE; edge < sizes[i]; edge += FRAME_SIZE) {
                execute(first, edge - 1, edge);
                assert_true(guest.account.bytes <= allowance(sizes[i]));
            }
        }
        assert_int_equal(first->mmu.largest_code_page, PAGE_SIZE);
        end();
    }
}

static void table_is_recycled_only_when_every_user_has_flushed(void **)
{
    uint64_t address = 0;

    begin(256 * MIB, &small_code);
    enter(first);
    enter(second);
    for (; !second->kicks; address += FRAME_SIZE)
        assert_false(try_fetch(first, address));

    uint64_t held = guest.account.bytes;

    for (unsigned i = 0; i < 10; i++)
        assert_false(try_fetch(first, address));
    assert_int_equal(second->kicks, 1);
    fake_host.filled_bytes = 0;
    enter(second);
    execute(first, address, address);
    assert_int_equal(guest.account.bytes, held);
    assert_int_equal(fake_host.filled_bytes, 0); /* the heap was not asked */
    end();
}

static void empty_heap_stops_only_a_guest_with_nothing_to_recycle(void **)
{
    begin(16 * MIB, &small_code);
    enter(first);

    void **hoard = exhaust_heap();

    assert_int_equal(stage2_handle_fault(guest.stage2, gpa(0), true), STAGE2_NO_MEMORY);
    release_heap(hoard);
    execute(first, FRAME_SIZE - 1, FRAME_SIZE);
    exhaust_heap();
    for (uint64_t edge = FRAME_SIZE; edge < 16 * MIB; edge += FRAME_SIZE)
        execute(first, edge - 1, edge);
    end();
}

/* The model: each frame holds its own guest address while a vCPU may reach it, and POISON as soon
 * as stage2 says that none can. */
#define MODEL_FRAMES 96

static struct model_frame {
    struct stage2_unmapped unmapped;
    enum {
        MAPPED,
        FLUSHING,
        GONE
    } state;
} model[MODEL_FRAMES];

static void label_frames(void)
{
    for (uint64_t i = 0, address = 0; i < MODEL_FRAMES; i++, address += FRAME_SIZE) {
        assert_int_equal(guest_write(guest.stage2, gpa(address), &address, 8), STATUS_OK);
        model[i].state = MAPPED;
    }
}

static void advance_frame(uint64_t index)
{
    struct model_frame *frame = &model[index];

    if (frame->state == MAPPED) {
        *frame = (struct model_frame){unmap(index * FRAME_SIZE), FLUSHING};
    } else if (frame->state == GONE) {
        *word_at(frame->unmapped.frames, 0) = index * FRAME_SIZE;
        map_again(index * FRAME_SIZE, frame->unmapped);
        frame->state = MAPPED;
    } else if (stage2_is_flushed(guest.stage2, frame->unmapped.generation)) {
        *word_at(frame->unmapped.frames, 0) = POISON;
        frame->state = GONE;
    } else {
        assert_true(first->kicks || second->kicks || third->kicks);
    }
}

static void access_frame(struct vcpu *vcpu, gpa_t address, enum fake_access access)
{
    uint64_t index = address.raw / FRAME_SIZE;
    hpa_t target;

    if (!vcpu->entered)
        enter(vcpu);
    if (fake_mmu_translate(&vcpu->mmu, address, access, &target)) {
        assert_int_equal(*word_at(target, -(address.raw % FRAME_SIZE)), index * FRAME_SIZE);
        return;
    }
    assert_int_equal(stage2_handle_fault(guest.stage2, address, access == FAKE_FETCH),
                     model[index].state == MAPPED ? STAGE2_RETRY : STAGE2_NOT_RAM);
    enter(vcpu);
}

static void take_random_step(uint64_t *seed)
{
    gpa_t address = gpa(random_below(seed, MODEL_FRAMES * FRAME_SIZE));
    uint64_t index = address.raw / FRAME_SIZE, choice = random_below(seed, 100);
    struct vcpu *vcpu = &vcpus[random_below(seed, VCPUS)];

    if (choice < 2)
        leave(vcpu);
    else if (choice < (model[index].state == MAPPED ? 4 : 30))
        advance_frame(index);
    else /* The third only reads, so it seldom exits, and keeps what is stale for long. */
        access_frame(vcpu, address, vcpu == third ? FAKE_READ : BIT(random_below(seed, 3)));
}

static void no_stale_translation_reaches_a_reused_frame_or_table(void **)
{
    for (uint64_t round = 0; round < 8; round++) {
        struct stage2_options options = {.format = round % 2, .small_code_pages = round >= 2};
        uint64_t seed = round;

        begin(MODEL_FRAMES * FRAME_SIZE, &options);
        label_frames();
        for (unsigned i = 0; i < 10000; i++) {
            take_random_step(&seed);
            assert_true(guest.account.bytes <= allowance(MODEL_FRAMES * FRAME_SIZE));
        }
        assert_int_equal(first->mmu.largest_code_page,
                         options.small_code_pages ? PAGE_SIZE : FRAME_SIZE);
        end();
    }
}

static _Atomic bool reader_runs;

static void *count_bad_reads(void *count)
{
    uint64_t seed = 1, label;

    for (reader_runs = true; reader_runs;) {
        uint64_t address = random_below(&seed, MODEL_FRAMES) * FRAME_SIZE;

        (void)stage2_enter(guest.stage2, &second->user);
        if (guest_read(guest.stage2, gpa(address), &label, 8) != STATUS_OK || label != address)
            ++*(unsigned *)count;
        stage2_leave(guest.stage2, &second->user);
    }
    return NULL;
}

static void reads_on_another_thread_are_right_while_tables_are_recycled(void **)
{
    uint64_t seed = 2;
    unsigned bad_reads = 0;
    pthread_t reader;

    begin(MODEL_FRAMES * FRAME_SIZE, &small_code);
    label_frames();
    assert_int_equal(pthread_create(&reader, NULL, count_bad_reads, &bad_reads), 0);
    while (!reader_runs)
        sched_yield();
    enter(first);
    for (unsigned i = 0; i < 20000; i++)
        try_fetch(first, random_below(&seed, MODEL_FRAMES) * FRAME_SIZE);
    reader_runs = false;
    assert_int_equal(pthread_join(reader, NULL), 0);
    assert_int_equal(bad_reads, 0);
    end();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flush_is_asked_for_only_when_owed),
        cmocka_unit_test(stale_translation_lasts_until_the_next_entry),
        cmocka_unit_test(frame_is_freed_only_when_every_user_has_flushed_or_left),
        cmocka_unit_test(fetch_splits_only_its_own_frame),
        cmocka_unit_test(guest_that_runs_everywhere_stays_within_the_memory_target),
        cmocka_unit_test(table_is_recycled_only_when_every_user_has_flushed),
        cmocka_unit_test(empty_heap_stops_only_a_guest_with_nothing_to_recycle),
        cmocka_unit_test(no_stale_translation_reaches_a_reused_frame_or_table),
        cmocka_unit_test(reads_on_another_thread_are_right_while_tables_are_recycled),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

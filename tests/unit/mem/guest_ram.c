/* A VM's RAM, and the accessor through which the hypervisor reaches it. */
#include "hv/mem/watch.h"
#include "tests/unit/fake/mmu.h"
#include "tests/unit/mem/support.h"

static const struct stage2_options plain = {.gigabyte_pages = true};
static struct fake_guest guest;
static struct fake_mmu mmu;

static void reserve(uint64_t size)
{
    uint64_t available;

    guest = (struct fake_guest){0};
    guest.stage2 = stage2_create(&plain, 0, &guest.account);
    assert_int_equal(guest_ram_reserve(&guest.ram, size, 0, &available), STATUS_OK);
}

static uint64_t read_word(struct stage2 *memory, uint64_t address)
{
    uint64_t word;

    assert_int_equal(guest_read(memory, gpa(address), &word, sizeof(word)), STATUS_OK);
    return word;
}

static void ram_goes_round_the_device_window(void **)
{
    static const struct {
        uint64_t address;
        bool is_ram;
    } cases[] = {
        {0, true},
        {PLATFORM_LOW_RAM_LIMIT - 1, true},
        {PLATFORM_LOW_RAM_LIMIT, false},
        {PLATFORM_LAPIC, false},
        {PLATFORM_HIGH_RAM - 1, false},
        {PLATFORM_HIGH_RAM, true},
        {PLATFORM_HIGH_RAM + 4 * MIB - 1, true},
        {PLATFORM_HIGH_RAM + 4 * MIB, false},
        {BIT(48), false},
        {UINT64_MAX, false},
    };
    struct stage2 *memory = fake_guest_memory(PLATFORM_LOW_RAM_LIMIT + 4 * MIB);

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        gpa_t address = gpa(cases[i].address);
        uint8_t byte;

        assert_int_equal(stage2_is_ram(memory, address), cases[i].is_ram);
        assert_int_equal(guest_read(memory, address, &byte, 1) == STATUS_OK, cases[i].is_ram);
        assert_int_equal(stage2_handle_fault(memory, address, false),
                         cases[i].is_ram ? STAGE2_RETRY : STAGE2_NOT_RAM);
    }
}

static void gigabyte_pages_are_used_only_when_allowed(void **)
{
    for (unsigned i = 0; i < 4; i++) {
        struct stage2_options options = {.format = i / 2, .gigabyte_pages = i % 2};
        hpa_t frame;

        fake_ram_init(2 * GIB);
        fake_guest_create(&guest, GIB + FRAME_SIZE, &options);
        fake_mmu_init(&mmu, options.format, stage2_root(guest.stage2));
        assert_true(fake_mmu_translate(&mmu, gpa(GIB), FAKE_FETCH, &frame));
        assert_int_equal(mmu.largest_code_page, FRAME_SIZE);
        assert_true(fake_mmu_translate(&mmu, gpa(GIB - 1), FAKE_FETCH, &frame));
        assert_int_equal(mmu.largest_code_page, options.gigabyte_pages ? GIB : FRAME_SIZE);
    }
}

static void frame_is_zero_by_the_time_it_is_mapped(void **)
{
    uint64_t checked = 0;
    enum status status;

    fake_ram_init(16 * MIB);
    frames_poison(POISON);
    reserve(8 * MIB);
    do {
        status = guest_ram_populate(&guest.ram, guest.stage2);
        for (; stage2_is_ram(guest.stage2, gpa(checked)); checked += PAGE_SIZE) {
            assert_int_equal(read_word(guest.stage2, checked), 0);
            assert_int_equal(read_word(guest.stage2, checked + PAGE_SIZE - 8), 0);
        }
    } while (status == STATUS_BUSY);
    assert_int_equal(status, STATUS_OK);
    assert_int_equal(checked, 8 * MIB);
}

static void steps_are_short_whatever_the_size(void **)
{
    enum status status;

    fake_ram_init(2 * GIB);
    fake_host.filled_bytes = 0;
    reserve(GIB + 256 * MIB);
    do {
        status = guest_ram_populate(&guest.ram, guest.stage2);
        assert_true(fake_host.filled_bytes < MIB);
        fake_host.filled_bytes = 0;
    } while (status == STATUS_BUSY);
    do {
        uint64_t before = frames_usage(0).free;

        status = guest_ram_release(&guest.ram, guest.stage2);
        assert_true((frames_usage(0).free - before) % GIB <= 32 * MIB);
    } while (status == STATUS_BUSY);
}

static void release_returns_everything_after_any_step(void **)
{
    fake_ram_init(16 * MIB);

    uint64_t free = frames_usage(0).free, used = heap_usage().used;
    enum status status = STATUS_BUSY;

    for (unsigned steps = 0; status == STATUS_BUSY; steps++) {
        reserve(6 * MIB);
        for (unsigned i = 0; i < steps; i++)
            status = guest_ram_populate(&guest.ram, guest.stage2);
        fake_guest_destroy(&guest);
        assert_int_equal(frames_usage(0).free, free);
        assert_int_equal(heap_usage().used, used);
        assert_int_equal(guest.account.bytes, 0);
    }
}

static void refused_reservation_says_how_much_there_is(void **)
{
    struct guest_ram first = {0}, second = {0};
    uint64_t available, rest;

    fake_ram_init(32 * MIB);
    assert_int_equal(guest_ram_reserve(&first, GIB, 0, &available), STATUS_NO_MEMORY);
    assert_int_equal(guest_ram_reserve(&first, available, 0, &rest), STATUS_OK);
    assert_int_equal(guest_ram_reserve(&second, FRAME_SIZE, 0, &rest), STATUS_NO_MEMORY);
    assert_int_equal(rest, 0);
    assert_int_equal(guest_ram_release(&first, NULL), STATUS_OK);
    assert_int_equal(guest_ram_reserve(&second, available, 0, &rest), STATUS_OK);
}

static void populate_goes_on_after_the_heap_ran_out(void **)
{
    enum status status;

    fake_ram_init(16 * MIB);
    reserve(FRAME_SIZE);

    void **hoard = exhaust_heap();

    assert_null(stage2_create(&plain, 0, NULL));
    while ((status = guest_ram_populate(&guest.ram, guest.stage2)) == STATUS_BUSY)
        continue;
    assert_int_equal(status, STATUS_NO_MEMORY);
    assert_false(stage2_is_ram(guest.stage2, gpa(0)));
    release_heap(hoard);
    assert_int_equal(guest_ram_populate(&guest.ram, guest.stage2), STATUS_OK);
    assert_int_equal(read_word(guest.stage2, 0), 0);
}

static void best_node_has_the_most_free_memory(void **)
{
    hpa_t ram = fake_ram_map(48 * MIB);
    struct guest_ram taken = {0};
    uint64_t available;

    frames_add(ram, hpa(ram.raw + 16 * MIB), 0);
    frames_add(hpa(ram.raw + 16 * MIB), hpa(ram.raw + 48 * MIB), 2);
    assert_int_equal(guest_ram_best_node(), 2);
    assert_int_equal(guest_ram_reserve(&taken, 24 * MIB, 2, &available), STATUS_OK);
    assert_int_equal(guest_ram_best_node(), 0);
}

static void accessor_and_processor_agree_across_frames(void **)
{
    struct stage2 *memory = fake_guest_memory(4 * MIB);
    uint64_t seed = 1;

    fake_mmu_init(&mmu, STAGE2_EPT, stage2_root(memory));
    for (unsigned round = 0; round < 1000; round++) {
        uint8_t bytes[16], back[sizeof(bytes)];
        uint64_t address = FRAME_SIZE - random_below(&seed, 20);
        size_t size = random_below(&seed, sizeof(bytes) + 1);
        hpa_t byte;

        for (size_t i = 0; i < size; i++)
            bytes[i] = random_next(&seed);
        assert_int_equal(guest_write(memory, gpa(address), bytes, size), STATUS_OK);
        for (size_t i = 0; i < size; i++) {
            assert_true(fake_mmu_translate(&mmu, gpa(address + i), FAKE_READ, &byte));
            assert_int_equal(*(uint8_t *)hpa_to_pointer(byte), bytes[i]);
        }
        assert_int_equal(guest_read(memory, gpa(address), back, size), STATUS_OK);
        assert_memory_equal(back, bytes, size);
    }
}

static void access_that_leaves_ram_moves_nothing(void **)
{
    struct stage2 *memory = fake_guest_memory(4 * MIB);
    uint64_t word = POISON;

    assert_int_equal(guest_write(memory, gpa(4 * MIB - 4), &word, 8), STATUS_BAD_ADDRESS);
    assert_int_equal(read_word(memory, 4 * MIB - 8), 0);
    assert_int_equal(guest_read(memory, gpa(4 * MIB - 4), &word, 8), STATUS_BAD_ADDRESS);
    assert_int_equal(guest_read(memory, gpa(-4), &word, 8), STATUS_BAD_ADDRESS);
    assert_int_equal(guest_read(memory, gpa(8), &word, SIZE_MAX), STATUS_BAD_ADDRESS);
    assert_int_equal(word, POISON);
}

static void compare_exchange_changes_only_a_matching_word(void **)
{
    struct stage2 *memory = fake_guest_memory(FRAME_SIZE);

    assert_int_equal(guest_compare_exchange(memory, gpa(8), 8, 0, BIT(40) | 1), STATUS_OK);
    assert_int_equal(guest_compare_exchange(memory, gpa(8), 8, 1, 2), STATUS_BUSY);
    assert_int_equal(guest_compare_exchange(memory, gpa(8), 4, 0, 2), STATUS_BUSY);
    assert_int_equal(guest_compare_exchange(memory, gpa(8), 4, 1, 3), STATUS_OK);
    assert_int_equal(read_word(memory, 8), BIT(40) | 3);
    assert_int_equal(guest_compare_exchange(memory, gpa(4), 8, 0, 1), STATUS_INVALID);
    assert_int_equal(guest_compare_exchange(memory, gpa(0), 2, 0, 1), STATUS_INVALID);
    assert_int_equal(guest_compare_exchange(memory, gpa(FRAME_SIZE), 4, 0, 1), STATUS_BAD_ADDRESS);
}

static void guest_that_has_all_it_can_get_and_watches_it_leaves_the_heap_room(void **)
{
    struct guest_ram ram = {0};
    uint64_t available, cursor = 0, written = 0;
    enum status status;

    fake_ram_init(4 * GIB);
    assert_int_equal(guest_ram_reserve(&ram, 4 * GIB, 0, &available), STATUS_NO_MEMORY);

    struct stage2 *stage2 = stage2_create(&(struct stage2_options){0}, 0, NULL);
    struct frames_claim claim = {0};

    /* Mapped by hand, since zeroing would touch it all. */
    assert_int_equal(frames_claim(&claim, available, 0, &available), STATUS_OK);
    for (uint64_t offset = 0; offset < available; offset += FRAME_SIZE)
        assert_int_equal(
            stage2_map(stage2, gpa(PLATFORM_HIGH_RAM + offset), frames_take(&claim), FRAME_SIZE),
            STATUS_OK);
    do
        status = watch_sweep(stage2, SWEEP_ARM_HOST, &cursor, &written);
    while (status == STATUS_BUSY);
    assert_int_equal(status, STATUS_OK);
    assert_non_null(heap_alloc(FRAME_SIZE, 0, NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(guest_that_has_all_it_can_get_and_watches_it_leaves_the_heap_room),
        cmocka_unit_test(ram_goes_round_the_device_window),
        cmocka_unit_test(gigabyte_pages_are_used_only_when_allowed),
        cmocka_unit_test(frame_is_zero_by_the_time_it_is_mapped),
        cmocka_unit_test(steps_are_short_whatever_the_size),
        cmocka_unit_test(release_returns_everything_after_any_step),
        cmocka_unit_test(refused_reservation_says_how_much_there_is),
        cmocka_unit_test(populate_goes_on_after_the_heap_ran_out),
        cmocka_unit_test(best_node_has_the_most_free_memory),
        cmocka_unit_test(accessor_and_processor_agree_across_frames),
        cmocka_unit_test(access_that_leaves_ram_moves_nothing),
        cmocka_unit_test(compare_exchange_changes_only_a_matching_word),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Properties of the whole board under seeded random use. */

#include "tests/unit/dev/rig.h"

#define SEEDS 120
#define STEPS 1500

struct range {
    uint16_t first, count;
};

static const struct range ports[] = {
    {0x3f8, 8}, {0x20, 2}, {0xa0, 2}, {0x4d0, 2}, {0x40, 4},    {0x61, 1},
    {0x64, 1},  {0x70, 2}, {0x92, 1}, {0xf4, 1},  {0xb000, 12}, {0xcf8, 8},
};

/* One kind of step. Returns what the guest saw. */
typedef uint64_t action(uint64_t *random);

#define ONE_OF(random, ...)                                                                        \
    ((uint32_t[]){__VA_ARGS__}[random_below(random, ARRAY_SIZE(((uint32_t[]){__VA_ARGS__})))])

/* Small numbers are the ones that make things happen soon. */
static uint64_t any_value(uint64_t *random)
{
    uint64_t value = random_next(random);

    return random_below(random, 3) ? value : value % 16;
}

static uint64_t use_port(uint64_t *random, uint16_t port, unsigned size)
{
    uint64_t value = any_value(random);

    if (random_below(random, 2))
        return in(port, size);
    return board_port(&rig->board, port, size, true, &value);
}

static uint64_t use_any_port(uint64_t *random)
{
    struct range range = ports[random_below(random, ARRAY_SIZE(ports))];
    uint16_t port = range.first - 3 + random_below(random, range.count + 4);

    return use_port(random, port, ONE_OF(random, 1, 2, 4));
}

static uint64_t use_any_memory(uint64_t *random)
{
    uint64_t address = ONE_OF(random, 0xfec00000, 0xfec01000, 0xe0000000, 0xe0100000);
    unsigned size = 1 + random_below(random, 8);

    address += random_below(random, 0x50) - 8;
    if (random_below(random, 2))
        return load(address, size);
    store(address, size, any_value(random));
    return 0;
}

static uint64_t use_uart(uint64_t *random)
{
    if (random_below(random, 16) == 0)
        type(&"what the user has typed"[random_below(random, 23)]);
    if (random_below(random, 16) == 0)
        rig->line_room = random_below(random, 8);
    return use_port(random, 0x3f8 + ONE_OF(random, 0, 0, 0, 1, 2, 3, 4, 5, 5, 5, 6, 7), 1);
}

static uint64_t use_pic(uint64_t *random)
{
    if (rig->intr && random_below(random, 2))
        return board_acknowledge(&rig->board);
    if (random_below(random, 2))
        outb(0x20, ONE_OF(random, 0x20, 0x20, 0x80, 0x68, 0x0b, 0xc3));
    return use_port(random, ONE_OF(random, 0x20, 0x21, 0x21, 0x21, 0xa0, 0xa1, 0x4d0, 0x4d1), 1);
}

static uint64_t use_ioapic(uint64_t *random)
{
    unsigned pin = ONE_OF(random, 2, 4, 8, 9);

    if (random_below(random, 2))
        route(pin, (random_next(random) & 0x18900) | 0x40);
    for (unsigned i = ONE_OF(random, 0, 1, 1, IOAPIC_STORM_REPEATS / 2); i > 0; i--)
        board_end_of_interrupt(&rig->board, 0x40);
    rig->refuse_messages = random_below(random, 16) == 0;
    return ioapic_get(ONE_OF(random, 0, 0x10 + 2 * pin));
}

static uint64_t use_pit(uint64_t *random)
{
    return use_port(random, ONE_OF(random, 0x40, 0x40, 0x41, 0x42, 0x42, 0x43, 0x61), 1);
}

static uint64_t use_rtc(uint64_t *random)
{
    if (random_below(random, 8) == 0)
        out(0x70, 2, 0x200a | random_below(random, 16) << 8);
    if (random_below(random, 2))
        outb(0x70, random_below(random, 8) ? random_below(random, 14) : 0x32);
    return use_port(random, 0x71, 1);
}

/* A long wait is a host that was late, so that it need not ring thousands of alarms. */
static uint64_t wait(uint64_t *random)
{
    if (random_below(random, 8) == 0)
        rig->now += random_below(random, 1ULL << random_below(random, 48));
    pass_time(random_below(random, 1ULL << random_below(random, 21)));
    return 0;
}

static uint64_t take_step(uint64_t *random)
{
    static action *const actions[] = {
        use_any_port, use_any_port, use_any_memory, use_uart, use_uart, use_pic,
        use_ioapic,   use_pit,      use_pit,        use_rtc,  wait,
    };

    return actions[random_below(random, ARRAY_SIZE(actions))](random);
}

static void rebuilt_board_behaves_like_one_that_runs_on(void **)
{
    static struct rig steady, rebuilt;

    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        uint64_t random = seed;

        rig_start(&steady);
        rig_start(&rebuilt);
        for (unsigned step = 0; step < STEPS; step++) {
            bool rebuild = random_below(&random, 4) == 0;
            uint64_t same_random = random;

            /* Resuming includes a poll, which takes up what the line has to offer. */
            rig = &steady;
            if (rebuild)
                board_poll(&steady.board);
            uint64_t seen = take_step(&random);

            rig = &rebuilt;
            if (rebuild)
                rig_rebuild();
            assert_int_equal(take_step(&same_random), seen);
            assert_int_equal(rebuilt.history, steady.history);
            assert_int_equal(rebuilt.intr, steady.intr);
            assert_int_equal(rebuilt.alarm, steady.alarm);
        }
    }
}

/* If a poll finds work that no alarm announced, a halted guest would have slept through it. */
static void no_interrupt_is_due_before_the_alarm(void **)
{
    for (uint64_t seed = 0; seed < SEEDS / 4; seed++) {
        uint64_t random = seed;

        rig_setup(NULL);
        for (unsigned step = 0; step < STEPS; step++) {
            rig->line_room = RIG_ENDLESS;
            board_poll(&rig->board);
            take_step(&random);
            if (rig->board.uart.output.count || rig->alarm <= rig->now)
                continue;

            unsigned messages = rig->messages;
            bool intr = rig->intr;
            rig->now += MIN(rig->alarm - rig->now - 1, NS_PER_SECOND);
            board_poll(&rig->board);
            assert_int_equal(rig->messages, messages);
            assert_int_equal(rig->intr, intr);
        }
    }
}

static bool is_claimed(unsigned port)
{
    for (unsigned i = 0; i < ARRAY_SIZE(ports); i++) {
        if (port - ports[i].first < ports[i].count)
            return true;
    }
    return false;
}

static void unclaimed_ports_read_all_ones_and_change_nothing(void **)
{
    uint8_t before[sizeof(struct board)] = {0}, after[sizeof(struct board)] = {0};

    state_save(&board_state, &rig->board, before);
    for (unsigned port = 0; port <= UINT16_MAX; port++) {
        if (is_claimed(port))
            continue;
        outb(port, 0xfe);
        assert_int_equal(inb(port), 0xff);
    }
    assert_int_equal(in(0xffff, 4), 0xffffffff);
    assert_int_equal(load(0xfec01000, 4), 0xffffffff);
    assert_int_equal(load(UINT64_MAX, 8), UINT64_MAX);
    state_save(&board_state, &rig->board, after);
    assert_memory_equal(before, after, sizeof(before));
    assert_int_equal(rig->power_calls, 0);
}

static void every_port_takes_every_size(void **)
{
    uint64_t random = 1;

    for (unsigned port = 0; port <= UINT16_MAX; port++) {
        for (unsigned size = 1; size <= 4; size *= 2) {
            out(port, size, random_next(&random));
            in(port, size);
        }
    }
    assert_true(rig->power_calls >= 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(rebuilt_board_behaves_like_one_that_runs_on),
        RIG_TEST(no_interrupt_is_due_before_the_alarm),
        RIG_TEST(unclaimed_ports_read_all_ones_and_change_nothing),
        RIG_TEST(every_port_takes_every_size),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

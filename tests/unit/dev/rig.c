#include "tests/unit/dev/rig.h"

#include <string.h>

struct rig *rig;

static void record(uint64_t event)
{
    rig->history ^= event;
    rig->history = random_next(&rig->history);
}

static uint64_t now(struct board_host *)
{
    return rig->now;
}

static uint64_t wall_time(struct board_host *)
{
    return rig->wall_at_start + rig->now;
}

static void set_alarm(struct board_host *, uint64_t deadline)
{
    rig->alarm = deadline;
}

static bool deliver(struct board_host *, struct apic_message message)
{
    if (rig->refuse_messages)
        return false;
    rig->messages++;
    rig->message = message;
    record((uint64_t)message.destination << 32 | message.vector << 16 | message.mode << 8 |
           message.logical << 1 | message.level);
    return true;
}

static void set_intr(struct board_host *, bool level)
{
    rig->intr = level;
}

static void power(struct board_host *, enum board_power action, uint32_t status)
{
    rig->power_calls++;
    rig->action = action;
    rig->status = status;
    record((uint64_t)action << 32 | status);
}

static bool serial_put(struct board_host *, uint8_t byte)
{
    if (!rig->line_room)
        return false;
    rig->line_room--;
    rig->sent[rig->sent_count++ % sizeof(rig->sent)] = byte;
    record(byte);
    return true;
}

static bool serial_get(struct board_host *, uint8_t *byte)
{
    if (!*rig->typed)
        return false;
    *byte = *rig->typed++;
    return true;
}

void rig_start(struct rig *new_rig)
{
    rig = new_rig;
    *rig = (struct rig){
        .host = {now, wall_time, set_alarm, deliver, set_intr, power, serial_put, serial_get},
        .wall_at_start = RIG_EPOCH,
        .typed = "",
        .line_room = RIG_ENDLESS,
    };
    board_init(&rig->board, &rig->host);
    board_resume(&rig->board);
}

int rig_setup(void **)
{
    static struct rig only;

    rig_start(&only);
    return 0;
}

void rig_rebuild(void)
{
    uint8_t saved[sizeof(struct board)];

    state_save(&board_state, &rig->board, saved);
    memset(&rig->board, 0xa5, sizeof(rig->board));
    rig->alarm = 0;
    rig->intr = !rig->intr;
    board_init(&rig->board, &rig->host);
    state_restore(&board_state, &rig->board, saved);
    board_resume(&rig->board);
}

void pass_time(uint64_t nanoseconds)
{
    uint64_t end = rig->now + nanoseconds;

    while (rig->alarm <= end) {
        rig->now = MAX(rig->now, rig->alarm);
        rig->alarm = NEVER;
        rig->alarms_rung++;
        board_poll(&rig->board);
        assert_true(rig->alarm > rig->now);
    }
    rig->now = end;
}

void type(const char *text)
{
    rig->typed = text;
    board_poll(&rig->board);
}

uint32_t in(uint16_t port, unsigned size)
{
    uint64_t value = UINT64_MAX / 3;

    assert_int_equal(board_port(&rig->board, port, size, false, &value), IO_DONE);
    assert_int_equal(value >> 8 * size, 0);
    return value;
}

void out(uint16_t port, unsigned size, uint32_t value)
{
    assert_int_equal(board_port(&rig->board, port, size, true, &(uint64_t){value}), IO_DONE);
}

uint8_t inb(uint16_t port)
{
    return in(port, 1);
}

void outb(uint16_t port, uint8_t value)
{
    out(port, 1, value);
}

enum io_result try_outb(uint16_t port, uint8_t value)
{
    return board_port(&rig->board, port, 1, true, &(uint64_t){value});
}

uint64_t load(uint64_t address, unsigned size)
{
    uint64_t value = UINT64_MAX / 3;

    assert_int_equal(board_mmio(&rig->board, gpa(address), size, false, &value), IO_DONE);
    return value;
}

void store(uint64_t address, unsigned size, uint64_t value)
{
    assert_int_equal(board_mmio(&rig->board, gpa(address), size, true, &value), IO_DONE);
}

uint32_t ioapic_get(unsigned index)
{
    store(0xfec00000, 4, index);
    return load(0xfec00010, 4);
}

void ioapic_set(unsigned index, uint32_t value)
{
    store(0xfec00000, 4, index);
    store(0xfec00010, 4, value);
}

void route(unsigned pin, uint32_t entry)
{
    ioapic_set(0x10 + 2 * pin, entry);
}

/* A board on a fake host, whose clock moves only when a test says so.
 *
 * The tests write registers as the numbers of the data sheets, not through the models' own names,
 * so that a wrong constant in a model fails them. */
#pragma once

#include "hv/dev/board.h"
#include "tests/unit/unit.h"

#define RIG_EPOCH   (1700000000 * NS_PER_SECOND) /* Tuesday, 2023-11-14 22:13:20 */
#define RIG_ENDLESS SIZE_MAX

struct rig {
    struct board_host host;
    struct board board;

    uint64_t now, wall_at_start, alarm;
    unsigned alarms_rung;

    bool refuse_messages, intr;
    unsigned messages;
    struct apic_message message; /* the last one */

    unsigned power_calls;
    enum board_power action;
    uint32_t status;

    const char *typed; /* what the board has yet to take */
    size_t line_room, sent_count;
    char sent[256];

    uint64_t history; /* a hash of the messages, power calls and bytes sent */
};

/* The board that the functions below work on. */
extern struct rig *rig;

/* Makes `new_rig` the current one, with a board at power-on. */
void rig_start(struct rig *new_rig);

/* Saves the board, wrecks it, and builds it again from what was saved. */
void rig_rebuild(void);

/* Moves the clock on, and rings each alarm on the way. */
void pass_time(uint64_t nanoseconds);

void type(const char *text);

/* None of these may be IO_BUSY. */
uint32_t in(uint16_t port, unsigned size);
void out(uint16_t port, unsigned size, uint32_t value);
uint8_t inb(uint16_t port);
void outb(uint16_t port, uint8_t value);
uint64_t load(uint64_t address, unsigned size);
void store(uint64_t address, unsigned size, uint64_t value);

enum io_result try_outb(uint16_t port, uint8_t value);

uint32_t ioapic_get(unsigned index);
void ioapic_set(unsigned index, uint32_t value);

/* Writes the lower half of a pin's redirection entry. */
void route(unsigned pin, uint32_t entry);

int rig_setup(void **state);

#define RIG_TEST(name) cmocka_unit_test_setup(name, rig_setup)

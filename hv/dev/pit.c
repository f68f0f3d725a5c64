/* Names are those of the 82C54 data sheet. */
#include "hv/dev/pit.h"

#include "hv/dev/bcd.h"
#include "hv/dev/ticks.h"

#define CONTROL_PORT 3

#define CONTROL_BCD     BIT(0)
#define CONTROL_MODE    BITS(3, 1)
#define CONTROL_ACCESS  BITS(5, 4)
#define CONTROL_COUNTER BITS(7, 6)

#define READ_BACK            3 /* in place of a counter */
#define READ_BACK_COUNTER(n) BIT((n) + 1)
#define READ_BACK_NO_STATUS  BIT(4)
#define READ_BACK_NO_COUNT   BIT(5)

#define STATUS_NULL_COUNT BIT(6)
#define STATUS_OUTPUT     BIT(7)

#define PORT_B_GATE     BIT(0)
#define PORT_B_WRITABLE BITS(3, 0)
#define PORT_B_REFRESH  BIT(4)
#define PORT_B_OUTPUT   BIT(5)

#define IRQ_COUNTER     0
#define SPEAKER_COUNTER 2
#define REFRESH_TICKS   18 /* as firmware programs counter 1 */

#define BINARY_RANGE 0x10000
#define BCD_RANGE    10000

enum access {
    ACCESS_LATCH,
    ACCESS_LOW,
    ACCESS_HIGH,
    ACCESS_BOTH
};

enum mode {
    MODE_TERMINAL_COUNT,
    MODE_ONE_SHOT,
    MODE_RATE,
    MODE_SQUARE_WAVE,
    MODE_SOFTWARE_STROBE,
    MODE_HARDWARE_STROBE,
};

static const struct state_field counter_fields[] = {
    STATE_INTEGER(struct pit_counter, started),
    STATE_INTEGER(struct pit_counter, suspended),
    STATE_INTEGER(struct pit_counter, reload),
    STATE_INTEGER(struct pit_counter, count),
    STATE_INTEGER(struct pit_counter, initial),
    STATE_INTEGER(struct pit_counter, latch),
    STATE_INTEGER(struct pit_counter, control),
    STATE_INTEGER(struct pit_counter, has_count),
    STATE_INTEGER(struct pit_counter, null_count),
    STATE_INTEGER(struct pit_counter, counting),
    STATE_INTEGER(struct pit_counter, low_byte),
    STATE_INTEGER(struct pit_counter, writing_high),
    STATE_INTEGER(struct pit_counter, reading_high),
    STATE_INTEGER(struct pit_counter, count_latched),
    STATE_INTEGER(struct pit_counter, status_latched),
    STATE_INTEGER(struct pit_counter, status),
};
static const struct state_table counter_state = STATE_TABLE("pit_counter", counter_fields);

static const struct state_field pit_fields[] = {
    STATE_STRUCTS(struct pit, counters, &counter_state),
    STATE_INTEGER(struct pit, next_rise),
    STATE_INTEGER(struct pit, quiet_until),
    STATE_INTEGER(struct pit, port_b),
};
const struct state_table pit_state = STATE_TABLE("pit", pit_fields);

static enum mode mode_of(const struct pit_counter *counter)
{
    static const uint8_t modes[] = {
        MODE_TERMINAL_COUNT,  MODE_ONE_SHOT,        MODE_RATE, MODE_SQUARE_WAVE,
        MODE_SOFTWARE_STROBE, MODE_HARDWARE_STROBE, MODE_RATE, MODE_SQUARE_WAVE,
    };

    return modes[field_get(counter->control, CONTROL_MODE)];
}

static bool is_periodic(const struct pit_counter *counter)
{
    return mode_of(counter) == MODE_RATE || mode_of(counter) == MODE_SQUARE_WAVE;
}

static bool is_started_by_gate(const struct pit_counter *counter)
{
    return mode_of(counter) == MODE_ONE_SHOT || mode_of(counter) == MODE_HARDWARE_STROBE;
}

static uint32_t period_of(const struct pit_counter *counter)
{
    if (counter->control & CONTROL_BCD)
        return counter->initial ? from_bcd(counter->initial) : BCD_RANGE;
    return counter->initial ? counter->initial : BINARY_RANGE;
}

static uint64_t elapsed(const struct pit_counter *counter, uint64_t tick)
{
    uint64_t end = MIN(tick, counter->suspended);

    return end > counter->started ? end - counter->started : 0;
}

static uint16_t current_count(const struct pit_counter *counter, uint64_t tick)
{
    if (!counter->counting)
        return counter->initial;

    uint64_t ticks = elapsed(counter, tick);
    uint32_t period = period_of(counter), value;

    if (mode_of(counter) == MODE_RATE)
        value = period - ticks % period;
    else if (mode_of(counter) == MODE_SQUARE_WAVE) /* down by two, once for each half */
        value = align_down(period, 2) - 2 * (ticks % period % ((period + 1) / 2));
    else if (counter->control & CONTROL_BCD)
        value = period + BCD_RANGE - ticks % BCD_RANGE;
    else
        value = period - ticks;
    return counter->control & CONTROL_BCD ? to_bcd(value) : value;
}

static bool output(const struct pit_counter *counter, uint64_t tick)
{
    if (!counter->counting)
        return mode_of(counter) != MODE_TERMINAL_COUNT;

    uint64_t ticks = elapsed(counter, tick);
    uint32_t period = period_of(counter);

    switch (mode_of(counter)) {
    case MODE_TERMINAL_COUNT:
    case MODE_ONE_SHOT:
        return ticks >= period;
    case MODE_RATE:
        return ticks % period != period - 1;
    case MODE_SQUARE_WAVE:
        return ticks % period < (period + 1) / 2;
    default:
        return ticks != period;
    }
}

/* The first rise of the output after `tick`, if the gate stays high. */
static uint64_t rise_after(const struct pit_counter *counter, uint64_t tick)
{
    if (!counter->counting)
        return NEVER;

    uint32_t period = period_of(counter);
    if (is_periodic(counter))
        return counter->started + (elapsed(counter, tick) / period + 1) * period;

    /* A strobe is low for the tick at which the count ends. */
    uint64_t rise = counter->started + period + (mode_of(counter) >= MODE_SOFTWARE_STROBE);
    return rise > tick ? rise : NEVER;
}

static void load(struct pit_counter *counter, uint64_t tick)
{
    counter->initial = counter->count;
    counter->started = tick;
    counter->suspended = counter->reload = NEVER;
    counter->null_count = false;
    counter->counting = true;
}

static void stop(struct pit_counter *counter, uint64_t tick)
{
    counter->initial = current_count(counter, tick);
    counter->reload = NEVER;
    counter->counting = false;
}

/* Every use of a counter starts here, so that a count that was waiting has taken effect. */
static struct pit_counter *counter_at(struct pit *pit, unsigned index, uint64_t tick)
{
    struct pit_counter *counter = &pit->counters[index];

    if (tick >= counter->reload)
        load(counter, counter->reload);
    return counter;
}

static void set_count(struct pit_counter *counter, uint16_t count, bool gate, uint64_t tick)
{
    counter->count = count;
    counter->has_count = counter->null_count = true;
    if (is_started_by_gate(counter) || (is_periodic(counter) && !gate))
        return;
    if (is_periodic(counter) && counter->counting) {
        counter->reload = rise_after(counter, tick);
        return;
    }
    load(counter, tick + 1);
    if (!gate)
        counter->suspended = tick;
}

static void write_count(struct pit_counter *counter, uint8_t value, bool gate, uint64_t tick)
{
    enum access access = field_get(counter->control, CONTROL_ACCESS);

    if (access != ACCESS_BOTH) {
        set_count(counter, access == ACCESS_HIGH ? value << 8 : value, gate, tick);
    } else if (counter->writing_high) {
        counter->writing_high = false;
        set_count(counter, value << 8 | counter->low_byte, gate, tick);
    } else {
        counter->writing_high = true;
        counter->low_byte = value;
        if (mode_of(counter) == MODE_TERMINAL_COUNT)
            stop(counter, tick);
    }
}

static void gate_rises(struct pit_counter *counter, uint64_t tick)
{
    if (is_periodic(counter) || is_started_by_gate(counter)) {
        if (counter->has_count)
            load(counter, tick + 1);
    } else if (counter->counting) {
        counter->started = MAX(tick - elapsed(counter, tick), counter->started);
        counter->suspended = NEVER;
    }
}

static void gate_falls(struct pit_counter *counter, uint64_t tick)
{
    if (is_periodic(counter))
        stop(counter, tick);
    else if (!is_started_by_gate(counter))
        counter->suspended = tick;
}

static void latch_count(struct pit_counter *counter, uint64_t tick)
{
    if (counter->count_latched)
        return;
    counter->latch = current_count(counter, tick);
    counter->count_latched = true;
}

static void latch_status(struct pit_counter *counter, uint64_t tick)
{
    if (counter->status_latched)
        return;
    counter->status = counter->control | (output(counter, tick) ? STATUS_OUTPUT : 0);
    if (counter->null_count || tick < counter->started)
        counter->status |= STATUS_NULL_COUNT;
    counter->status_latched = true;
}

static void read_back(struct pit *pit, uint8_t command, uint64_t tick)
{
    for (unsigned index = 0; index < PIT_COUNTERS; index++) {
        if (!(command & READ_BACK_COUNTER(index)))
            continue;
        if (!(command & READ_BACK_NO_COUNT))
            latch_count(counter_at(pit, index, tick), tick);
        if (!(command & READ_BACK_NO_STATUS))
            latch_status(counter_at(pit, index, tick), tick);
    }
}

static void reset_counter(struct pit_counter *counter, uint8_t control, uint16_t shown)
{
    *counter = (struct pit_counter){
        .suspended = NEVER,
        .reload = NEVER,
        .initial = shown,
        .control = control & ~CONTROL_COUNTER,
        .null_count = true,
    };
}

static void write_control(struct pit *pit, uint8_t value, uint64_t tick)
{
    unsigned index = field_get(value, CONTROL_COUNTER);

    if (index == READ_BACK) {
        read_back(pit, value, tick);
        return;
    }

    struct pit_counter *counter = counter_at(pit, index, tick);
    if (field_get(value, CONTROL_ACCESS) == ACCESS_LATCH)
        latch_count(counter, tick);
    else
        reset_counter(counter, value, current_count(counter, tick));
}

void pit_write(struct pit *pit, unsigned offset, uint8_t value, uint64_t now)
{
    uint64_t tick = ticks_at(now, PIT_HZ);
    const struct pit_counter *timer = counter_at(pit, IRQ_COUNTER, tick);
    bool was_high = output(timer, tick);

    if (offset == CONTROL_PORT)
        write_control(pit, value, tick);
    else
        write_count(counter_at(pit, offset, tick), value,
                    offset != SPEAKER_COUNTER || pit->port_b & PORT_B_GATE, tick);

    if (pit->next_rise <= now)
        return;
    if (!was_high && output(timer, tick))
        pit->next_rise = now;
    else
        pit->next_rise = time_of_tick(rise_after(timer, tick), PIT_HZ);
}

uint8_t pit_read(struct pit *pit, unsigned offset, uint64_t now)
{
    if (offset == CONTROL_PORT)
        return UINT8_MAX;

    uint64_t tick = ticks_at(now, PIT_HZ);
    struct pit_counter *counter = counter_at(pit, offset, tick);

    if (counter->status_latched) {
        counter->status_latched = false;
        return counter->status;
    }

    enum access access = field_get(counter->control, CONTROL_ACCESS);
    uint16_t count = counter->count_latched ? counter->latch : current_count(counter, tick);
    bool high = access == ACCESS_HIGH || counter->reading_high;

    counter->reading_high = access == ACCESS_BOTH && !high;
    if (!counter->reading_high)
        counter->count_latched = false;
    return high ? count >> 8 : count;
}

uint8_t pit_read_port_b(struct pit *pit, uint64_t now)
{
    uint64_t tick = ticks_at(now, PIT_HZ);

    return pit->port_b | (tick / REFRESH_TICKS % 2 ? PORT_B_REFRESH : 0) |
           (output(counter_at(pit, SPEAKER_COUNTER, tick), tick) ? PORT_B_OUTPUT : 0);
}

void pit_write_port_b(struct pit *pit, uint8_t value, uint64_t now)
{
    uint64_t tick = ticks_at(now, PIT_HZ);
    struct pit_counter *counter = counter_at(pit, SPEAKER_COUNTER, tick);

    if (value & ~pit->port_b & PORT_B_GATE)
        gate_rises(counter, tick);
    else if (~value & pit->port_b & PORT_B_GATE)
        gate_falls(counter, tick);
    pit->port_b = value & PORT_B_WRITABLE;
}

bool pit_take_interrupt(struct pit *pit, uint64_t now)
{
    if (now < pit_deadline(pit))
        return false;

    uint64_t tick = ticks_at(now, PIT_HZ);
    pit->next_rise = time_of_tick(rise_after(counter_at(pit, IRQ_COUNTER, tick), tick), PIT_HZ);
    pit->quiet_until = now + PIT_MIN_PERIOD;
    return true;
}

/* The data sheet leaves the state at power-on open. Here each counter waits for a count. */
void pit_init(struct pit *pit)
{
    uint8_t control =
        field_make(ACCESS_BOTH, CONTROL_ACCESS) | field_make(MODE_SQUARE_WAVE, CONTROL_MODE);

    *pit = (struct pit){.next_rise = NEVER};
    for (unsigned index = 0; index < PIT_COUNTERS; index++)
        reset_counter(&pit->counters[index], control, 0);
}

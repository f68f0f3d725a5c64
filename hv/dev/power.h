/* Power control: ACPI's PM1 registers and timer, and the PC's three ways to reset.
 *
 * The owner serializes all calls, and looks at power_sci() and power_deadline() after a write to
 * the ACPI registers. `now` is the VM's clock. */
#pragma once

#include "hv/dev/ticks.h"
#include "hv/lib/state.h"
#include "hv/platform.h"

#define POWER_TIMER_HZ      3579545
#define POWER_ACPI_LAST     (PLATFORM_PM_TIMER + 3) /* the ports start at PLATFORM_PM1_EVENT */
#define POWER_KEYBOARD_PORT 0x64
#define POWER_PORT_A        0x92

enum power_request {
    POWER_STAY_ON,
    POWER_OFF,
    POWER_RESET
};

struct power {
    uint64_t timer_carries; /* how often the timer's top bit had changed when TMR_STS was cleared */
    uint16_t pm1_enable, pm1_control;
    uint8_t reset_control;
};

extern const struct state_table power_state;

void power_init(struct power *power);

/* One byte at any port named above, or at PLATFORM_RESET_PORT. A wider access is its bytes in
 * turn. Repeating a write that made a request is harmless. */
uint8_t power_read(const struct power *power, uint16_t port, uint64_t now);
enum power_request power_write(struct power *power, uint16_t port, uint8_t value, uint64_t now);

/* All 32 bits at once. */
static inline uint32_t power_timer(uint64_t now)
{
    return ticks_at(now, POWER_TIMER_HZ);
}

bool power_sci(const struct power *power, uint64_t now);

/* When the SCI rises, or NEVER; also NEVER while it is high. */
uint64_t power_deadline(const struct power *power, uint64_t now);

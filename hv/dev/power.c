/* Names are those of the ACPI specification, chapter 4, and of Intel's chipsets. */
#include "hv/dev/power.h"

#define PM1_STATUS PLATFORM_PM1_EVENT
#define PM1_ENABLE (PLATFORM_PM1_EVENT + 2)

/* In both the status and the enable register. Only the timer's event ever happens, but the system
 * checks that the enables of the others stick. */
#define PM1_TMR    BIT(0)
#define PM1_GBL    BIT(5)
#define PM1_PWRBTN BIT(8)
#define PM1_SLPBTN BIT(9)
#define PM1_RTC    BIT(10)
#define PM1_EVENTS (PM1_TMR | PM1_GBL | PM1_PWRBTN | PM1_SLPBTN | PM1_RTC)

#define PM1_SCI_EN  BIT(0)
#define PM1_BM_RLD  BIT(1)
#define PM1_SLP_TYP BITS(12, 10)
#define PM1_SLP_EN  BIT(13)

#define TIMER_TOP_BIT 31

#define RESET_SYS_RST  BIT(1)
#define RESET_RST_CPU  BIT(2)
#define RESET_FULL_RST BIT(3)

#define PORT_A_RESET BIT(0)
#define PORT_A_A20   BIT(1)

/* The keyboard controller pulses those of its four outputs whose bits are clear in the command. */
#define KEYBOARD_PULSE      BITS(7, 4)
#define KEYBOARD_RESET_LINE BIT(0)
#define KEYBOARD_INPUT_FULL BIT(1)

static const struct state_field power_fields[] = {
    STATE_INTEGER(struct power, timer_carries),
    STATE_INTEGER(struct power, pm1_enable),
    STATE_INTEGER(struct power, pm1_control),
    STATE_INTEGER(struct power, reset_control),
};
const struct state_table power_state = STATE_TABLE("power", power_fields);

static uint64_t timer_carries(uint64_t now)
{
    return ticks_at(now, POWER_TIMER_HZ) >> TIMER_TOP_BIT;
}

static bool timer_status(const struct power *power, uint64_t now)
{
    return timer_carries(now) > power->timer_carries;
}

bool power_sci(const struct power *power, uint64_t now)
{
    return power->pm1_enable & PM1_TMR && timer_status(power, now);
}

uint64_t power_deadline(const struct power *power, uint64_t now)
{
    if (!(power->pm1_enable & PM1_TMR) || timer_status(power, now))
        return NEVER;
    return time_of_tick((power->timer_carries + 1) << TIMER_TOP_BIT, POWER_TIMER_HZ);
}

uint8_t power_read(const struct power *power, uint16_t port, uint64_t now)
{
    switch (port) {
    case PM1_STATUS:
        return timer_status(power, now) ? PM1_TMR : 0;
    case PM1_ENABLE ... PM1_ENABLE + 1:
        return power->pm1_enable >> 8 * (port - PM1_ENABLE);
    case PLATFORM_PM1_CONTROL ... PLATFORM_PM1_CONTROL + 1:
        return (power->pm1_control | PM1_SCI_EN) >> 8 * (port - PLATFORM_PM1_CONTROL);
    case PLATFORM_PM_TIMER ... PLATFORM_PM_TIMER + 3:
        return power_timer(now) >> 8 * (port - PLATFORM_PM_TIMER);
    case PLATFORM_RESET_PORT:
        return power->reset_control;
    case POWER_PORT_A:
        return PORT_A_A20;
    case POWER_KEYBOARD_PORT:
        /* A probe finds no controller, yet a guest that waits to send the reset need not. */
        return UINT8_MAX & ~KEYBOARD_INPUT_FULL;
    default:
        return 0;
    }
}

static uint16_t with_byte(uint16_t word, unsigned index, uint8_t byte)
{
    return index ? byte << 8 | (word & UINT8_MAX) : (word & ~UINT8_MAX) | byte;
}

static enum power_request write_pm1_control(struct power *power, uint16_t value)
{
    power->pm1_control = value & (PM1_BM_RLD | PM1_SLP_TYP);
    if (value & PM1_SLP_EN && field_get(value, PM1_SLP_TYP) == PLATFORM_SLEEP_OFF)
        return POWER_OFF;
    return POWER_STAY_ON;
}

static enum power_request reset_if(bool condition)
{
    return condition ? POWER_RESET : POWER_STAY_ON;
}

enum power_request power_write(struct power *power, uint16_t port, uint8_t value, uint64_t now)
{
    switch (port) {
    case PM1_STATUS:
        if (value & PM1_TMR)
            power->timer_carries = timer_carries(now);
        return POWER_STAY_ON;
    case PM1_ENABLE ... PM1_ENABLE + 1:
        power->pm1_enable = with_byte(power->pm1_enable, port - PM1_ENABLE, value) & PM1_EVENTS;
        return POWER_STAY_ON;
    case PLATFORM_PM1_CONTROL ... PLATFORM_PM1_CONTROL + 1:
        return write_pm1_control(power,
                                 with_byte(power->pm1_control, port - PLATFORM_PM1_CONTROL, value));
    case PLATFORM_RESET_PORT:
        power->reset_control = value & (RESET_SYS_RST | RESET_FULL_RST);
        return reset_if(value & RESET_RST_CPU);
    case POWER_PORT_A:
        return reset_if(value & PORT_A_RESET);
    case POWER_KEYBOARD_PORT:
        return reset_if((value & (KEYBOARD_PULSE | KEYBOARD_RESET_LINE)) == KEYBOARD_PULSE);
    default:
        return POWER_STAY_ON;
    }
}

void power_init(struct power *power)
{
    *power = (struct power){0};
}

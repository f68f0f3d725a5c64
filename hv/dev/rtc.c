/* Names are those of the MC146818A data sheet. */
#include "hv/dev/rtc.h"

#include "hv/dev/bcd.h"
#include "hv/dev/ticks.h"
#include "hv/platform.h"

enum {
    RTC_SECONDS,
    RTC_SECONDS_ALARM,
    RTC_MINUTES,
    RTC_MINUTES_ALARM,
    RTC_HOURS,
    RTC_HOURS_ALARM,
    RTC_WEEKDAY,
    RTC_DAY,
    RTC_MONTH,
    RTC_YEAR,
    RTC_A,
    RTC_B,
    RTC_C,
    RTC_D,
};

#define A_RATE          BITS(3, 0)
#define A_RATE_1024_HZ  0x06
#define A_DIVIDER       BITS(6, 4)
#define A_DIVIDER_32KHZ 0x20
#define A_UIP           BIT(7)

#define B_24_HOURS BIT(1)
#define B_BINARY   BIT(2)
#define B_SET      BIT(7)

/* The enables in register B, and the flags in C. */
#define EVENT_UPDATE   BIT(4)
#define EVENT_ALARM    BIT(5)
#define EVENT_PERIODIC BIT(6)
#define EVENTS         BITS(6, 4)

#define C_IRQF BIT(7)
#define D_VRT  BIT(7)

#define HOURS_PM  BIT(7)
#define ALARM_ANY BITS(7, 6)

#define CRYSTAL_HZ 32768
#define UIP_LEAD   (244 * NS_PER_US)

#define MINUTE 60
#define HOUR   (60 * MINUTE)
#define DAY    (24 * HOUR)

#define DAYS_IN_400_YEARS 146097
#define THURSDAY          5

static const struct state_field rtc_fields[] = {
    STATE_INTEGERS(struct rtc, cmos),
    STATE_INTEGER(struct rtc, updated),
    STATE_INTEGER(struct rtc, phase),
    STATE_INTEGER(struct rtc, index),
};
const struct state_table rtc_state = STATE_TABLE("rtc", rtc_fields);

static unsigned decode(const struct rtc *rtc, uint8_t byte)
{
    return rtc->cmos[RTC_B] & B_BINARY ? byte : from_bcd(byte);
}

static uint8_t encode(const struct rtc *rtc, unsigned value)
{
    return rtc->cmos[RTC_B] & B_BINARY ? value : to_bcd(value);
}

static unsigned decode_hour(const struct rtc *rtc, uint8_t byte)
{
    if (rtc->cmos[RTC_B] & B_24_HOURS)
        return decode(rtc, byte);
    return decode(rtc, byte & ~HOURS_PM) % 12 + (byte & HOURS_PM ? 12 : 0);
}

static uint8_t encode_hour(const struct rtc *rtc, unsigned hour)
{
    if (rtc->cmos[RTC_B] & B_24_HOURS)
        return encode(rtc, hour);
    return encode(rtc, hour % 12 ? hour % 12 : 12) | (hour >= 12 ? HOURS_PM : 0);
}

static unsigned get(const struct rtc *rtc, unsigned index)
{
    return decode(rtc, rtc->cmos[index]);
}

static void set(struct rtc *rtc, unsigned index, unsigned value)
{
    rtc->cmos[index] = encode(rtc, value);
}

static unsigned time_of_day(const struct rtc *rtc)
{
    return decode_hour(rtc, rtc->cmos[RTC_HOURS]) * HOUR + get(rtc, RTC_MINUTES) * MINUTE +
           get(rtc, RTC_SECONDS);
}

/* The days from the start of year 0 to that of a month, which counts from 1. */
static uint64_t days_before(uint64_t year, unsigned month)
{
    static const uint16_t month_starts[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334};
    uint64_t februaries = year + (month > 2);
    uint64_t leap_days = (februaries + 3) / 4 - (februaries + 99) / 100 + (februaries + 399) / 400;

    return year * 365 + leap_days + month_starts[month - 1];
}

/* `days` is not 0. The registers may hold any nonsense, and come out as some valid date. */
static void add_days(struct rtc *rtc, uint64_t days)
{
    uint64_t year = get(rtc, PLATFORM_RTC_CENTURY) * 100 + get(rtc, RTC_YEAR);
    unsigned month = (get(rtc, RTC_MONTH) + 11) % 12 + 1;
    uint64_t date = days_before(year, month) + get(rtc, RTC_DAY) + days - 1;

    /* The estimate is at most two years late. */
    year = date * 400 / DAYS_IN_400_YEARS + 1;
    while (days_before(year, 1) > date)
        year--;
    month = 12;
    while (days_before(year, month) > date)
        month--;

    set(rtc, PLATFORM_RTC_CENTURY, year / 100 % 100);
    set(rtc, RTC_YEAR, year % 100);
    set(rtc, RTC_MONTH, month);
    set(rtc, RTC_DAY, date - days_before(year, month) + 1);
    set(rtc, RTC_WEEKDAY, (get(rtc, RTC_WEEKDAY) + days - 1) % 7 + 1);
}

static void add_seconds(struct rtc *rtc, uint64_t seconds)
{
    uint64_t time = time_of_day(rtc) + seconds;

    set(rtc, RTC_SECONDS, time % MINUTE);
    set(rtc, RTC_MINUTES, time % HOUR / MINUTE);
    rtc->cmos[RTC_HOURS] = encode_hour(rtc, time % DAY / HOUR);
    if (time >= DAY)
        add_days(rtc, time / DAY);
}

static bool alarm_matches(const struct rtc *rtc, unsigned index, uint8_t byte)
{
    return rtc->cmos[index] >= ALARM_ANY || rtc->cmos[index] == byte;
}

/* Whether a minute or a second exists that the register matches. */
static bool alarm_is_possible(const struct rtc *rtc, unsigned index)
{
    return alarm_matches(rtc, index, encode(rtc, get(rtc, index) % 60));
}

/* How many updates it takes to reach the alarm's time, or NEVER. A few hundred steps at most. */
static uint64_t updates_until_alarm(const struct rtc *rtc)
{
    unsigned start = time_of_day(rtc);

    if (!alarm_is_possible(rtc, RTC_MINUTES_ALARM) || !alarm_is_possible(rtc, RTC_SECONDS_ALARM))
        return NEVER;
    for (unsigned time = start + 1; time <= start + DAY;) {
        if (!alarm_matches(rtc, RTC_HOURS_ALARM, encode_hour(rtc, time % DAY / HOUR)))
            time += HOUR - time % HOUR;
        else if (!alarm_matches(rtc, RTC_MINUTES_ALARM, encode(rtc, time % HOUR / MINUTE)))
            time += MINUTE - time % MINUTE;
        else if (!alarm_matches(rtc, RTC_SECONDS_ALARM, encode(rtc, time % MINUTE)))
            time++;
        else
            return time - start;
    }
    return NEVER;
}

static bool divider_runs(const struct rtc *rtc)
{
    return (rtc->cmos[RTC_A] & A_DIVIDER) == A_DIVIDER_32KHZ;
}

static bool time_runs(const struct rtc *rtc)
{
    return divider_runs(rtc) && !(rtc->cmos[RTC_B] & B_SET);
}

/* The wall time of the nth update to come. */
static uint64_t update_time(const struct rtc *rtc, uint64_t n)
{
    if (!time_runs(rtc) || n == NEVER)
        return NEVER;
    return ((rtc->updated + rtc->phase) / NS_PER_SECOND + n) * NS_PER_SECOND - rtc->phase;
}

static uint64_t next_periodic_time(const struct rtc *rtc)
{
    static const uint16_t periods[] = {0,   128, 256, 4,    8,    16,   32,   64,
                                       128, 256, 512, 1024, 2048, 4096, 8192, 16384};
    unsigned period = periods[rtc->cmos[RTC_A] & A_RATE];

    if (!divider_runs(rtc) || !period)
        return NEVER;

    uint64_t tick = ticks_at(rtc->updated + rtc->phase, CRYSTAL_HZ);
    return time_of_tick(align_down(tick, period) + period, CRYSTAL_HZ) - rtc->phase;
}

void rtc_advance(struct rtc *rtc, uint64_t wall)
{
    uint64_t next_update = update_time(rtc, 1);

    if (wall <= rtc->updated)
        return;
    if (wall >= next_periodic_time(rtc))
        rtc->cmos[RTC_C] |= EVENT_PERIODIC;
    if (wall >= next_update) {
        uint64_t updates = (wall - next_update) / NS_PER_SECOND + 1;

        rtc->cmos[RTC_C] |= EVENT_UPDATE | (updates >= updates_until_alarm(rtc) ? EVENT_ALARM : 0);
        add_seconds(rtc, updates);
    }
    rtc->updated = wall;
}

bool rtc_irq(const struct rtc *rtc)
{
    return rtc->cmos[RTC_B] & rtc->cmos[RTC_C] & EVENTS;
}

uint64_t rtc_deadline(const struct rtc *rtc)
{
    uint8_t enabled = rtc_irq(rtc) ? 0 : rtc->cmos[RTC_B];
    uint64_t periodic = enabled & EVENT_PERIODIC ? next_periodic_time(rtc) : NEVER;
    uint64_t update = NEVER;

    if (enabled & EVENT_UPDATE)
        update = update_time(rtc, 1);
    else if (enabled & EVENT_ALARM)
        update = update_time(rtc, updates_until_alarm(rtc));
    return MIN(periodic, update);
}

void rtc_select(struct rtc *rtc, uint8_t index)
{
    rtc->index = index;
}

/* The top bit of the index masks the chipset's NMIs, of which there are none. */
static unsigned selected(const struct rtc *rtc)
{
    return rtc->index % RTC_BYTES;
}

uint8_t rtc_read(struct rtc *rtc)
{
    uint8_t value = rtc->cmos[selected(rtc)];

    if (selected(rtc) == RTC_A && update_time(rtc, 1) - rtc->updated <= UIP_LEAD)
        value |= A_UIP;
    if (selected(rtc) == RTC_C) {
        value |= rtc_irq(rtc) ? C_IRQF : 0;
        rtc->cmos[RTC_C] = 0;
    }
    return value;
}

static void write_a(struct rtc *rtc, uint8_t value)
{
    /* The first update comes half a second after the divider leaves reset. */
    if (!divider_runs(rtc))
        rtc->phase = (3 * NS_PER_SECOND / 2 - rtc->updated % NS_PER_SECOND) % NS_PER_SECOND;
    rtc->cmos[RTC_A] = value & ~A_UIP;
}

void rtc_write(struct rtc *rtc, uint8_t value)
{
    switch (selected(rtc)) {
    case RTC_A:
        write_a(rtc, value);
        break;
    case RTC_B:
        rtc->cmos[RTC_B] = value & B_SET ? value & ~EVENT_UPDATE : value;
        break;
    case RTC_C:
    case RTC_D:
        break;
    default:
        rtc->cmos[selected(rtc)] = value;
    }
}

/* At wall time 0, in the format that firmware would choose. */
void rtc_init(struct rtc *rtc)
{
    *rtc = (struct rtc){0};
    rtc->cmos[RTC_A] = A_DIVIDER_32KHZ | A_RATE_1024_HZ;
    rtc->cmos[RTC_B] = B_24_HOURS;
    rtc->cmos[RTC_D] = D_VRT;
    set(rtc, PLATFORM_RTC_CENTURY, 19);
    set(rtc, RTC_YEAR, 70);
    set(rtc, RTC_MONTH, 1);
    set(rtc, RTC_DAY, 1);
    set(rtc, RTC_WEEKDAY, THURSDAY);
}

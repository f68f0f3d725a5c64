#include "arch/x86/wall_clock.h"

#include "arch/x86/instructions.h"
#include "arch/x86/tsc.h"
#include "hv/host.h"
#include "hv/lib/log.h"
#include "hv/lib/scale.h"
#include "hv/lib/string.h"

#define CMOS_INDEX 0x70
#define CMOS_DATA  0x71

enum cmos_register {
    CMOS_SECOND = 0x0,
    CMOS_MINUTE = 0x2,
    CMOS_HOUR = 0x4,
    CMOS_DAY = 0x7,
    CMOS_MONTH = 0x8,
    CMOS_YEAR = 0x9,
    CMOS_STATUS_A = 0xa,
    CMOS_STATUS_B = 0xb,
};

#define STATUS_A_UIP     0x80
#define STATUS_B_24_HOUR 0x02
#define STATUS_B_BINARY  0x04
#define HOUR_PM          0x80

#define EPOCH           1970
#define LAST_YEAR       2500 /* nanoseconds in 64 bits last a little longer */
#define DEFAULT_CENTURY 20
#define READ_TRIES      100

static uint64_t boot_ns, boot_ticks;
static struct scale ticks_to_ns;

static unsigned number(struct cmos_time time, uint8_t value)
{
    return time.status_b & STATUS_B_BINARY ? value : value / 16 * 10 + value % 16;
}

static unsigned days_in(unsigned year, unsigned month)
{
    static const uint8_t days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    bool leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);

    return days[month - 1] + (month == 2 && leap);
}

static unsigned hour_of(struct cmos_time time)
{
    if (time.status_b & STATUS_B_24_HOUR)
        return number(time, time.hour);
    return number(time, time.hour & ~HOUR_PM) % 12 + (time.hour & HOUR_PM ? 12 : 0);
}

uint64_t wall_clock_decode(struct cmos_time time)
{
    unsigned century = time.century ? number(time, time.century) : DEFAULT_CENTURY;
    unsigned year = century * 100 + number(time, time.year), month = number(time, time.month);
    unsigned day = number(time, time.day), hour = hour_of(time);
    unsigned minute = number(time, time.minute), second = number(time, time.second);
    uint64_t days = day - 1;

    if (year < EPOCH || year > LAST_YEAR || month < 1 || month > 12 || day < 1 ||
        day > days_in(year, month) || hour > 23 || minute > 59 || second > 59)
        return 0;
    for (unsigned past = EPOCH * 12; past < year * 12 + month - 1; past++)
        days += days_in(past / 12, past % 12 + 1);
    return ((days * 24 + hour) * 60 + minute) * 60 + second;
}

static uint8_t read_register(uint8_t index)
{
    outb(CMOS_INDEX, index);
    return inb(CMOS_DATA);
}

static struct cmos_time read_registers(uint8_t century)
{
    return (struct cmos_time){
        .second = read_register(CMOS_SECOND),
        .minute = read_register(CMOS_MINUTE),
        .hour = read_register(CMOS_HOUR),
        .day = read_register(CMOS_DAY),
        .month = read_register(CMOS_MONTH),
        .year = read_register(CMOS_YEAR),
        .century = century ? read_register(century) : 0,
        .status_b = read_register(CMOS_STATUS_B),
    };
}

/* A reading is whole if no update is under way after it, and the next one agrees. */
static uint64_t read_clock(uint8_t century)
{
    for (unsigned i = 0; i < READ_TRIES; i++) {
        struct cmos_time first = read_registers(century);
        bool updating = read_register(CMOS_STATUS_A) & STATUS_A_UIP;
        struct cmos_time second = read_registers(century);

        if (!updating && memcmp(&first, &second, sizeof(first)) == 0)
            return wall_clock_decode(first);
        tsc_delay(NS_PER_MS);
    }
    return 0;
}

void wall_clock_init(const struct fadt *fadt)
{
    boot_ns = (fadt->lacks_rtc ? 0 : read_clock(fadt->century)) * NS_PER_SECOND;
    boot_ticks = host_now();
    ticks_to_ns = scale_between(host_ticks_per_second(), NS_PER_SECOND);
    if (!boot_ns)
        log_message("the CMOS clock is absent or not set: the guests' clocks start in 1970");
}

uint64_t host_wall_time(void)
{
    return boot_ns + scale_apply(ticks_to_ns, host_now() - boot_ticks);
}

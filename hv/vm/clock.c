#include "hv/vm/clock.h"

#include "hv/platform.h"

static const struct state_field fields[] = {
    STATE_INTEGER(struct vm_clock, hz),
    STATE_INTEGER(struct vm_clock, stopped_at),
    STATE_INTEGER(struct vm_clock, may_hold),
    STATE_INTEGER(struct vm_clock, steps_left),
};

const struct state_table clock_state = STATE_TABLE("clock", fields);

void clock_init(struct vm_clock *clock)
{
    *clock = (struct vm_clock){.hz = host_ticks_per_second()};
}

void clock_start(struct vm_clock *clock)
{
    clock->to_ns = scale_between(clock->hz, NS_PER_SECOND);
    clock->to_apic_bus = scale_between(clock->hz, PLATFORM_APIC_BUS_HZ);
    clock->from_apic_bus = scale_between(PLATFORM_APIC_BUS_HZ, clock->hz);
    clock->offset = clock->stopped_at - host_now();
}

void clock_stop(struct vm_clock *clock)
{
    clock->stopped_at = clock_now(clock);
}

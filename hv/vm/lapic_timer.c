#include "hv/vm/vm.h"

/* A shorter period would keep a CPU busy with its own interrupts. Real ones would be lost too. */
#define MOST_PERIODS_PER_SECOND 10000

static enum apic_timer_mode mode_of(uint32_t entry)
{
    return field_get(entry, APIC_LVT_TIMER_MODE);
}

static enum apic_timer_mode mode(const struct lapic *lapic)
{
    return mode_of(lapic_get(lapic, APIC_LVT_TIMER));
}

/* The base-2 logarithm of the divisor (SDM 3A, figure 11-10). */
static unsigned divide_shift(const struct lapic *lapic)
{
    uint32_t value = lapic_get(lapic, APIC_TIMER_DIVIDE);

    return ((value & BITS(1, 0)) + (value & BIT(3)) / 2 + 1) % 8;
}

/* Never 0, and never early. */
static uint64_t count_to_ticks(const struct vcpu *vcpu, uint64_t count)
{
    return scale_apply(vcpu->vm->clock.from_apic_bus, count << divide_shift(&vcpu->lapic)) + 1;
}

static void fire(struct vcpu *vcpu)
{
    uint32_t entry = lapic_get(&vcpu->lapic, APIC_LVT_TIMER);

    if (!(entry & APIC_MASKED))
        lapic_raise(vcpu, entry, false);
}

/* Returns whether it fired. */
static bool update_deadline(struct vcpu *vcpu)
{
    struct lapic *lapic = &vcpu->lapic;
    uint64_t now = host_now(), tsc = now + vcpu_tsc_offset(vcpu), when;

    if (lapic->tsc_deadline <= tsc) {
        lapic->tsc_deadline = 0;
        fire(vcpu);
        return true;
    }
    if (__builtin_add_overflow(now, lapic->tsc_deadline - tsc, &when))
        when = NEVER;
    timer_set(&lapic->timer, when);
    return false;
}

/* Periods that passed while the vCPU waited for a CPU make one interrupt. */
static void reload(struct vcpu *vcpu, uint64_t now)
{
    struct lapic *lapic = &vcpu->lapic;
    uint64_t period = count_to_ticks(vcpu, lapic_get(lapic, APIC_TIMER_INITIAL));

    period = MAX(period, vcpu->vm->clock.hz / MOST_PERIODS_PER_SECOND);
    lapic->count_end += ((now - lapic->count_end) / period + 1) * period;
}

static NOINLINE void update_count(struct vcpu *vcpu)
{
    struct lapic *lapic = &vcpu->lapic;
    const struct vm_clock *clock = &vcpu->vm->clock;
    uint64_t now = clock_now(clock);

    if (lapic->count_end && lapic->count_end <= now) {
        fire(vcpu);
        if (mode(lapic) == APIC_TIMER_PERIODIC)
            reload(vcpu, now);
        else
            lapic->count_end = 0;
    }

    bool awaited = lapic->count_end && !(lapic_get(lapic, APIC_LVT_TIMER) & APIC_MASKED);

    timer_set(&lapic->timer, awaited ? clock_to_host(clock, lapic->count_end) : NEVER);
}

void lapic_timer_update(struct vcpu *vcpu)
{
    if (vcpu->lapic.tsc_deadline)
        update_deadline(vcpu);
    else
        update_count(vcpu);
}

void lapic_timer_write_deadline(struct vcpu *vcpu, uint64_t deadline)
{
    struct lapic *lapic = &vcpu->lapic;

    if (unlikely(mode(lapic) != APIC_TIMER_TSC_DEADLINE))
        return;
    lapic->tsc_deadline = deadline;
    if (unlikely(deadline == 0))
        timer_set(&lapic->timer, NEVER);
    else if (update_deadline(vcpu))
        vcpu_request_self(vcpu, VCPU_EVENT);
}

uint32_t lapic_timer_count(struct vcpu *vcpu)
{
    struct lapic *lapic = &vcpu->lapic;
    const struct vm_clock *clock = &vcpu->vm->clock;
    uint64_t now = clock_now(clock);

    if (lapic->count_end && lapic->count_end <= now) {
        update_count(vcpu);
        vcpu_request_self(vcpu, VCPU_EVENT);
    }
    if (lapic->count_end <= now)
        return 0;

    uint64_t count = scale_apply(clock->to_apic_bus, lapic->count_end - now) >> divide_shift(lapic);

    /* It reads 0 only once it has fired. */
    return MIN(count + 1, lapic_get(lapic, APIC_TIMER_INITIAL));
}

static void start_count(struct vcpu *vcpu, uint32_t count)
{
    vcpu->lapic.count_end = count ? clock_now(&vcpu->vm->clock) + count_to_ticks(vcpu, count) : 0;
}

static void write_entry(struct lapic *lapic, uint32_t entry)
{
    /* A change to or from TSC-deadline mode disarms the timer (SDM 3A, 11.5.4.1). */
    if ((mode(lapic) == APIC_TIMER_TSC_DEADLINE) != (mode_of(entry) == APIC_TIMER_TSC_DEADLINE)) {
        lapic->tsc_deadline = lapic->count_end = 0;
        lapic_set(lapic, APIC_TIMER_INITIAL, 0);
    }
    lapic_set(lapic, APIC_LVT_TIMER, entry);
}

void lapic_timer_write(struct vcpu *vcpu, enum apic_register offset, uint32_t value)
{
    struct lapic *lapic = &vcpu->lapic;

    /* What has expired did so under the old settings. */
    lapic_timer_update(vcpu);
    if (offset == APIC_LVT_TIMER) {
        write_entry(lapic, value);
    } else if (offset == APIC_TIMER_DIVIDE) {
        uint32_t count = lapic_timer_count(vcpu);

        lapic_set(lapic, offset, value);
        start_count(vcpu, count);
    } else if (mode(lapic) != APIC_TIMER_TSC_DEADLINE) {
        lapic_set(lapic, offset, value);
        start_count(vcpu, value);
    }
    lapic_timer_update(vcpu);
}

#include "hv/vm/calibration.h"

#define PIT_COUNTER_2 0x42
#define PIT_CONTROL   0x43
#define PORT_B        0x61

/* Counter 2, both bytes, counting down once. */
#define CONTROL_CALIBRATE 0xb0

#define STEPS_PER_SECOND 1000000
#define MOST_STEPS       60000 /* the counter runs out after 55 ms */

void calibration_end(struct vcpu *vcpu)
{
    struct vm_clock *clock = &vcpu->vm->clock;

    clock->steps_left = 0;
    clock_start(clock);
    vcpu_mark_stale(vcpu, STALE_MSRS);
}

static void step(struct vcpu *vcpu)
{
    struct vm_clock *clock = &vcpu->vm->clock;

    clock->stopped_at += clock->hz / STEPS_PER_SECOND;
    if (--clock->steps_left == 0)
        calibration_end(vcpu);
}

static void begin(struct vcpu *vcpu)
{
    struct vm *vm = vcpu->vm;

    vm->clock.may_hold = false;
    if (timer_is_set(&vcpu->lapic.timer) || timer_is_set(&vm->board_alarm))
        return;
    clock_stop(&vm->clock);
    vm->clock.steps_left = MOST_STEPS;
    vcpu_mark_stale(vcpu, STALE_MSRS);
}

void calibration_see_port(struct vcpu *vcpu, struct port_exit access, uint64_t value)
{
    const struct vm_clock *clock = &vcpu->vm->clock;
    bool plain = access.size == 1 && !access.string;

    if (clock_is_held(clock)) {
        if (plain && (access.port == PIT_COUNTER_2 || access.port == PORT_B))
            step(vcpu);
        else
            calibration_end(vcpu);
    } else if (clock->may_hold && plain && access.write && access.port == PIT_CONTROL &&
               value == CONTROL_CALIBRATE) {
        begin(vcpu);
    }
}

enum exit_action calibration_read_tsc(struct vcpu *vcpu)
{
    uint64_t tsc = clock_now(&vcpu->vm->clock) + vcpu->msrs.tsc_adjust;

    vcpu->cpu.gpr[RAX] = (uint32_t)tsc;
    vcpu->cpu.gpr[RDX] = tsc >> 32;
    step(vcpu);
    return EXIT_SKIP_INSTRUCTION;
}

/* Connects a VM's devices to its clock, its vCPUs and the console. The first vCPU does their
 * polling, so that it is charged to the VM. */
#include "hv/shell/console.h"
#include "hv/vm/vm.h"

static struct vm *vm_of(struct board_host *host)
{
    return container_of(host, struct vm, wiring);
}

static uint64_t now(struct board_host *host)
{
    const struct vm_clock *clock = &vm_of(host)->clock;

    return scale_apply(clock->to_ns, clock_now(clock));
}

static uint64_t wall_time(struct board_host *)
{
    return host_wall_time();
}

static void set_alarm(struct board_host *host, uint64_t deadline)
{
    struct vm *vm = vm_of(host);
    const struct vm_clock *clock = &vm->clock;
    uint64_t ticks = deadline == NEVER ? NEVER : scale_invert(clock->to_ns, deadline);

    timer_set(&vm->board_alarm, clock_to_host(clock, MAX(ticks, clock->stopped_at)));
}

static bool deliver(struct board_host *host, struct apic_message message)
{
    return lapic_deliver(vm_of(host), message);
}

static void set_intr(struct board_host *host, bool level)
{
    struct vm *vm = vm_of(host);

    vm->pic_output = level;
    if (level)
        vcpu_request(vm->vcpus[0], VCPU_EVENT);
}

static void power(struct board_host *host, enum board_power action, uint32_t status)
{
    static const enum vm_ending endings[] = {
        [BOARD_POWER_OFF] = ENDING_POWER_OFF,
        [BOARD_RESET] = ENDING_REBOOT,
        [BOARD_EXIT] = ENDING_EXIT,
    };

    vm_end(vm_of(host), endings[action], action == BOARD_EXIT ? status : 0);
}

static bool serial_put(struct board_host *host, uint8_t byte)
{
    struct vm *vm = vm_of(host);

    if (!console_line_put(vm->line, byte))
        return false;
    vm->in_line = byte != '\n';
    return true;
}

void wiring_end_line(struct vm *vm)
{
    if (vm->in_line && serial_put(&vm->wiring, '\r'))
        serial_put(&vm->wiring, '\n');
}

static bool serial_get(struct board_host *host, uint8_t *byte)
{
    return console_line_get(vm_of(host)->line, byte);
}

void wiring_init(struct vm *vm)
{
    vm->wiring = (struct board_host){
        .now = now,
        .wall_time = wall_time,
        .set_alarm = set_alarm,
        .deliver = deliver,
        .set_intr = set_intr,
        .power = power,
        .serial_put = serial_put,
        .serial_get = serial_get,
    };
    timer_init(&vm->board_alarm, &vm->vcpus[0]->task, VCPU_BOARD);
    board_init(&vm->board, &vm->wiring);
}

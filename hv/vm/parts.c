/* A VM's vCPUs, devices and clock, taken together: all of its state but its memory. */
#include "hv/lib/string.h"
#include "hv/sched/sched.h"
#include "hv/shell/console.h"
#include "hv/vm/vm.h"

static const struct state_field fields[] = {
    STATE_STRUCT(struct vm, clock, &clock_state),
    STATE_STRUCT(struct vm, model, &model_state),
    STATE_STRUCT(struct vm, board, &board_state),
    STATE_STRUCT(struct vm, write_log, &write_log_state),
};

static const struct state_table vm_state = STATE_TABLE("vm", fields);

static void destroy_vcpus(struct vcpu **vcpus, unsigned count)
{
    while (count--)
        vcpu_destroy(vcpus[count]);
}

/* All or none. */
static bool create_vcpus(struct vm *vm, struct vcpu **vcpus)
{
    for (unsigned i = 0; i < vm->config->vcpus; i++) {
        vcpus[i] = vcpu_create(vm, i);
        if (!vcpus[i]) {
            destroy_vcpus(vcpus, i);
            return false;
        }
    }
    return true;
}

static void assemble(struct vm *vm, struct vcpu *const *vcpus)
{
    vm->vcpu_count = vm->config->vcpus;
    for (unsigned i = 0; i < vm->vcpu_count; i++)
        vm->vcpus[i] = vcpus[i];
    wiring_init(vm);
    write_log_init(vm);
}

enum status parts_power_on(struct vm *vm)
{
    struct vcpu *vcpus[MAX_VCPUS] = {0};

    if (!create_vcpus(vm, vcpus))
        return STATUS_NO_MEMORY;
    assemble(vm, vcpus);
    clock_init(&vm->clock);
    model_build(&vm->model, vm->vcpu_count, vm->clock.hz);
    vm->clock.may_hold = !model_is_intel(&vm->model);
    vm_for_each_vcpu(vcpu, vm)
        vcpu_power_on(vcpu);
    return STATUS_OK;
}

void parts_destroy(struct vm *vm)
{
    destroy_vcpus(vm->vcpus, vm->vcpu_count);
    vm->vcpu_count = 0;
    memset(&vm->clock, 0, sizeof(vm->clock));
    memset(&vm->model, 0, sizeof(vm->model));
    memset(&vm->board, 0, sizeof(vm->board));
    vm->pic_output = false;
}

void parts_unpark(struct vm *vm)
{
    unsigned first_cpu = sched_next_cpus(vm->vcpu_count);

    vm_for_each_vcpu(vcpu, vm)
        vcpu_prepare(vcpu, (first_cpu + vcpu->index) % host_cpu_count());
    clock_start(&vm->clock);
    board_resume(&vm->board);
    console_line_listen(vm->line, &vm->vcpus[0]->task, VCPU_BOARD);
    vm_for_each_vcpu(vcpu, vm)
        vcpu_launch(vcpu);
}

void parts_quiesce(struct vm *vm)
{
    console_line_listen(vm->line, NULL, 0);
    timer_set(&vm->board_alarm, NEVER);
    clock_stop(&vm->clock);
}

static void save(const struct vm *vm, uint8_t *to)
{
    to = state_save(&vm_state, vm, to);
    vm_for_each_vcpu(vcpu, vm)
        to = state_save(&vcpu_state, vcpu, to);
}

static void restore(struct vm *vm, const uint8_t *from)
{
    from = state_restore(&vm_state, vm, from);
    vm_for_each_vcpu(vcpu, vm)
        from = state_restore(&vcpu_state, vcpu, from);
}

enum status parts_rebuild(struct vm *vm)
{
    size_t size = state_size(&vm_state) + vm->vcpu_count * state_size(&vcpu_state);
    uint8_t *saved = heap_alloc(size, vm->node, &vm->account);
    struct vcpu *vcpus[MAX_VCPUS] = {0};
    bool possible = saved && create_vcpus(vm, vcpus);

    if (possible) {
        save(vm, saved);
        parts_destroy(vm);
        assemble(vm, vcpus);
        restore(vm, saved);
    }
    heap_free(saved, size, &vm->account);
    return possible ? STATUS_OK : STATUS_NO_MEMORY;
}

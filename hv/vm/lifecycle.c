/* A VM's job: takes it from nothing to running and back, in bounded steps.
 *
 *   EMPTY -> POPULATE -> LOAD -> RUN <-> PARKED -> RELEASE -> EMPTY
 *                         ^                |
 *                         +- WIPE <- UNWATCH     (a reboot keeps the memory)
 */
#include "hv/lib/log.h"
#include "hv/lib/string.h"
#include "hv/sched/sched.h"
#include "hv/vm/vm.h"

#define JOB_WAKE  TASK_REQUEST(0)
#define WIPE_STEP (256 * KIB)

#define CANNOT_START   "vm \"%s\" cannot start: %s"
#define NO_HOST_MEMORY "the host has no memory left"

static enum task_result finish_order(struct vm *vm)
{
    vm->order = ORDER_NONE;
    return TASK_BLOCK;
}

static PRINTF(2, 3) void refuse(struct vm *vm, const char *format, ...)
{
    struct text text = text_over(vm->refusal, sizeof(vm->refusal));
    va_list arguments;

    va_start(arguments, format);
    print_list(&text.sink, format, arguments);
    va_end(arguments);
}

static enum task_result refuse_in_this_state(struct vm *vm)
{
    refuse(vm, "vm \"%s\" is %s%s", vm->config->name, vm->state == VM_FAILED ? "marked " : "",
           vm_state_names[vm->state]);
    return finish_order(vm);
}

static enum task_result enter_phase(struct vm *vm, enum vm_phase phase)
{
    vm->phase = phase;
    return TASK_AGAIN;
}

static enum task_result begin_release(struct vm *vm, enum vm_state outcome)
{
    vm->outcome = outcome;
    return enter_phase(vm, PHASE_RELEASE);
}

/* A reboot has no order to refuse, and the shell may be giving one. */
static enum task_result fail(struct vm *vm, const char *why)
{
    log_message(CANNOT_START, vm->config->name, why);
    if (vm->state == VM_STARTING)
        refuse(vm, CANNOT_START, vm->config->name, why);
    return begin_release(vm, VM_FAILED);
}

static enum task_result begin_start(struct vm *vm)
{
    const struct vm_config *config = vm->config;
    uint64_t available;

    if (!config->valid) {
        refuse(vm, "vm \"%s\" cannot start: its section of %s has errors", config->name,
               vm->config_name);
        return finish_order(vm);
    }
    vm->ending = ENDING_NONE;
    vm->node = guest_ram_best_node();
    if (guest_ram_reserve(&vm->ram, config->memory, vm->node, &available) != STATUS_OK) {
        refuse(vm, "%s:%u: vm \"%s\": memory = %s, but only %s is free", vm->config_name,
               config->memory_line, config->name, size_text(config->memory).chars,
               size_text(available).chars);
        log_message("%s", vm->refusal);
        vm_set_state(vm, VM_FAILED);
        return finish_order(vm);
    }
    vm_set_state(vm, VM_STARTING);
    vm->memory = stage2_create(&backend.stage2, vm->node, &vm->account);
    if (!vm->memory)
        return fail(vm, NO_HOST_MEMORY);
    for (unsigned i = 0; i < config->vcpus; i++)
        memset(&vm->stats[i], 0, offsetof(struct vcpu_stats, tracing));
    return enter_phase(vm, PHASE_POPULATE);
}

static enum task_result step_empty(struct vm *vm)
{
    if (vm->order == ORDER_NONE)
        return TASK_BLOCK;
    return vm->order == ORDER_START ? begin_start(vm) : refuse_in_this_state(vm);
}

static enum task_result begin_load(struct vm *vm)
{
    if (parts_power_on(vm) != STATUS_OK)
        return fail(vm, NO_HOST_MEMORY);
    vm->loader = (struct loader){0};
    return enter_phase(vm, PHASE_LOAD);
}

static enum task_result step_populate(struct vm *vm)
{
    enum status status = guest_ram_populate(&vm->ram, vm->memory);

    if (status == STATUS_BUSY)
        return TASK_AGAIN;
    return status == STATUS_OK ? begin_load(vm) : fail(vm, NO_HOST_MEMORY);
}

static enum task_result step_unwatch(struct vm *vm)
{
    if (watch_sweep(vm->memory, SWEEP_REMOVE_GUEST, &vm->cursor, NULL) == STATUS_BUSY)
        return TASK_AGAIN;
    vm->cursor = 0;
    return enter_phase(vm, PHASE_WIPE);
}

static enum task_result step_wipe(struct vm *vm)
{
    static const uint8_t zeroes[PAGE_SIZE];
    uint64_t low = platform_low_ram(vm->config->memory);

    if (vm->cursor == vm->config->memory)
        return begin_load(vm);
    do {
        uint64_t address = vm->cursor < low ? vm->cursor : PLATFORM_HIGH_RAM + vm->cursor - low;

        ASSERT(guest_write(vm->memory, gpa(address), zeroes, sizeof(zeroes)) == STATUS_OK);
        vm->cursor += sizeof(zeroes);
    } while (!is_aligned(vm->cursor, WIPE_STEP));
    return TASK_AGAIN;
}

static enum task_result unpark(struct vm *vm)
{
    if (vm->state != VM_RUNNING)
        vm_set_state(vm, VM_RUNNING);
    vm->unparked = vm->vcpu_count;
    parts_unpark(vm);
    return enter_phase(vm, PHASE_RUN);
}

/* Sees to an order before the guest runs again, or one that reboots at once could hold it off. */
static enum task_result finish_reboot(struct vm *vm)
{
    enum vm_order order = vm->order;

    if (order == ORDER_START || order == ORDER_RESUME)
        refuse_in_this_state(vm);
    else if (order != ORDER_NONE)
        return enter_phase(vm, PHASE_PARKED);
    return unpark(vm);
}

static enum task_result step_load(struct vm *vm)
{
    enum status status = loader_step(&vm->loader, vm->config, vm->memory, &vm->vcpus[0]->cpu);

    if (status == STATUS_BUSY)
        return TASK_AGAIN;
    if (status != STATUS_OK)
        return fail(vm, "its kernel does not load");
    if (vm->state != VM_STARTING)
        return finish_reboot(vm);
    unpark(vm);
    finish_order(vm);
    return TASK_AGAIN;
}

static void park_all(struct vm *vm)
{
    vm_for_each_vcpu(vcpu, vm)
        vcpu_request(vcpu, VCPU_PARK);
}

static bool is_for_meter(enum vm_order order)
{
    return order == ORDER_METER_ON || order == ORDER_METER_OFF;
}

static enum task_result step_meter(struct vm *vm)
{
    enum status status = meter_step(&vm->meter, vm->memory, vm->order == ORDER_METER_ON);

    if (status == STATUS_BUSY)
        return TASK_AGAIN;
    if (status != STATUS_OK)
        refuse(vm, "the writes of vm \"%s\" cannot be counted: " NO_HOST_MEMORY, vm->config->name);
    finish_order(vm);
    return TASK_AGAIN;
}

static enum task_result step_run(struct vm *vm)
{
    enum vm_order order = vm->order;

    if (vm->unparked == 0) {
        parts_quiesce(vm);
        return enter_phase(vm, PHASE_PARKED);
    }
    if (order == ORDER_START || order == ORDER_RESUME)
        return refuse_in_this_state(vm);
    if (is_for_meter(order))
        return step_meter(vm);
    if (order != ORDER_NONE)
        park_all(vm);
    return TASK_BLOCK;
}

static enum task_result begin_reboot(struct vm *vm)
{
    log_message("vm \"%s\" rebooted", vm->config->name);
    parts_destroy(vm);
    vm->ending = ENDING_NONE;
    vm->cursor = 0;
    return enter_phase(vm, PHASE_UNWATCH);
}

static void log_ending(const struct vm *vm)
{
    const char *name = vm->config->name;

    if (vm->ending == ENDING_POWER_OFF) {
        log_message("vm \"%s\" powered off", name);
    } else if (vm->ending == ENDING_EXIT) {
        log_message("vm \"%s\" exited with status %u", name, vm->exit_status);
    } else {
        log_message("vm \"%s\" crashed: %s", name, vm->crash_reason);
        vcpu_dump(vm->vcpus[vm->crashed_vcpu]);
    }
}

static enum task_result rebuild(struct vm *vm)
{
    if (parts_rebuild(vm) != STATUS_OK)
        refuse(vm, "vm \"%s\" stays as it is: " NO_HOST_MEMORY, vm->config->name);
    if (vm->state == VM_RUNNING)
        unpark(vm);
    finish_order(vm);
    return TASK_AGAIN;
}

static enum task_result step_parked(struct vm *vm)
{
    enum vm_order order = vm->order;

    if (order == ORDER_STOP || vm->ending != ENDING_NONE)
        wiring_end_line(vm);
    /* A guest that reboots at once must not keep a stop from ever taking effect. */
    if (order == ORDER_STOP)
        return begin_release(vm, VM_STOPPED);
    if (vm->ending == ENDING_REBOOT)
        return begin_reboot(vm);
    if (vm->ending != ENDING_NONE) {
        log_ending(vm);
        return begin_release(vm, vm->ending == ENDING_CRASH ? VM_CRASHED : VM_OFF);
    }
    if (is_for_meter(order))
        return step_meter(vm);
    if (order == ORDER_NONE && vm->state == VM_RUNNING)
        return unpark(vm);
    if (order == ORDER_REBUILD)
        return rebuild(vm);
    if (order == ORDER_PAUSE && vm->state == VM_RUNNING) {
        vm_set_state(vm, VM_PAUSED);
        return finish_order(vm);
    }
    if (order == ORDER_RESUME) {
        unpark(vm);
        finish_order(vm);
        return TASK_AGAIN;
    }
    return order == ORDER_NONE ? TASK_BLOCK : refuse_in_this_state(vm);
}

static enum task_result step_release(struct vm *vm)
{
    parts_destroy(vm);
    if (guest_ram_release(&vm->ram, vm->memory) == STATUS_BUSY)
        return TASK_AGAIN;
    if (vm->memory)
        stage2_destroy(vm->memory);
    vm->memory = NULL;
    vm->meter = (struct meter){0};

    /* An order that only came meanwhile is looked at in the new state. */
    bool ordered = vm->outcome == VM_STOPPED || vm->state == VM_STARTING;

    vm_set_state(vm, vm->outcome);
    if (ordered)
        finish_order(vm);
    return enter_phase(vm, PHASE_EMPTY);
}

static enum task_result run_job(struct task *task)
{
    static enum task_result (*const steps[])(struct vm *) = {
        [PHASE_EMPTY] = step_empty,     [PHASE_POPULATE] = step_populate,
        [PHASE_UNWATCH] = step_unwatch, [PHASE_WIPE] = step_wipe,
        [PHASE_LOAD] = step_load,       [PHASE_RUN] = step_run,
        [PHASE_PARKED] = step_parked,   [PHASE_RELEASE] = step_release,
    };
    struct vm *vm = container_of(task, struct vm, job);

    task_take_requests(task);
    return steps[vm->phase](vm);
}

void vm_init_job(struct vm *vm)
{
    static const struct task_ops ops = {.run = run_job};

    task_init(&vm->job, &ops, sched_next_cpus(1));
}

void vm_autostart(struct vm *vm)
{
    vm->order = ORDER_START;
    begin_start(vm);
    task_request(&vm->job, JOB_WAKE);
}

/* Orders come from one task, the shell's. */
bool vm_give_order(struct vm *vm, enum vm_order order)
{
    if (vm->order != ORDER_NONE)
        return false;
    vm->refusal[0] = '\0';
    vm->order = order;
    task_request(&vm->job, JOB_WAKE);
    return true;
}

static bool claim_ending(struct vm *vm, enum vm_ending ending)
{
    enum vm_ending none = ENDING_NONE;
    bool first = atomic_compare_exchange_strong(&vm->ending, &none, ending);

    park_all(vm);
    return first;
}

void vm_end(struct vm *vm, enum vm_ending ending, uint32_t exit_status)
{
    if (claim_ending(vm, ending))
        vm->exit_status = exit_status;
}

void vm_crash(struct vcpu *vcpu, const char *format, ...)
{
    struct vm *vm = vcpu->vm;

    if (!claim_ending(vm, ENDING_CRASH))
        return;

    struct text text = text_over(vm->crash_reason, sizeof(vm->crash_reason));
    va_list arguments;

    vm->crashed_vcpu = vcpu->index;
    va_start(arguments, format);
    print_list(&text.sink, format, arguments);
    va_end(arguments);
}

void vm_vcpu_parked(struct vm *vm)
{
    if (--vm->unparked == 0)
        task_request(&vm->job, JOB_WAKE);
}

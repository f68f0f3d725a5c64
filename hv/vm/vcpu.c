#include "hv/vm/vcpu.h"

#include "hv/vm/vm.h"

struct backend backend;

static const struct state_field segment_fields[] = {
    STATE_INTEGER(struct segment, base),
    STATE_INTEGER(struct segment, limit),
    STATE_INTEGER(struct segment, attributes),
    STATE_INTEGER(struct segment, selector),
};

static const struct state_table segment_state = STATE_TABLE("segment", segment_fields);

static const struct state_field fields[] = {
    STATE_INTEGERS(struct vcpu, cpu.gpr),
    STATE_INTEGER(struct vcpu, cpu.rip),
    STATE_INTEGER(struct vcpu, cpu.rflags),
    STATE_INTEGER(struct vcpu, cpu.cr0),
    STATE_INTEGER(struct vcpu, cpu.cr3),
    STATE_INTEGER(struct vcpu, cpu.cr4),
    STATE_INTEGER(struct vcpu, cpu.efer),
    STATE_STRUCTS(struct vcpu, cpu.segment, &segment_state),
    STATE_INTEGER(struct vcpu, cpu.gdtr.base),
    STATE_INTEGER(struct vcpu, cpu.gdtr.limit),
    STATE_INTEGER(struct vcpu, cpu.idtr.base),
    STATE_INTEGER(struct vcpu, cpu.idtr.limit),
    STATE_INTEGER(struct vcpu, cr2),
    STATE_INTEGERS(struct vcpu, dr),
    STATE_INTEGER(struct vcpu, dr6),
    STATE_INTEGER(struct vcpu, dr7),
    STATE_INTEGER(struct vcpu, xcr0),
    STATE_INTEGERS(struct vcpu, pdpte),
    STATE_INTEGERS(struct vcpu, xsave),
    STATE_STRUCT(struct vcpu, msrs, &msrs_state),
    STATE_STRUCT(struct vcpu, events, &events_state),
    STATE_STRUCT(struct vcpu, lapic, &lapic_state),
    STATE_STRUCT(struct vcpu, apic_page, &lapic_page_state),
    STATE_STRUCT(struct vcpu, fields, &fields_state),
    STATE_STRUCT(struct vcpu, call, &write_log_call_state),
};

const struct state_table vcpu_state = STATE_TABLE("vcpu", fields);

static struct vcpu *vcpu_of(struct task *task)
{
    return container_of(task, struct vcpu, task);
}

static void enter_memory(struct vcpu *vcpu)
{
    if (stage2_enter(vcpu->vm->memory, &vcpu->memory_user))
        vcpu->stale |= STALE_TLB;
}

/* Before each flush and before leaving, so that whoever waits for those finds all that was written.
 */
static void drain_log(struct vcpu *vcpu)
{
    if (backend.stage2.logs_writes)
        backend.drain_log(vcpu);
}

static NOINLINE void serve_rare_requests(struct vcpu *vcpu, uint32_t requests)
{
    if (requests & VCPU_MEMORY) {
        drain_log(vcpu);
        enter_memory(vcpu);
    }
    if (requests & VCPU_BOARD)
        board_poll(&vcpu->vm->board);
    if (requests & VCPU_MESSAGE)
        lapic_collect_messages(vcpu);
}

/* The one place where requests are drained. One that comes after the last look kicks this CPU,
 * which ends the entry at once. */
static enum task_result serve(struct vcpu *vcpu)
{
    for (bool drained = false;;) {
        uint32_t requests = vcpu->task.requests;

        if (requests == 0 && unlikely(vcpu->call.phase != LOG_IDLE)) {
            write_log_continue(vcpu);
            host_take_interrupts();
            continue;
        }
        if (requests == 0) {
            if (vcpu->events.activity != ACTIVITY_RUNNING)
                return TASK_BLOCK;
            vcpu_close_exit(vcpu);
            backend.run(vcpu);
            drained = false;
            continue;
        }
        if (requests & (VCPU_PARK | TASK_PREEMPT))
            return requests & VCPU_PARK ? TASK_EXIT : TASK_AGAIN;
        /* Siblings that keep requests coming must not keep the end of the slice out. */
        if (unlikely(drained))
            host_take_interrupts();
        drained = true;

        task_clear_requests(&vcpu->task, requests);
        if (requests & (VCPU_MEMORY | VCPU_BOARD | VCPU_MESSAGE))
            serve_rare_requests(vcpu, requests);
        if (requests & VCPU_TIMER)
            lapic_timer_update(vcpu);
        events_evaluate(vcpu);
    }
}

static enum task_result run(struct task *task)
{
    struct vcpu *vcpu = vcpu_of(task);
    struct exit_counter before_first_exit = {0};

    stats_begin_turn(vcpu->stats);
    vcpu->open_exit = &before_first_exit;
    backend.load(vcpu);
    enter_memory(vcpu);

    enum task_result result = serve(vcpu);

    drain_log(vcpu);
    stage2_leave(vcpu->vm->memory, &vcpu->memory_user);
    vcpu_close_exit(vcpu);
    vcpu->open_exit = NULL;
    if (result == TASK_EXIT) {
        timer_set(&vcpu->lapic.timer, NEVER);
        backend.evict(vcpu);
    }
    stats_end_turn(vcpu->stats);
    return result;
}

static void evict(struct task *task)
{
    backend.evict(vcpu_of(task));
}

static void exited(struct task *task)
{
    vm_vcpu_parked(vcpu_of(task)->vm);
}

static const struct task_ops vcpu_ops = {.run = run, .evict = evict, .exited = exited};

static void kick_for_memory(struct stage2_user *user)
{
    vcpu_request(container_of(user, struct vcpu, memory_user), VCPU_MEMORY);
}

struct vcpu *vcpu_create(struct vm *vm, unsigned index)
{
    static _Atomic uint64_t serials;
    struct vcpu *vcpu = heap_alloc(backend.vcpu_size, vm->node, &vm->account);

    if (!vcpu)
        return NULL;
    vcpu->vm = vm;
    vcpu->index = index;
    vcpu->serial = ++serials;
    vcpu->stats = &vm->stats[index];
    vcpu->task.state = TASK_DEAD;
    vcpu->lapic.page = vcpu->apic_page;
    timer_init(&vcpu->lapic.timer, &vcpu->task, VCPU_TIMER);
    vcpu->memory_user.kick = kick_for_memory;
    stage2_attach(vm->memory, &vcpu->memory_user);
    return vcpu;
}

void vcpu_destroy(struct vcpu *vcpu)
{
    stage2_detach(vcpu->vm->memory, &vcpu->memory_user);
    heap_free(vcpu, backend.vcpu_size, &vcpu->vm->account);
}

void vcpu_prepare(struct vcpu *vcpu, unsigned cpu)
{
    task_init(&vcpu->task, &vcpu_ops, cpu);
    vcpu->task.weight = vcpu->vm->config->weight;
}

/* Requests are not state: whatever they stood for is looked at again. */
void vcpu_launch(struct vcpu *vcpu)
{
    vcpu_request(vcpu, VCPU_TIMER | VCPU_MESSAGE | VCPU_BOARD);
}

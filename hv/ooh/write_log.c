#include "hv/ooh/write_log.h"

#include "guest-abi/transom/abi.h"
#include "guest-abi/transom/log.h"
#include "hv/vm/vm.h"

#define ENTRY_SIZE    sizeof(uint64_t)
#define REQUEST_PAGES BITS(11, 3) /* less one */

#define ENTRIES_PER_STEP  512
#define REQUESTS_PER_STEP 32

static const struct state_field log_fields[] = {
    STATE_INTEGER(struct write_log, busy),       STATE_INTEGER(struct write_log, address),
    STATE_INTEGER(struct write_log, entries),    STATE_INTEGER(struct write_log, tail),
    STATE_INTEGER(struct write_log, end),        STATE_INTEGER(struct write_log, head),
    STATE_INTEGER(struct write_log, overflowed),
};

const struct state_table write_log_state = STATE_TABLE("write-log", log_fields);

static const struct state_field call_fields[] = {
    STATE_INTEGER(struct write_log_call, phase),    STATE_INTEGER(struct write_log_call, collects),
    STATE_INTEGER(struct write_log_call, requests), STATE_INTEGER(struct write_log_call, cursor),
    STATE_INTEGER(struct write_log_call, limit),    STATE_INTEGER(struct write_log_call, state),
};

const struct state_table write_log_call_state = STATE_TABLE("write-log-call", call_fields);

static gpa_t entry_address(const struct write_log *log, uint64_t position)
{
    return gpa(log->address + (position & (log->entries - 1)) * ENTRY_SIZE);
}

static uint64_t entries_until_wrap(const struct write_log *log, uint64_t position)
{
    return log->entries - (position & (log->entries - 1));
}

static void append(struct watch_sink *sink, const uint64_t *addresses, unsigned count)
{
    struct vm *vm = container_of(sink, struct vm, write_log.sink);
    struct write_log *log = &vm->write_log;

    spin_lock(&log->lock);
    while (count && log->head - log->tail < log->entries) {
        uint64_t room = log->entries - (log->head - log->tail);
        unsigned part = MIN(count, MIN(room, entries_until_wrap(log, log->head)));

        guest_write_unlogged(vm->memory, entry_address(log, log->head), addresses,
                             part * ENTRY_SIZE);
        log->head += part;
        addresses += part;
        count -= part;
    }
    log->overflowed |= count != 0;
    spin_unlock(&log->lock);
}

void write_log_init(struct vm *vm)
{
    vm->write_log = (struct write_log){.sink.written = append};
    watch_set_sink(vm->memory, &vm->write_log.sink);
}

void write_log_see(struct vcpu *vcpu, uint64_t *addresses, unsigned count)
{
    vcpu->fields.values[TRANSOM_FIELD_LOG_WRITTEN] +=
        watch_fire(vcpu->vm->memory, addresses, count);
}

static void set_ring(struct write_log *log, uint64_t address, uint64_t entries)
{
    spin_lock(&log->lock);
    log->address = address;
    log->entries = entries;
    log->tail = log->end = log->head = 0;
    log->overflowed = false;
    spin_unlock(&log->lock);
}

static void finish(struct vcpu *vcpu)
{
    struct write_log *log = &vcpu->vm->write_log;
    uint64_t *values = vcpu->fields.values;

    values[TRANSOM_FIELD_LOG_STATE] = vcpu->call.state | (log->entries ? TRANSOM_LOG_IS_OPEN : 0);
    values[TRANSOM_FIELD_LOG_END] = log->end;
    values[TRANSOM_FIELD_LOG_WATCHED] = watch_count(vcpu->vm->memory);
    fields_publish(vcpu);
    vcpu->call = (struct write_log_call){0};
    log->busy = false;
}

/* Takes the log for `begin`, which checks the vCPU's fields and sets the call's first phase. */
static int64_t call(struct vcpu *vcpu, bool must_be_open,
                    int64_t (*begin)(struct vcpu *vcpu, const uint64_t *fields))
{
    struct write_log *log = &vcpu->vm->write_log;

    if (!fields_fetch(vcpu))
        return TRANSOM_ERROR_INVALID;
    if (atomic_exchange(&log->busy, true))
        return TRANSOM_ERROR_BUSY;

    int64_t result = (log->entries != 0) == must_be_open ? begin(vcpu, vcpu->fields.values)
                                                         : TRANSOM_ERROR_INVALID;

    if (result != 0)
        log->busy = false;
    else if (vcpu->call.phase == LOG_IDLE)
        finish(vcpu);
    else
        vcpu_request_self(vcpu, VCPU_EVENT);
    return result;
}

static int64_t begin_open(struct vcpu *vcpu, const uint64_t *fields)
{
    uint64_t address = fields[TRANSOM_FIELD_LOG_ADDRESS];
    uint64_t entries = fields[TRANSOM_FIELD_LOG_ENTRIES];

    if (entries < TRANSOM_LOG_FEWEST_ENTRIES || entries > TRANSOM_LOG_MOST_ENTRIES ||
        (entries & (entries - 1)))
        return TRANSOM_ERROR_INVALID;
    if (!is_aligned(address, PAGE_SIZE) ||
        !stage2_is_all_ram(vcpu->vm->memory, gpa(address), entries * ENTRY_SIZE))
        return TRANSOM_ERROR_BAD_ADDRESS;
    set_ring(&vcpu->vm->write_log, address, entries);
    return 0;
}

static int64_t begin_close(struct vcpu *vcpu, const uint64_t *)
{
    vcpu->call.phase = LOG_UNWATCH;
    return 0;
}

static int64_t begin_update(struct vcpu *vcpu, const uint64_t *fields)
{
    struct write_log *log = &vcpu->vm->write_log;
    uint64_t tail = fields[TRANSOM_FIELD_LOG_TAIL], command = fields[TRANSOM_FIELD_LOG_COMMAND];
    uint64_t requests = fields[TRANSOM_FIELD_REQUEST_ADDRESS];
    uint64_t count = fields[TRANSOM_FIELD_REQUEST_COUNT];

    if (tail < log->tail || tail > log->end || (command & ~TRANSOM_LOG_COLLECT) ||
        count > TRANSOM_LOG_MOST_REQUESTS)
        return TRANSOM_ERROR_INVALID;
    if (count && (!is_aligned(requests, ENTRY_SIZE) ||
                  !stage2_is_all_ram(vcpu->vm->memory, gpa(requests), count * ENTRY_SIZE)))
        return TRANSOM_ERROR_BAD_ADDRESS;

    spin_lock(&log->lock);
    log->tail = tail;
    spin_unlock(&log->lock);
    vcpu->call = (struct write_log_call){
        .phase = LOG_REQUESTS,
        .collects = command & TRANSOM_LOG_COLLECT,
        .requests = requests,
        .limit = count,
    };
    return 0;
}

int64_t write_log_open(struct vcpu *vcpu)
{
    return call(vcpu, false, begin_open);
}

int64_t write_log_close(struct vcpu *vcpu)
{
    return call(vcpu, true, begin_close);
}

int64_t write_log_update(struct vcpu *vcpu)
{
    return call(vcpu, true, begin_update);
}

static bool carry_out(struct stage2 *memory, uint64_t request)
{
    uint64_t address = align_down(request, PAGE_SIZE);
    unsigned operation = request & TRANSOM_REQUEST_OPERATION;
    bool done = operation == TRANSOM_REQUEST_WATCH || operation == TRANSOM_REQUEST_UNWATCH;

    for (unsigned pages = done ? field_get(request, REQUEST_PAGES) + 1 : 0; pages;) {
        unsigned in_frame = MIN(pages, (FRAME_SIZE - address % FRAME_SIZE) / PAGE_SIZE);

        if (operation == TRANSOM_REQUEST_UNWATCH)
            watch_remove(memory, gpa(address), in_frame);
        else if (watch_add(memory, gpa(address), in_frame) != STATUS_OK)
            done = false;
        address += in_frame * PAGE_SIZE;
        pages -= in_frame;
    }
    return done;
}

static void step_requests(struct vcpu *vcpu, struct write_log_call *call)
{
    struct stage2 *memory = vcpu->vm->memory;
    uint64_t requests[REQUESTS_PER_STEP];
    unsigned count = MIN(call->limit - call->cursor, REQUESTS_PER_STEP);

    /* Each split takes a new table, so a slow sibling would let the joined ones pile up. */
    if (count && stage2_holds_old_tables(memory))
        return;
    if (guest_read(memory, gpa(call->requests + call->cursor * ENTRY_SIZE), requests,
                   count * ENTRY_SIZE) != STATUS_OK) {
        call->state |= TRANSOM_LOG_REFUSED;
    } else {
        for (unsigned i = 0; i < count; i++)
            call->state |= carry_out(memory, requests[i]) ? 0 : TRANSOM_LOG_REFUSED;
    }
    call->cursor += count;
    if (call->cursor == call->limit)
        call->phase = call->collects ? LOG_GATHER : LOG_FLUSH;
}

/* A vCPU empties its CPU's log before it flushes, and before it leaves. */
static void step_gather(struct vcpu *vcpu, struct write_log_call *call)
{
    struct write_log *log = &vcpu->vm->write_log;

    if (!stage2_await_flush(vcpu->vm->memory, &call->generation))
        return;
    spin_lock(&log->lock);
    call->cursor = log->end;
    call->limit = log->end = log->head;
    call->state |= log->overflowed ? TRANSOM_LOG_OVERFLOWED : 0;
    log->overflowed = false;
    spin_unlock(&log->lock);
    call->phase = LOG_REARM;
}

/* The guest may have changed the entries. It then loses its own pages, and nothing else. */
static void step_rearm(struct vcpu *vcpu, struct write_log_call *call)
{
    const struct write_log *log = &vcpu->vm->write_log;
    uint64_t addresses[ENTRIES_PER_STEP];
    unsigned count = MIN(MIN(call->limit - call->cursor, ENTRIES_PER_STEP),
                         entries_until_wrap(log, call->cursor));

    if (guest_read(vcpu->vm->memory, entry_address(log, call->cursor), addresses,
                   count * ENTRY_SIZE) == STATUS_OK)
        watch_rearm(vcpu->vm->memory, addresses, count);
    call->cursor += count;
    if (call->cursor == call->limit)
        call->phase = LOG_FLUSH;
}

static void step_unwatch(struct vcpu *vcpu, struct write_log_call *call)
{
    if (watch_sweep(vcpu->vm->memory, SWEEP_REMOVE_GUEST, &call->cursor, NULL) == STATUS_BUSY)
        return;
    set_ring(&vcpu->vm->write_log, 0, 0);
    call->phase = LOG_FLUSH;
}

static void step_flush(struct vcpu *vcpu, struct write_log_call *call)
{
    if (stage2_await_flush(vcpu->vm->memory, &call->generation))
        finish(vcpu);
}

NOINLINE void write_log_continue(struct vcpu *vcpu)
{
    static void (*const steps[])(struct vcpu *, struct write_log_call *) = {
        [LOG_REQUESTS] = step_requests, [LOG_GATHER] = step_gather, [LOG_REARM] = step_rearm,
        [LOG_UNWATCH] = step_unwatch,   [LOG_FLUSH] = step_flush,
    };

    steps[vcpu->call.phase](vcpu, &vcpu->call);
}

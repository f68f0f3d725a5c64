#include "hv/vm/events.h"

#include "hv/vm/vm.h"

static const struct state_field fields[] = {
    STATE_INTEGER(struct events, injecting.valid),
    STATE_INTEGER(struct events, injecting.type),
    STATE_INTEGER(struct events, injecting.vector),
    STATE_INTEGER(struct events, injecting.length),
    STATE_INTEGER(struct events, injecting.has_payload),
    STATE_INTEGER(struct events, injecting.error_code),
    STATE_INTEGER(struct events, injecting.payload),
    STATE_INTEGER(struct events, activity),
    STATE_INTEGER(struct events, nmis_pending),
    STATE_INTEGER(struct events, shadow),
    STATE_INTEGER(struct events, nmi_masked),
    STATE_INTEGER(struct events, pending_debug),
};

const struct state_table events_state = STATE_TABLE("events", fields);

bool event_has_error_code(const struct event *event)
{
    uint32_t vectors = BIT(VECTOR_DF) | BITS(VECTOR_PF, VECTOR_TS) | BIT(VECTOR_AC);

    return event->type == EVENT_EXCEPTION && event->vector < VECTOR_FIRST_INTERRUPT &&
           (vectors & BIT(event->vector));
}

void events_inject(struct vcpu *vcpu, struct event event)
{
    vcpu->events.injecting = event;
    vcpu->events.injecting.valid = true;
    /* A single step over HLT ends the halt. */
    vcpu->events.activity = ACTIVITY_RUNNING;
    vcpu_request_self(vcpu, VCPU_EVENT);
}

void events_raise(struct vcpu *vcpu, struct exception exception)
{
    bool has_payload = exception.vector == VECTOR_PF || exception.vector == VECTOR_DB;

    events_inject(vcpu, (struct event){.type = EVENT_EXCEPTION,
                                       .vector = exception.vector,
                                       .has_payload = has_payload,
                                       .error_code = exception.error_code,
                                       .payload = exception.payload});
}

/* A CPU latches one NMI behind the one that it is handling, or is about to. */
void events_add_nmis(struct vcpu *vcpu, unsigned count)
{
    struct events *events = &vcpu->events;
    bool handling = (backend.blocking(vcpu) & BLOCKED_BY_NMI) ||
                    (events->injecting.valid && events->injecting.type == EVENT_NMI);
    unsigned limit = handling ? 1 : 2;

    events->nmis_pending = MIN(events->nmis_pending + MIN(count, limit), limit);
}

/* The 8259 is wired to the first vCPU only. */
static bool pic_calls(const struct vcpu *vcpu)
{
    return vcpu->vm->pic_output && vcpu->index == 0 && lapic_passes_extint(&vcpu->lapic);
}

/* Whether an interrupt waits that the CPU will not deliver by itself. */
static bool must_inject_interrupt(const struct vcpu *vcpu)
{
    return pic_calls(vcpu) || (!backend.apicv && lapic_has_interrupt(&vcpu->lapic));
}

static void accept(struct events *events, enum event_type type, uint8_t vector)
{
    events->injecting = (struct event){.valid = true, .type = type, .vector = vector};
}

static NOINLINE void choose_event(struct vcpu *vcpu)
{
    struct events *events = &vcpu->events;
    unsigned blocking = backend.blocking(vcpu);
    bool nmi = events->nmis_pending && !(blocking & (BLOCKED_BY_SHADOW | BLOCKED_BY_NMI));
    bool interruptible = !(blocking & (BLOCKED_BY_SHADOW | BLOCKED_BY_IF));

    if (events->activity == ACTIVITY_HALTED &&
        (nmi || (interruptible && (pic_calls(vcpu) || lapic_has_interrupt(&vcpu->lapic)))))
        events->activity = ACTIVITY_RUNNING;
    if (events->activity != ACTIVITY_RUNNING || events->injecting.valid)
        return;

    if (nmi) {
        events->nmis_pending--;
        accept(events, EVENT_NMI, VECTOR_NMI);
    } else if (interruptible && pic_calls(vcpu)) {
        accept(events, EVENT_INTERRUPT, board_acknowledge(&vcpu->vm->board));
    } else if (interruptible && !backend.apicv && lapic_has_interrupt(&vcpu->lapic)) {
        accept(events, EVENT_INTERRUPT, lapic_acknowledge(&vcpu->lapic));
    }
}

static unsigned windows_needed(const struct vcpu *vcpu)
{
    return (vcpu->events.nmis_pending ? WINDOW_NMI : 0) |
           (must_inject_interrupt(vcpu) ? WINDOW_INTERRUPT : 0);
}

void events_evaluate(struct vcpu *vcpu)
{
    struct events *events = &vcpu->events;

    lapic_collect_posted(vcpu);
    events->windows = windows_needed(vcpu);
    if (events->windows || events->activity == ACTIVITY_HALTED) {
        choose_event(vcpu);
        events->windows = windows_needed(vcpu);
    }
}

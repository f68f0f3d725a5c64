/* Decides which exception, NMI or interrupt a vCPU takes next. Only the vCPU itself calls. */
#pragma once

#include "hv/lib/state.h"
#include "hv/x86/cpu.h"

struct vcpu;

/* Numbered as VMX does. */
enum event_type {
    EVENT_INTERRUPT = 0,
    EVENT_NMI = 2,
    EVENT_EXCEPTION = 3,
    /* These three come from the instruction at RIP. */
    EVENT_INT_N = 4,
    EVENT_INT1 = 5,
    EVENT_INT3_OR_INTO = 6,
};

/* One that the vCPU has accepted, and takes before its next instruction. */
struct event {
    bool valid;
    uint8_t type; /* enum event_type */
    uint8_t vector;
    uint8_t length;   /* of the instruction, for the types that have one */
    bool has_payload; /* CR2 or DR6 has yet to be changed */
    uint32_t error_code;
    uint64_t payload;
};

enum activity {
    ACTIVITY_RUNNING,
    ACTIVITY_HALTED,
    ACTIVITY_WAIT_FOR_SIPI,
};

enum shadow {
    SHADOW_STI = BIT(0),
    SHADOW_MOV_SS = BIT(1),
};

enum window {
    WINDOW_INTERRUPT = BIT(0),
    WINDOW_NMI = BIT(1),
};

struct events {
    struct event injecting;
    uint8_t activity; /* enum activity */
    uint8_t nmis_pending;
    uint8_t windows; /* the vCPU is to exit when it can take these */

    /* The back end holds these while the vCPU is loaded. */
    uint8_t shadow;
    bool nmi_masked;
    uint32_t pending_debug; /* DR6's bits for a trap that MOV SS delays */
};

extern const struct state_table events_state;

/* It takes the place of an event whose delivery caused it. Only #DB and #AC reach us that way, and
 * both are benign, so there is never a double fault to make (SDM 3A, table 6-5). */
void events_raise(struct vcpu *vcpu, struct exception exception);

/* Takes back an event that an exit kept from being delivered, or passes on an intercepted one. */
void events_inject(struct vcpu *vcpu, struct event event);

void events_add_nmis(struct vcpu *vcpu, unsigned count);

/* Wakes the vCPU, and chooses an event or the windows to wait for. Harmless at any time. */
void events_evaluate(struct vcpu *vcpu);

/* In protected mode. */
bool event_has_error_code(const struct event *event);

/* Whether the handler is to find RF set in the flags on its stack. */
static inline bool event_is_fault(const struct event *event)
{
    return event->type == EVENT_EXCEPTION && event->vector != VECTOR_DB;
}

static inline uint64_t event_apply_to_dr6(const struct event *event, uint64_t dr6)
{
    return (dr6 & ~DR6_TRAP_BITS) | event->payload;
}

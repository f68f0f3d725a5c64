/* The guest's log of written pages (guest-abi/transom/log.h).
 *
 * Any vCPU appends to the ring, under the log's lock. A call that has passed its checks cannot
 * fail, so it retires at once, and its vCPU does the rest in steps before it next enters the guest.
 * It serves requests and can be preempted or parked between them. */
#pragma once

#include "hv/lib/spinlock.h"
#include "hv/lib/state.h"
#include "hv/mem/watch.h"

struct vcpu;
struct vm;

struct write_log {
    struct watch_sink sink;
    _Atomic bool
        busy; /* a vCPU is in a call; only that one changes what follows, but for appends */

    struct spinlock lock;
    uint64_t address, entries; /* both 0 while it is closed */
    uint64_t tail, end, head;  /* positions: freed, handed out, and written */
    bool overflowed;
};

enum write_log_phase {
    LOG_IDLE,
    LOG_REQUESTS,
    LOG_GATHER, /* until every vCPU has emptied its CPU's log into ours */
    LOG_REARM,
    LOG_UNWATCH,
    LOG_FLUSH,
};

/* A vCPU's unfinished call. */
struct write_log_call {
    uint8_t phase; /* enum write_log_phase */
    bool collects;
    uint64_t requests; /* their address */
    uint64_t cursor, limit;
    uint64_t state;      /* for LOG_STATE */
    uint64_t generation; /* that it waits for, or 0; not saved */
};

extern const struct state_table write_log_state, write_log_call_state;

void write_log_init(struct vm *vm);

/* The hypercalls. */
int64_t write_log_open(struct vcpu *vcpu);
int64_t write_log_close(struct vcpu *vcpu);
int64_t write_log_update(struct vcpu *vcpu);

/* One step of a call that is not in LOG_IDLE. */
void write_log_continue(struct vcpu *vcpu);

/* The vCPU has written these pages, or has faulted on its way to. Overwrites `addresses`. */
void write_log_see(struct vcpu *vcpu, uint64_t *addresses, unsigned count);

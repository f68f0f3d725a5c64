/* A virtual CPU: a task that runs a guest. Only its own task touches it, but for its requests and
 * its APIC's inbox. While it is parked, it belongs to its VM's job. */
#pragma once

#include "hv/ooh/fields.h"
#include "hv/ooh/write_log.h"
#include "hv/vm/backend.h"
#include "hv/vm/events.h"
#include "hv/vm/lapic.h"
#include "hv/vm/msr.h"
#include "hv/vm/stats.h"

/* The standard format, with every component that the platform offers. */
#define VCPU_XSAVE_SIZE 2752

enum vcpu_request {
    VCPU_PARK = TASK_REQUEST(0),    /* end the task, with all state back in the struct */
    VCPU_EVENT = TASK_REQUEST(1),   /* look at the events again, as after every request */
    VCPU_TIMER = TASK_REQUEST(2),   /* the local APIC's */
    VCPU_MESSAGE = TASK_REQUEST(3), /* in the APIC's inbox */
    VCPU_BOARD = TASK_REQUEST(4),   /* the devices need polling */
    VCPU_MEMORY = TASK_REQUEST(5),  /* the second-level table has changed */
};

/* What the back end must bring up to date before the next entry. */
enum vcpu_stale {
    STALE_TLB = BIT(0),
    STALE_MSRS =
        BIT(1), /* EFER, the PAT, the TSC's offset, the APIC's mode, and where the fields are */
    STALE_APIC = BIT(2), /* the IRR, the ISR or the TMR, other than by `lapic.raised` */
};

struct vcpu {
    struct cpu_state cpu; /* first: the entry code finds the general registers here */
    struct task task;
    struct vm *vm;
    unsigned index;
    uint8_t stale;
    bool loaded;     /* the back end's */
    uint64_t serial; /* no other vCPU has ever had it */

    struct vcpu_stats *stats;
    struct exit_counter *open_exit; /* the exit that is being handled, since `exit_time` */
    uint32_t exit_time;

    struct events events;
    uint64_t cr2, dr[4], dr6, dr7, xcr0;
    uint64_t pdpte[4]; /* as the CPU has cached them for PAE paging */
    struct msrs msrs;
    struct stage2_user memory_user;
    struct lapic lapic;
    struct fields fields;
    struct write_log_call call;

    _Alignas(64) uint8_t xsave[VCPU_XSAVE_SIZE];
    _Alignas(PAGE_SIZE) uint32_t apic_page[PAGE_SIZE / sizeof(uint32_t)];
};

extern const struct state_table vcpu_state;

/* It is parked, and all zeroes: power it on or restore it. NULL when there is no memory. */
[[nodiscard]] struct vcpu *vcpu_create(struct vm *vm, unsigned index);
void vcpu_destroy(struct vcpu *vcpu);

/* Unparking takes two steps, since a vCPU that runs can make requests of all its siblings. */
void vcpu_prepare(struct vcpu *vcpu, unsigned cpu);
void vcpu_launch(struct vcpu *vcpu);

/* reset.c */
void vcpu_power_on(struct vcpu *vcpu);
void vcpu_take_init(struct vcpu *vcpu);
void vcpu_take_startup(struct vcpu *vcpu, uint8_t vector);

/* From any CPU. */
static inline void vcpu_request(struct vcpu *vcpu, enum vcpu_request request)
{
    task_request(&vcpu->task, request);
}

static inline void vcpu_request_self(struct vcpu *vcpu, enum vcpu_request request)
{
    atomic_fetch_or(&vcpu->task.requests, request);
}

static inline void vcpu_mark_stale(struct vcpu *vcpu, unsigned what)
{
    vcpu->stale |= what;
    vcpu_request_self(vcpu, VCPU_EVENT);
}

/* The lower half of the TSC is enough for an exit, and is quicker to read. */
static inline void vcpu_open_exit(struct vcpu *vcpu, enum exit_reason reason)
{
    vcpu->exit_time = host_now();
    vcpu->open_exit = &vcpu->stats->exits[reason];
}

static inline void vcpu_close_exit(struct vcpu *vcpu)
{
    vcpu->open_exit->count++;
    vcpu->open_exit->cycles += (uint32_t)host_now() - vcpu->exit_time;
}

/* For a back end, when it has handled an exit: whether to enter again without leaving run(). */
static inline bool vcpu_can_reenter(struct vcpu *vcpu)
{
    if (vcpu->task.requests)
        return false;
    vcpu_close_exit(vcpu);
    return true;
}

/* hv/vm/backend.h on Linux. Link fake_backend.
 *
 * Like a real one, it keeps copies of what it has loaded, translations too, and renews them only
 * when the core marks them stale. It panics where it would enter with an old copy, or is called on
 * the wrong CPU. A guest does the one step that the test gives it, and otherwise spins, which uses
 * up its slice and takes no time. Its handlers are trap gates that do nothing. */
#pragma once

#include "hv/vm/exits.h"
#include "tests/unit/fake/mmu.h"

#define FAKE_INSTRUCTION_LENGTH 2
#define FAKE_EVENTS             64

struct fake_vcpu {
    struct vcpu vcpu;
    bool spinning; /* it did nothing else before its last exit */

    /* The rest is valid while it is loaded. */
    unsigned cpu;
    struct cpu_state registers; /* of the general ones, only RSP */
    uint8_t shadow;
    bool nmi_masked;
    uint64_t xcr0, pat, tsc_offset;
    bool x2apic;
    uint8_t rvi, svi;
    uint32_t eoi_exits[LAPIC_VECTORS / 32];
    struct fake_mmu *mmu;
};

/* Either half may be missing. No interrupt is taken between them. */
struct fake_step {
    struct vcpu *vcpu;
    void (*in_guest)(struct fake_vcpu *fake);
    enum exit_action (*exit)(struct vcpu *vcpu);
    enum exit_reason reason;
};

struct fake_backend {
    struct fake_step step; /* its `vcpu` is NULL once it is done */
    /* Optional: the exit that each guest takes in place of spinning. */
    enum exit_action (*always)(struct vcpu *vcpu);

    /* What the guests have taken, oldest first. */
    struct fake_event {
        const struct vm *vm;
        unsigned vcpu;
        struct event event;
    } taken[FAKE_EVENTS];
    unsigned taken_count;

    bool notified[MAX_CPUS]; /* of posted interrupts, until the next entry there */
    unsigned notifications;
};

extern struct fake_backend fake_backend;

/* Fills in `backend` with every feature, but for APICv, PML, VMCS shadowing and mitigations. */
void fake_backend_reset(void);

static inline struct fake_vcpu *fake_of(struct vcpu *vcpu)
{
    return container_of(vcpu, struct fake_vcpu, vcpu);
}

/* The one interface behind which VMX and SVM stand.
 *
 * A vCPU's registers live in `struct vcpu`, in a form that belongs to neither vendor. load() moves
 * them into a CPU and its control block, where they stay, also while other tasks run, until evict()
 * moves them back. Between the two, only the general registers but RSP are current in the struct.
 *
 * What the core wants of the next entry it leaves in the vCPU: an event to inject, the windows to
 * wait for, and `stale` bits. run() applies these first, so the core must make a request of the
 * vCPU after changing them. All calls but notify() are made on the vCPU's own CPU. */
#pragma once

#include "hv/mem/stage2.h"
#include "hv/x86/speculation.h"

struct vcpu;

enum blocking {
    BLOCKED_BY_IF = BIT(0),
    BLOCKED_BY_SHADOW = BIT(1), /* of STI or MOV SS */
    BLOCKED_BY_NMI = BIT(2),
};

struct backend {
    const char *name;
    size_t vcpu_size; /* of the back end's own struct, which begins with a struct vcpu */

    struct stage2_options stage2;
    struct mitigations mitigations;
    bool apicv; /* the CPU delivers the local APIC's interrupts, posted ones too */
    bool vmcs_shadowing;
    bool vpid; /* translations survive an exit */

    /* What guests can be given. */
    bool rdtscp, invpcid, xsaves;
    uint64_t xcr0;
    uint64_t arch_capabilities;

    /* At the start of each turn. After an eviction, it also flushes the guest's translations. */
    void (*load)(struct vcpu *vcpu);
    /* Does nothing to a vCPU that is not loaded. */
    void (*evict)(struct vcpu *vcpu);
    /* Enters the guest and handles its exits, until the vCPU has a request. */
    void (*run)(struct vcpu *vcpu);

    /* Makes all of `vcpu->cpu` current. */
    void (*read_registers)(struct vcpu *vcpu);
    /* Takes RSP and RFLAGS back from `vcpu->cpu`. */
    void (*write_registers)(struct vcpu *vcpu);
    /* Retires the instruction at RIP. */
    void (*skip)(struct vcpu *vcpu, unsigned length);

    unsigned (*blocking)(struct vcpu *vcpu);
    uint64_t (*read_cr4)(struct vcpu *vcpu);
    uint32_t (*read_pkru)(void);
    void (*write_xcr0)(uint64_t value);

    /* With `stage2.logs_writes`: passes what the CPU has logged to write_log_see(). */
    void (*drain_log)(struct vcpu *vcpu);
    /* With `vmcs_shadowing`: move `vcpu->fields`, the requests one way and from `first` on the
     * other. */
    void (*read_fields)(struct vcpu *vcpu);
    void (*write_fields)(struct vcpu *vcpu, unsigned first);

    /* With `apicv`: has the guest that runs on `cpu` take its posted interrupts. */
    void (*notify)(unsigned cpu);
};

/* Filled in once, before any VM is made. */
extern struct backend backend;

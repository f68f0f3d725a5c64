/* The guest's registers that entry and exit leave alone. The hypervisor uses none of them, so they
 * stay in the CPU until another vCPU needs it. */
#pragma once

#include "hv/vm/vcpu.h"

/* What the vendor's control block does not switch, beside XSAVE's state, XCR0, DR0 to DR3 and
 * TSC_AUX. */
struct registers_options {
    bool system; /* CR2, DR6, KERNEL_GS_BASE and the MSRs of SYSCALL */
    bool spec_ctrl;
};

/* Once `backend.rdtscp` is known. */
void registers_init(struct registers_options options);
void registers_start_cpu(void);

/* At the start of each turn. */
void registers_load(struct vcpu *vcpu);
void registers_evict(struct vcpu *vcpu);

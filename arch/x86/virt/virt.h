/* Turns hardware virtualization on, and holds what VMX and SVM have in common. */
#pragma once

#include "hv/config/config.h"
#include "hv/vm/vcpu.h"

/* From the boot CPU: fills in `backend`, and readies every CPU to run guests. If the machine
 * cannot, it says why in the log and returns false. */
[[nodiscard]] bool virt_start(const struct host_config *config);

/* The rest is for the back ends. */

/* Adds `name` to the list of what the CPU lacks, unless it is `present`. */
void virt_require(bool present, const char *name);
bool virt_is_unfit(void);

/* Calls `allow` for each MSR that a guest reaches without an exit, on either vendor. The CPU checks
 * the values itself, and they are switched with the vCPU. */
void virt_for_each_direct_msr(void (*allow)(uint32_t msr));

/* Serves the host's waiting interrupts, after an exit that has retired no instruction. They would
 * not otherwise end a guest that exits again before it reaches an instruction boundary, or that
 * stays in an interrupt shadow. One of them may be the notification of a posted interrupt. */
static inline void virt_take_interrupts(struct vcpu *vcpu)
{
    host_take_interrupts();
    if (vcpu->lapic.inbox.posted.outstanding)
        vcpu_request_self(vcpu, VCPU_EVENT);
}

/* Zeroed pages on this CPU's node, for good. Panics when out of memory. */
void *virt_alloc(size_t size);

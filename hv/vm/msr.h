/* The MSRs that a guest has. Any other raises #GP. */
#pragma once

#include "hv/vm/model.h"

#define MTRR_FIXED_COUNT    11
#define MTRR_VARIABLE_COUNT 8

struct msrs {
    /* The guest reaches these without an exit, so they are current only while it is not loaded. */
    uint64_t star, lstar, cstar, sfmask, kernel_gs_base;
    uint64_t sysenter_cs, sysenter_esp, sysenter_eip;
    uint64_t tsc_aux, spec_ctrl;

    uint64_t tsc_adjust; /* how far this vCPU's TSC is ahead of the VM's clock */
    uint64_t pat, misc_enable, mcg_status;

    /* Kept for the guest to read back. The second-level table decides the memory types. */
    uint64_t mtrr_default;
    uint64_t mtrr_fixed[MTRR_FIXED_COUNT];
    uint64_t mtrr_variable[2 * MTRR_VARIABLE_COUNT];
};

extern const struct state_table msrs_state;

void msrs_power_on(struct msrs *msrs, const struct cpu_model *model);

/* False means #GP. */
[[nodiscard]] bool msr_read(struct vcpu *vcpu, uint32_t index, uint64_t *value);
[[nodiscard]] bool msr_write(struct vcpu *vcpu, uint32_t index, uint64_t value);

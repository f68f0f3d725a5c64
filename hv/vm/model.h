/* The processor that a VM is shown: the host's, less all that KVM 6.1 or Xen 4.17 could not carry
 * on. It is frozen when the VM starts. */
#pragma once

#include "hv/lib/state.h"
#include "hv/x86/cpuid.h"

struct vcpu;

#define MODEL_CACHES           8
#define MODEL_STRUCTURED       2
#define MODEL_XSAVE_COMPONENTS 10

struct cpu_model {
    struct cpuid_result basic[CPUID_FREQUENCY + 1];
    struct cpuid_result extended[CPUID_SIZES - CPUID_EXTENDED + 1];
    /* The leaves with subleaves. */
    struct cpuid_result caches[MODEL_CACHES];
    struct cpuid_result structured[MODEL_STRUCTURED];
    struct cpuid_result xsave[MODEL_XSAVE_COMPONENTS];
    uint64_t arch_capabilities;
};

extern const struct state_table model_state;

/* APIC IDs have one bit for a thread that does not exist, and the rest for the core. */
#define MODEL_THREAD_BITS  1
#define MODEL_PACKAGE_BITS 7

void model_build(struct cpu_model *model, unsigned vcpus, uint64_t tsc_hz);

/* CPUID as this vCPU sees it now. On its own CPU, while it is loaded. */
struct cpuid_result model_cpuid(struct vcpu *vcpu, uint32_t leaf, uint32_t subleaf);

static inline const struct cpuid_result *model_extended(const struct cpu_model *model,
                                                        uint32_t leaf)
{
    return &model->extended[leaf - CPUID_EXTENDED];
}

static inline bool model_is_intel(const struct cpu_model *model)
{
    return model->basic[CPUID_VENDOR].ebx == CPUID_INTEL_EBX;
}

static inline unsigned model_physical_bits(const struct cpu_model *model)
{
    return field_get(model_extended(model, CPUID_SIZES)->eax, CPUID_SIZES_EAX_PHYSICAL);
}

static inline uint64_t model_page_address_mask(const struct cpu_model *model)
{
    return BITS(model_physical_bits(model) - 1, 12);
}

/* The bits that a guest may set. */
uint64_t model_cr4_bits(const struct cpu_model *model);
uint64_t model_efer_bits(const struct cpu_model *model);
bool model_allows_xcr0(const struct cpu_model *model, uint64_t value);

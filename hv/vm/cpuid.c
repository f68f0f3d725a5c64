/* Answers CPUID from a VM's model, and from the state of the vCPU that asks. */
#include "guest-abi/transom/abi.h"
#include "hv/lib/string.h"
#include "hv/vm/vm.h"

#define LEAF_1_EBX_APIC_ID BITS(31, 24)
#define LEAF_1_EDX_APIC    BIT(9)

#define TOPOLOGY_ECX_LEVEL BITS(7, 0)
#define TOPOLOGY_ECX_TYPE  BITS(15, 8)
#define HYPERVISOR_LEAVES  BITS(27, 0)

/* With it, and none of KVM's features, Linux uses x2APIC without interrupt remapping. */
#define KVM_SIGNATURE     "KVMKVMKVM\0\0"
#define KVM_FEATURES_LEAF (CPUID_HYPERVISOR + 1)

/* The basic leaves that depend on the subleaf or on the vCPU. */
#define VARYING_LEAVES                                                                             \
    (BIT(CPUID_FEATURES) | BIT(CPUID_CACHES) | BIT(CPUID_STRUCTURED) | BIT(CPUID_TOPOLOGY) |       \
     BIT(CPUID_XSAVE))

static const struct cpuid_result nothing;

static struct cpuid_result entry(const struct cpuid_result *table, size_t size, uint32_t index)
{
    return index < size ? table[index_no_speculation(index, size)] : nothing;
}

static struct cpuid_result features_leaf(struct vcpu *vcpu)
{
    struct cpuid_result result = vcpu->vm->model.basic[CPUID_FEATURES];

    result.ebx |= field_make(platform_apic_id(vcpu->index), LEAF_1_EBX_APIC_ID);
    if (backend.read_cr4(vcpu) & CR4_OSXSAVE)
        result.ecx |= CPUID_1_ECX_OSXSAVE;
    if (!(vcpu->lapic.base & APIC_BASE_ENABLE))
        result.edx &= ~LEAF_1_EDX_APIC;
    return result;
}

static struct cpuid_result structured_leaf(struct vcpu *vcpu, uint32_t subleaf)
{
    struct cpuid_result result = entry(vcpu->vm->model.structured, MODEL_STRUCTURED, subleaf);

    if (subleaf == 0 && (backend.read_cr4(vcpu) & CR4_PKE))
        result.ecx |= CPUID_7_ECX_OSPKE;
    return result;
}

/* Level 0 is the thread, and 1 the core. A level's type is its number plus one. */
static struct cpuid_result topology_leaf(const struct vcpu *vcpu, uint8_t level)
{
    struct cpuid_result result = {.ecx = level, .edx = platform_apic_id(vcpu->index)};

    if (level <= 1) {
        result.eax = level == 0 ? MODEL_THREAD_BITS : MODEL_PACKAGE_BITS;
        result.ebx = level == 0 ? 1 : vcpu->vm->vcpu_count;
        result.ecx |= field_make(level + 1, TOPOLOGY_ECX_TYPE);
    }
    return result;
}

static struct cpuid_result xsave_leaf(const struct cpu_model *model, uint32_t subleaf)
{
    struct cpuid_result result = entry(model->xsave, MODEL_XSAVE_COMPONENTS, subleaf);

    /* These sizes follow XCR0, and the guest's is the one that the CPU holds. */
    if (subleaf <= 1)
        result.ebx = host_cpuid(CPUID_XSAVE, subleaf).ebx;
    return result;
}

static struct cpuid_result signature_leaf(uint32_t last_leaf, const char signature[static 12])
{
    uint32_t words[3];

    memcpy(words, signature, sizeof(words));
    return (struct cpuid_result){last_leaf, words[0], words[1], words[2]};
}

static uint32_t transom_features(void)
{
    return TRANSOM_FEATURE_FIELDS | TRANSOM_FEATURE_LOG |
           (backend.vmcs_shadowing ? TRANSOM_FEATURE_SHADOW_VMCS : 0) |
           (backend.stage2.logs_writes ? TRANSOM_FEATURE_PML : 0);
}

static struct cpuid_result hypervisor_leaf(const struct vcpu *vcpu, uint32_t leaf)
{
    switch (leaf) {
    case CPUID_HYPERVISOR:
        return signature_leaf(KVM_FEATURES_LEAF, KVM_SIGNATURE);
    case TRANSOM_CPUID_SIGNATURE:
        return signature_leaf(TRANSOM_CPUID_CLOCKS, TRANSOM_SIGNATURE);
    case TRANSOM_CPUID_VERSION:
        return (struct cpuid_result){.eax = TRANSOM_ABI_VERSION, .ebx = transom_features()};
    case TRANSOM_CPUID_CLOCKS:
        return (struct cpuid_result){.eax = (vcpu->vm->clock.hz + 500) / 1000,
                                     .ebx = PLATFORM_APIC_BUS_HZ / 1000,
                                     .ecx = vcpu->index};
    default:
        return nothing;
    }
}

static NOINLINE struct cpuid_result other_leaf(struct vcpu *vcpu, uint32_t leaf, uint32_t subleaf)
{
    const struct cpu_model *model = &vcpu->vm->model;

    switch (leaf) {
    case CPUID_FEATURES:
        return features_leaf(vcpu);
    case CPUID_CACHES:
        return entry(model->caches, MODEL_CACHES, subleaf);
    case CPUID_STRUCTURED:
        return structured_leaf(vcpu, subleaf);
    case CPUID_TOPOLOGY:
        return topology_leaf(vcpu, subleaf & TOPOLOGY_ECX_LEVEL);
    case CPUID_XSAVE:
        return xsave_leaf(model, subleaf);
    case CPUID_HYPERVISOR ... CPUID_HYPERVISOR + HYPERVISOR_LEAVES:
        return hypervisor_leaf(vcpu, leaf);
    case CPUID_EXTENDED ... CPUID_SIZES:
        return entry(model->extended, ARRAY_SIZE(model->extended), leaf - CPUID_EXTENDED);
    default:
        /* Intel's CPUs repeat their last basic leaf. In an AMD model, this one is all zeroes. */
        return model->basic[CPUID_FREQUENCY];
    }
}

struct cpuid_result model_cpuid(struct vcpu *vcpu, uint32_t leaf, uint32_t subleaf)
{
    const struct cpu_model *model = &vcpu->vm->model;

    if (leaf < ARRAY_SIZE(model->basic) && !(VARYING_LEAVES & BIT(leaf)))
        return entry(model->basic, ARRAY_SIZE(model->basic), leaf);
    return other_leaf(vcpu, leaf, subleaf);
}

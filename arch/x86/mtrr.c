#include "arch/x86/mtrr.h"

#include "arch/x86/instructions.h"
#include "hv/x86/msr.h"

#define CPUID_1_EDX_MTRR BIT(12)

#define MTRRCAP_VCNT   BITS(7, 0)
#define PHYSMASK_VALID BIT(11)
#define MTRR_ADDRESS   BITS(51, 12)
#define FIXED_END      MIB

static unsigned variable_count(void)
{
    if (!(cpuid(CPUID_FEATURES, 0).edx & CPUID_1_EDX_MTRR))
        return 0;
    return field_get(rdmsr(MSR_MTRR_CAP), MTRRCAP_VCNT);
}

uint64_t mtrr_next_edge(uint64_t address)
{
    uint64_t edge = address < FIXED_END ? FIXED_END : UINT64_MAX;

    for (unsigned i = variable_count(); i-- > 0;) {
        uint64_t mask = rdmsr(MSR_MTRR_PHYS_BASE0 + 2 * i + 1);

        if (!(mask & PHYSMASK_VALID) || !(mask & MTRR_ADDRESS))
            continue;

        uint64_t start = rdmsr(MSR_MTRR_PHYS_BASE0 + 2 * i) & mask & MTRR_ADDRESS;
        uint64_t end = start + BIT(lowest_bit(mask & MTRR_ADDRESS));

        if (end > address)
            edge = MIN(edge, start > address ? start : end);
    }
    return edge;
}

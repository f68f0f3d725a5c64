#include "arch/x86/processor.h"

#include "arch/x86/instructions.h"
#include "arch/x86/machine_check.h"
#include "hv/host.h"
#include "hv/lib/string.h"
#include "hv/x86/cpu.h"
#include "hv/x86/msr.h"

#define BRAND_LEAVES          3
#define DEFAULT_PHYSICAL_BITS 36

#define HOST_CR0 (CR0_PE | CR0_MP | CR0_ET | CR0_NE | CR0_WP | CR0_PG)
#define HOST_CR4 (CR4_DE | CR4_PAE | CR4_MCE | CR4_PGE | CR4_OSFXSR | CR4_OSXMMEXCPT | CR4_OSXSAVE)

static char name[BRAND_LEAVES * sizeof(struct cpuid_result) + 1];

/* Intel's CPUs answer a leaf that they lack with another leaf. */
struct cpuid_result host_cpuid(uint32_t leaf, uint32_t subleaf)
{
    if (leaf > cpuid(leaf & CPUID_EXTENDED, 0).eax)
        return (struct cpuid_result){0};
    return cpuid(leaf, subleaf);
}

/* The brand string is padded with spaces at either end. */
static void read_name(void)
{
    char brand[sizeof(name)] = "";
    const char *start = brand;

    for (unsigned i = 0; i < BRAND_LEAVES; i++) {
        struct cpuid_result part = host_cpuid(CPUID_BRAND + i, 0);

        memcpy(brand + i * sizeof(part), &part, sizeof(part));
    }
    while (*start == ' ')
        start++;

    size_t length = strlen(start);

    while (length && start[length - 1] == ' ')
        length--;
    memcpy(name, start, length);
}

void processor_init(void)
{
    bool smep = host_cpuid(CPUID_STRUCTURED, 0).ebx & CPUID_7_EBX_SMEP;

    wrmsr(MSR_EFER, rdmsr(MSR_EFER) | EFER_NXE);
    wrmsr(MSR_PAT, PAT_INITIAL);
    write_cr0(HOST_CR0);
    write_cr4(HOST_CR4 | (smep ? CR4_SMEP : 0));
    write_dr7(DR7_INITIAL);
    machine_check_init();
    if (!*name)
        read_name();
}

uint64_t processor_address_limit(void)
{
    unsigned bits = field_get(host_cpuid(CPUID_SIZES, 0).eax, CPUID_SIZES_EAX_PHYSICAL);

    return BIT(bits ? bits : DEFAULT_PHYSICAL_BITS);
}

const char *processor_name(void)
{
    return *name ? name : "unnamed CPU";
}

/* SDM vol. 3, "Machine-Check Architecture". */
#include "arch/x86/machine_check.h"

#include "arch/x86/instructions.h"
#include "arch/x86/interrupts.h"
#include "hv/x86/msr.h"

#define CPUID_1_EDX_MCA BIT(14)

#define MSR_MCG_CTL         0x17b
#define MSR_MC_CTL(bank)    (0x400 + 4 * (bank))
#define MSR_MC_STATUS(bank) (0x401 + 4 * (bank))
#define MSR_MC_ADDR(bank)   (0x402 + 4 * (bank))

#define MCG_CAP_COUNT BITS(7, 0)
#define MCG_CAP_CTL_P BIT(8)

#define STATUS_ADDRV BIT(58)
#define STATUS_UC    BIT(61)
#define STATUS_VAL   BIT(63)

static uint64_t capabilities(void)
{
    return cpuid(CPUID_FEATURES, 0).edx & CPUID_1_EDX_MCA ? rdmsr(MSR_MCG_CAP) : 0;
}

void machine_check_init(void)
{
    uint64_t mcg_cap = capabilities();

    if (mcg_cap & MCG_CAP_CTL_P)
        wrmsr(MSR_MCG_CTL, UINT64_MAX);
    for (unsigned bank = 0; bank < field_get(mcg_cap, MCG_CAP_COUNT); bank++) {
        wrmsr(MSR_MC_CTL(bank), UINT64_MAX);
        wrmsr(MSR_MC_STATUS(bank), 0);
    }
}

void interrupt_machine_check(void)
{
    unsigned banks = field_get(capabilities(), MCG_CAP_COUNT);

    for (unsigned bank = 0; bank < banks; bank++) {
        uint64_t status = rdmsr(MSR_MC_STATUS(bank));

        if ((status & STATUS_VAL) && (status & STATUS_UC))
            panic("machine check: bank %u has status 0x%lx, address 0x%lx", bank, status,
                  status & STATUS_ADDRV ? rdmsr(MSR_MC_ADDR(bank)) : 0);
    }
    panic("machine check, with no error in this CPU's banks");
}

/* Chooses the defences against speculative execution from what the CPU says of itself.
 * docs/security.md says what each is for, and what none of them covers. */
#pragma once

#include "hv/x86/cpuid.h"

#define ARCH_CAP_RDCL_NO        BIT(0)
#define ARCH_CAP_IBRS_ALL       BIT(1)
#define ARCH_CAP_RSBA           BIT(2)
#define ARCH_CAP_SKIP_L1DFL     BIT(3)
#define ARCH_CAP_SSB_NO         BIT(4)
#define ARCH_CAP_MDS_NO         BIT(5)
#define ARCH_CAP_PSCHANGE_MC_NO BIT(6)
#define ARCH_CAP_TAA_NO         BIT(8)
#define ARCH_CAP_MMIO_NO        BITS(15, 13) /* SBDR_SSDP_NO, FBSDP_NO and PSDP_NO */
#define ARCH_CAP_FB_CLEAR       BIT(17)
#define ARCH_CAP_RRSBA          BIT(19)
#define ARCH_CAP_BHI_NO         BIT(20)
#define ARCH_CAP_PBRSB_NO       BIT(24)
#define ARCH_CAP_GDS_NO         BIT(26)
#define ARCH_CAP_RFDS_NO        BIT(27)
#define ARCH_CAP_RFDS_CLEAR     BIT(28)
#define ARCH_CAP_ITS_NO         BIT(62)

#define SPEC_CTRL_IBRS        BIT(0)
#define SPEC_CTRL_RRSBA_DIS_S BIT(6)
#define SPEC_CTRL_BHI_DIS_S   BIT(10)
#define PRED_CMD_IBPB         BIT(0)
#define FLUSH_CMD_L1D         BIT(0)

/* Leaves and registers that the CPU lacks are zero. */
struct speculation_report {
    bool intel;
    unsigned family, model;
    struct cpuid_result structured, structured_2, sizes, amd_features;
    uint64_t arch_capabilities;
};

/* arch/x86/virt/speculation.inc has the numbers of those that the entry code tests. */
enum mitigation {
    MITIGATE_FILL_RETURN_STACK, /* after each exit */
    MITIGATE_CLEAR_BUFFERS,     /* VERW before each entry */
    MITIGATE_HOST_SPEC_CTRL,    /* the host runs with its own IA32_SPEC_CTRL */
    MITIGATE_IBRS_EVERY_EXIT,   /* without enhanced IBRS, the write itself is the barrier */
    MITIGATE_IBPB_ON_EXIT,
    MITIGATE_IBPB_ON_SWITCH,
    MITIGATE_FLUSH_L1D, /* when anything else has run on the CPU */
    MITIGATE_RETPOLINE,
    MITIGATE_SMALL_CODE_PAGES,
    MITIGATE_FP_BACKUP_FIX,
    MITIGATIONS,
};

struct mitigations {
    uint32_t chosen; /* a bit for each enum mitigation */
    uint32_t spec_ctrl;
};

extern const char *const mitigation_names[MITIGATIONS];

struct mitigations speculation_choose(const struct speculation_report *cpu);

/* The bits to set in AMD's DE_CFG: those that make LFENCE a barrier, and those of `chosen`. */
uint64_t speculation_de_cfg(const struct speculation_report *cpu, struct mitigations chosen);

bool speculation_has_spec_ctrl(const struct speculation_report *cpu);
bool speculation_has_ibpb(const struct speculation_report *cpu);

/* Nothing that follows runs until the checks before it have been decided. */
static inline void speculation_barrier(void)
{
    __asm__ volatile("lfence" : : : "memory");
}

/* `index` has been checked against `size`. This keeps it in range on a mispredicted path too. */
static inline uint64_t index_no_speculation(uint64_t index, uint64_t size)
{
    uint64_t mask;

    __asm__ volatile("cmp %2, %1; sbb %0, %0" : "=r"(mask) : "r"(index), "re"(size) : "cc");
    return index & mask;
}

/* Model-specific registers and their bits. */
#pragma once

#include "hv/lib/base.h"

#define MSR_TSC               0x10
#define MSR_PLATFORM_ID       0x17
#define MSR_APIC_BASE         0x1b
#define MSR_SMI_COUNT         0x34
#define MSR_FEATURE_CONTROL   0x3a
#define MSR_TSC_ADJUST        0x3b
#define MSR_SPEC_CTRL         0x48
#define MSR_PRED_CMD          0x49
#define MSR_MICROCODE_VERSION 0x8b
#define MSR_PLATFORM_INFO     0xce
#define MSR_MTRR_CAP          0xfe
#define MSR_ARCH_CAPABILITIES 0x10a
#define MSR_FLUSH_CMD         0x10b
#define MSR_TSX_CTRL          0x122
#define MSR_MCU_OPT_CTRL      0x123
#define MSR_MISC_FEATURES     0x140
#define MSR_SYSENTER_CS       0x174
#define MSR_SYSENTER_ESP      0x175
#define MSR_SYSENTER_EIP      0x176
#define MSR_MCG_CAP           0x179
#define MSR_MCG_STATUS        0x17a
#define MSR_MISC_ENABLE       0x1a0
#define MSR_DEBUGCTL          0x1d9
#define MSR_MTRR_PHYS_BASE0   0x200 /* each is followed by its mask */
#define MSR_MTRR_FIX_64K      0x250
#define MSR_MTRR_FIX_16K      0x258 /* two of them */
#define MSR_MTRR_FIX_4K       0x268 /* eight of them */
#define MSR_PAT               0x277
#define MSR_MTRR_DEF_TYPE     0x2ff
#define MSR_TSC_DEADLINE      0x6e0
#define MSR_X2APIC_FIRST      0x800
#define MSR_X2APIC_LAST       0x8ff
#define MSR_XSS               0xda0
#define MSR_EFER              0xc0000080
#define MSR_STAR              0xc0000081
#define MSR_LSTAR             0xc0000082
#define MSR_CSTAR             0xc0000083
#define MSR_SFMASK            0xc0000084
#define MSR_FS_BASE           0xc0000100
#define MSR_GS_BASE           0xc0000101
#define MSR_KERNEL_GS_BASE    0xc0000102
#define MSR_TSC_AUX           0xc0000103
#define MSR_AMD_DE_CFG        0xc0011029

#define DE_CFG_LFENCE_SERIALIZES BIT(1)
#define DE_CFG_FP_BACKUP_FIX     BIT(9)

#define FEATURE_CONTROL_LOCKED BIT(0)
#define FEATURE_CONTROL_VMX    BIT(2) /* outside SMX */

#define APIC_BASE_BSP    BIT(8)
#define APIC_BASE_X2APIC BIT(10)
#define APIC_BASE_ENABLE BIT(11)

#define MTRR_DEF_TYPE_FIXED  BIT(10)
#define MTRR_DEF_TYPE_ENABLE BIT(11)

#define PAT_INITIAL 0x0007040600070406ULL

enum memory_type {
    MEMORY_UC = 0,
    MEMORY_WC = 1,
    MEMORY_WT = 4,
    MEMORY_WP = 5,
    MEMORY_WB = 6,
    MEMORY_UC_MINUS = 7,
};

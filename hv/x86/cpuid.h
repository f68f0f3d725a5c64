/* CPUID's leaves, and names for the feature bits that the hypervisor acts on. */
#pragma once

#include "hv/lib/base.h"

struct cpuid_result {
    uint32_t eax, ebx, ecx, edx;
};

#define CPUID_VENDOR            0x0
#define CPUID_FEATURES          0x1
#define CPUID_CACHE_DESCRIPTORS 0x2
#define CPUID_CACHES            0x4
#define CPUID_POWER             0x6
#define CPUID_STRUCTURED        0x7
#define CPUID_TOPOLOGY          0xb
#define CPUID_XSAVE             0xd
#define CPUID_TSC               0x15
#define CPUID_FREQUENCY         0x16
#define CPUID_HYPERVISOR        0x40000000
#define CPUID_EXTENDED          0x80000000
#define CPUID_EXTENDED_FEATURES 0x80000001
#define CPUID_BRAND             0x80000002 /* and the next two */
#define CPUID_L1_CACHE          0x80000005
#define CPUID_L2_CACHE          0x80000006
#define CPUID_INVARIANCE        0x80000007
#define CPUID_SIZES             0x80000008
#define CPUID_SVM               0x8000000a
#define CPUID_AMD_FEATURES      0x80000021

#define CPUID_INTEL_EBX 0x756e6547 /* "Genu" */

#define CPUID_1_ECX_VMX          BIT(5)
#define CPUID_1_ECX_PCID         BIT(17)
#define CPUID_1_ECX_X2APIC       BIT(21)
#define CPUID_1_ECX_TSC_DEADLINE BIT(24)
#define CPUID_1_ECX_XSAVE        BIT(26)
#define CPUID_1_ECX_OSXSAVE      BIT(27)
#define CPUID_1_ECX_HYPERVISOR   BIT(31)
#define CPUID_1_EDX_VME          BIT(1)
#define CPUID_1_EDX_HTT          BIT(28)

#define CPUID_7_EBX_FSGSBASE     BIT(0)
#define CPUID_7_EBX_TSC_ADJUST   BIT(1)
#define CPUID_7_EBX_SMEP         BIT(7)
#define CPUID_7_EBX_INVPCID      BIT(10)
#define CPUID_7_EBX_RTM          BIT(11)
#define CPUID_7_EBX_SMAP         BIT(20)
#define CPUID_7_ECX_UMIP         BIT(2)
#define CPUID_7_ECX_PKU          BIT(3)
#define CPUID_7_ECX_OSPKE        BIT(4)
#define CPUID_7_ECX_RDPID        BIT(22)
#define CPUID_7_EDX_MD_CLEAR     BIT(10)
#define CPUID_7_EDX_SPEC_CTRL    BIT(26) /* IBRS and IBPB */
#define CPUID_7_EDX_STIBP        BIT(27)
#define CPUID_7_EDX_L1D_FLUSH    BIT(28)
#define CPUID_7_EDX_ARCH_CAPS    BIT(29)
#define CPUID_7_EDX_SSBD         BIT(31)
#define CPUID_7_2_EDX_RRSBA_CTRL BIT(2)
#define CPUID_7_2_EDX_BHI_CTRL   BIT(4)

#define CPUID_D_1_EAX_XSAVES BIT(3)

#define CPUID_EXT_ECX_SVM     BIT(2)
#define CPUID_EXT_EDX_NX      BIT(20)
#define CPUID_EXT_EDX_FFXSR   BIT(25)
#define CPUID_EXT_EDX_PAGE1GB BIT(26)
#define CPUID_EXT_EDX_RDTSCP  BIT(27)

#define CPUID_INVARIANT_TSC BIT(8)

#define CPUID_SIZES_EAX_PHYSICAL    BITS(7, 0)
#define CPUID_SIZES_EAX_LINEAR      BITS(15, 8)
#define CPUID_SIZES_EBX_XSAVE_ERPTR BIT(2)
#define CPUID_SIZES_EBX_IBPB        BIT(12)
#define CPUID_SIZES_EBX_IBRS        BIT(14)
#define CPUID_SIZES_EBX_STIBP       BIT(15)
#define CPUID_SIZES_EBX_SSBD        BIT(24)
#define CPUID_SIZES_EBX_SSB_NO      BIT(26)
#define CPUID_SIZES_EBX_BTC_NO      BIT(29)

#define CPUID_AMD_EAX_LFENCE_SERIALIZES BIT(2)
#define CPUID_AMD_EAX_VERW_CLEAR        BIT(5)
#define CPUID_AMD_EAX_SRSO_NO           BIT(29)
#define CPUID_AMD_ECX_TSA_NO            BITS(2, 1)

/* XSAVE's state components, as XCR0 has them. */
#define XSTATE_X87    BIT(0)
#define XSTATE_SSE    BIT(1)
#define XSTATE_AVX    BIT(2)
#define XSTATE_AVX512 BITS(7, 5)
#define XSTATE_PKRU   BIT(9)

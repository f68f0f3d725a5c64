/* Single instructions, and the manuals' names for the bits that they work on. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define BIT(n)           (1ULL << (n))
#define ARRAY_SIZE(a)    (sizeof(a) / sizeof((a)[0]))
#define PACKED           __attribute__((packed))
#define ALIGNED(n)       __attribute__((aligned(n)))
#define KIB              BIT(10)
#define MIB              BIT(20)
#define GIB              BIT(30)
#define PAGE_SIZE        (4 * KIB)
#define NON_CANONICAL    BIT(63)
#define POINTER(address) ((void *)(uintptr_t)(address))

/* Beyond the RAM of a small guest, and no device's. */
#define UNMAPPED_ADDRESS (2 * GIB)

#define RFLAGS_TF BIT(8)
#define RFLAGS_IF BIT(9)
#define RFLAGS_RF BIT(16)
#define RFLAGS_AC BIT(18)

#define CR0_PE BIT(0)
#define CR0_TS BIT(3)
#define CR0_ET BIT(4)
#define CR0_AM BIT(18)
#define CR0_NW BIT(29)
#define CR0_CD BIT(30)
#define CR0_PG BIT(31)

#define CR4_DE       BIT(3)
#define CR4_PAE      BIT(5)
#define CR4_OSFXSR   BIT(9)
#define CR4_LA57     BIT(12)
#define CR4_VMXE     BIT(13)
#define CR4_SMXE     BIT(14)
#define CR4_FSGSBASE BIT(16)
#define CR4_OSXSAVE  BIT(18)
#define CR4_SMEP     BIT(20)
#define CR4_SMAP     BIT(21)
#define CR4_PKE      BIT(22)
#define CR4_CET      BIT(23)
#define CR4_PKS      BIT(24)

#define DR6_CLEAR   0xffff0ff0ULL
#define DR6_B(n)    BIT(n)
#define DR6_BD      BIT(13)
#define DR6_BS      BIT(14)
#define DR7_CLEAR   0x400ULL
#define DR7_LE      BIT(8)
#define DR7_GD      BIT(13)
#define DR7_EXEC(n) BIT(2 * (n))
/* Breakpoint n watches writes to eight bytes. */
#define DR7_WRITE8(n) (BIT(2 * (n)) | 0x9ULL << (16 + 4 * (n)))

#define XCR0_X87    BIT(0)
#define XCR0_SSE    BIT(1)
#define XCR0_AVX    BIT(2)
#define XCR0_BNDREG BIT(3)
#define XCR0_OPMASK BIT(5)
#define XCR0_AVX512 (7ULL << 5)
#define XCR0_PKRU   BIT(9)

#define MSR_TSC            0x10
#define MSR_APIC_BASE      0x1b
#define MSR_SYSENTER_CS    0x174
#define MSR_SYSENTER_ESP   0x175
#define MSR_SYSENTER_EIP   0x176
#define MSR_MISC_ENABLE    0x1a0
#define MSR_PAT            0x277
#define MSR_TSC_DEADLINE   0x6e0
#define MSR_X2APIC         0x800
#define MSR_EFER           0xc0000080
#define MSR_STAR           0xc0000081
#define MSR_LSTAR          0xc0000082
#define MSR_CSTAR          0xc0000083
#define MSR_FMASK          0xc0000084
#define MSR_FS_BASE        0xc0000100
#define MSR_GS_BASE        0xc0000101
#define MSR_KERNEL_GS_BASE 0xc0000102
#define MSR_TSC_AUX        0xc0000103

#define EFER_SCE  BIT(0)
#define EFER_LME  BIT(8)
#define EFER_LMA  BIT(10)
#define EFER_NXE  BIT(11)
#define EFER_SVME BIT(12)

#define CPUID_FEATURES          1
#define CPUID_STRUCTURED        7
#define CPUID_TOPOLOGY          0xb
#define CPUID_XSAVE             0xd
#define CPUID_TSC               0x15
#define CPUID_KVM               0x40000000
#define CPUID_TRANSOM           0x40000100
#define CPUID_EXTENDED          0x80000000
#define CPUID_EXTENDED_FEATURES 0x80000001
#define CPUID_POWER             0x80000007

enum cpuid_register {
    EAX,
    EBX,
    ECX,
    EDX
};

struct cpuid {
    union {
        struct {
            uint32_t eax, ebx, ecx, edx;
        };
        uint32_t registers[4];
    };
};

struct feature {
    uint32_t leaf;
    enum cpuid_register reg;
    unsigned bit;
};

#define FEATURE(leaf, reg, bit) ((struct feature){leaf, reg, bit})
#define FEATURE_X2APIC          FEATURE(CPUID_FEATURES, ECX, 21)
#define FEATURE_TSC_DEADLINE    FEATURE(CPUID_FEATURES, ECX, 24)
#define FEATURE_OSXSAVE         FEATURE(CPUID_FEATURES, ECX, 27)
#define FEATURE_HYPERVISOR      FEATURE(CPUID_FEATURES, ECX, 31)
#define FEATURE_PKU             FEATURE(CPUID_STRUCTURED, ECX, 3)
#define FEATURE_OSPKE           FEATURE(CPUID_STRUCTURED, ECX, 4)
#define FEATURE_RDTSCP          FEATURE(CPUID_EXTENDED_FEATURES, EDX, 27)

struct PACKED table_pointer {
    uint16_t limit;
    uint64_t base;
};

static inline struct cpuid cpuid(uint32_t leaf, uint32_t subleaf)
{
    struct cpuid r;

    asm volatile("cpuid"
                 : "=a"(r.eax), "=b"(r.ebx), "=c"(r.ecx), "=d"(r.edx)
                 : "a"(leaf), "c"(subleaf)
                 : "memory");
    return r;
}

static inline bool cpu_has(struct feature feature)
{
    return cpuid(feature.leaf, 0).registers[feature.reg] & BIT(feature.bit);
}

static inline bool cpu_is_intel(void)
{
    return __builtin_memcmp(&(uint32_t){cpuid(0, 0).ebx}, "Genu", 4) == 0;
}

static inline bool cpu_is_transom(void)
{
    return __builtin_memcmp(&(uint32_t){cpuid(CPUID_TRANSOM, 0).ebx}, "Tran", 4) == 0;
}

#define DEFINE_REGISTER(name)                                                                      \
    static inline uint64_t read_##name(void)                                                       \
    {                                                                                              \
        uint64_t value;                                                                            \
        asm volatile("mov %%" #name ", %0" : "=r"(value)::"memory");                               \
        return value;                                                                              \
    }                                                                                              \
    static inline void write_##name(uint64_t value)                                                \
    {                                                                                              \
        asm volatile("mov %0, %%" #name ::"r"(value) : "memory");                                  \
    }

DEFINE_REGISTER(cr0)
DEFINE_REGISTER(cr2)
DEFINE_REGISTER(cr3)
DEFINE_REGISTER(cr4)
DEFINE_REGISTER(cr8)
DEFINE_REGISTER(dr0)
DEFINE_REGISTER(dr1)
DEFINE_REGISTER(dr2)
DEFINE_REGISTER(dr3)
DEFINE_REGISTER(dr6)
DEFINE_REGISTER(dr7)

#define DEFINE_PORT_ACCESS(suffix, bits)                                                           \
    static inline uint##bits##_t in##suffix(uint16_t port)                                         \
    {                                                                                              \
        uint##bits##_t value;                                                                      \
        asm volatile("in %1, %0" : "=a"(value) : "Nd"(port) : "memory");                           \
        return value;                                                                              \
    }                                                                                              \
    static inline void out##suffix(uint16_t port, uint##bits##_t value)                            \
    {                                                                                              \
        asm volatile("out %0, %1" ::"a"(value), "Nd"(port) : "memory");                            \
    }

DEFINE_PORT_ACCESS(b, 8)
DEFINE_PORT_ACCESS(w, 16)
DEFINE_PORT_ACCESS(l, 32)

static inline uint64_t rdmsr(uint32_t msr)
{
    uint32_t low, high;

    asm volatile("rdmsr" : "=a"(low), "=d"(high) : "c"(msr) : "memory");
    return (uint64_t)high << 32 | low;
}

static inline void wrmsr(uint32_t msr, uint64_t value)
{
    asm volatile("wrmsr" ::"c"(msr), "a"((uint32_t)value), "d"(value >> 32) : "memory");
}

static inline uint64_t xgetbv(void)
{
    uint32_t low, high;

    asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return (uint64_t)high << 32 | low;
}

static inline void xsetbv(uint64_t value)
{
    asm volatile("xsetbv" ::"c"(0), "a"((uint32_t)value), "d"(value >> 32) : "memory");
}

static inline uint64_t rdtsc(void)
{
    return __builtin_ia32_rdtsc();
}

static inline uint64_t read_rflags(void)
{
    return __builtin_ia32_readeflags_u64();
}

static inline void cli(void)
{
    asm volatile("cli" ::: "memory");
}

static inline void sti(void)
{
    asm volatile("sti" ::: "memory");
}

static inline void pause(void)
{
    asm volatile("pause" ::: "memory");
}

/* Sleeps until an interrupt has been handled, and returns with interrupts off. */
static inline void wait_for_interrupt(void)
{
    asm volatile("sti; hlt; cli" ::: "memory");
}

/* Takes the interrupts that are pending, and returns with interrupts off. */
static inline void take_interrupts(void)
{
    asm volatile("sti; nop; nop; cli" ::: "memory");
}

static inline _Noreturn void halt_forever(void)
{
    for (;;)
        asm volatile("cli; hlt");
}

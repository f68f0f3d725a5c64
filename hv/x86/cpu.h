/* The architectural registers of an x86 processor, in a form that belongs to neither vendor. */
#pragma once

#include "hv/lib/base.h"

#define CR0_PE BIT(0)
#define CR0_MP BIT(1)
#define CR0_EM BIT(2)
#define CR0_TS BIT(3)
#define CR0_ET BIT(4)
#define CR0_NE BIT(5)
#define CR0_WP BIT(16)
#define CR0_AM BIT(18)
#define CR0_NW BIT(29)
#define CR0_CD BIT(30)
#define CR0_PG BIT(31)

#define CR4_VME        BIT(0)
#define CR4_PVI        BIT(1)
#define CR4_TSD        BIT(2)
#define CR4_DE         BIT(3)
#define CR4_PSE        BIT(4)
#define CR4_PAE        BIT(5)
#define CR4_MCE        BIT(6)
#define CR4_PGE        BIT(7)
#define CR4_PCE        BIT(8)
#define CR4_OSFXSR     BIT(9)
#define CR4_OSXMMEXCPT BIT(10)
#define CR4_UMIP       BIT(11)
#define CR4_VMXE       BIT(13)
#define CR4_FSGSBASE   BIT(16)
#define CR4_PCIDE      BIT(17)
#define CR4_OSXSAVE    BIT(18)
#define CR4_SMEP       BIT(20)
#define CR4_SMAP       BIT(21)
#define CR4_PKE        BIT(22)

#define EFER_SCE      BIT(0)
#define EFER_LME      BIT(8)
#define EFER_LMA      BIT(10)
#define EFER_NXE      BIT(11)
#define EFER_SVME     BIT(12)
#define EFER_FFXSR    BIT(14)
#define EFER_AUTOIBRS BIT(21)

#define RFLAGS_CF    BIT(0)
#define RFLAGS_FIXED BIT(1)
#define RFLAGS_PF    BIT(2)
#define RFLAGS_AF    BIT(4)
#define RFLAGS_ZF    BIT(6)
#define RFLAGS_SF    BIT(7)
#define RFLAGS_TF    BIT(8)
#define RFLAGS_IF    BIT(9)
#define RFLAGS_DF    BIT(10)
#define RFLAGS_OF    BIT(11)
#define RFLAGS_RF    BIT(16)
#define RFLAGS_VM    BIT(17)
#define RFLAGS_AC    BIT(18)

#define DR6_TRAP_BITS BITS(3, 0)
#define DR6_BD        BIT(13)
#define DR6_BS        BIT(14)
#define DR6_INITIAL   0xffff0ff0ULL
#define DR7_GD        BIT(13)
#define DR7_INITIAL   0x400ULL

enum exception_vector {
    VECTOR_DE = 0,
    VECTOR_DB = 1,
    VECTOR_NMI = 2,
    VECTOR_BP = 3,
    VECTOR_OF = 4,
    VECTOR_UD = 6,
    VECTOR_NM = 7,
    VECTOR_DF = 8,
    VECTOR_TS = 10,
    VECTOR_NP = 11,
    VECTOR_SS = 12,
    VECTOR_GP = 13,
    VECTOR_PF = 14,
    VECTOR_AC = 17,
    VECTOR_MC = 18,
    VECTOR_FIRST_INTERRUPT = 32,
};

/* Both in the order of the instruction encoding. */
enum gpr {
    RAX,
    RCX,
    RDX,
    RBX,
    RSP,
    RBP,
    RSI,
    RDI,
    R8,
    R9,
    R10,
    R11,
    R12,
    R13,
    R14,
    R15,
    GPRS
};
enum segment_index {
    SEG_ES,
    SEG_CS,
    SEG_SS,
    SEG_DS,
    SEG_FS,
    SEG_GS,
    SEG_LDTR,
    SEG_TR,
    SEGMENTS
};

/* A segment's attributes, laid out as VMX's access rights. */
#define SEGMENT_TYPE     BITS(3, 0)
#define SEGMENT_S        BIT(4)
#define SEGMENT_DPL      BITS(6, 5)
#define SEGMENT_P        BIT(7)
#define SEGMENT_L        BIT(13)
#define SEGMENT_DB       BIT(14)
#define SEGMENT_G        BIT(15)
#define SEGMENT_UNUSABLE BIT(16)

#define SEGMENT_TYPE_LDT      0x2
#define SEGMENT_TYPE_DATA     0x3 /* writable, accessed */
#define SEGMENT_TYPE_CODE     0xb /* readable, accessed */
#define SEGMENT_TYPE_BUSY_TSS 0xb

struct segment {
    uint64_t base;
    uint32_t limit; /* in bytes, whatever G says */
    uint32_t attributes;
    uint16_t selector;
};

struct descriptor_table {
    uint64_t base;
    uint16_t limit;
};

/* What decides the meaning of an instruction. SS's DPL is the privilege level. */
struct cpu_state {
    uint64_t gpr[GPRS];
    uint64_t rip, rflags;
    uint64_t cr0, cr3, cr4, efer;
    struct segment segment[SEGMENTS];
    struct descriptor_table gdtr, idtr;
};

struct exception {
    uint8_t vector;
    uint32_t error_code; /* ignored where the vector has none */
    uint64_t payload;    /* CR2 for #PF; the bits to set in DR6 for #DB */
};

static inline bool cpu_is_64_bit(const struct cpu_state *cpu)
{
    return (cpu->efer & EFER_LMA) && (cpu->segment[SEG_CS].attributes & SEGMENT_L);
}

static inline unsigned cpu_privilege(const struct cpu_state *cpu)
{
    return field_get(cpu->segment[SEG_SS].attributes, SEGMENT_DPL);
}

/* Guests have 48-bit linear addresses: the platform does not offer LA57. */
static inline bool is_canonical(uint64_t address)
{
    return (uint64_t)((int64_t)(address << 16) >> 16) == address;
}

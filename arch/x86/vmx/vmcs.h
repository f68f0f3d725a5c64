/* The VMCS, its controls and its exit reasons (SDM 3C, chapter 25; 3D, appendices A to C). */
#pragma once

#include "hv/lib/addr.h"

#define MSR_VMX_BASIC        0x480
#define MSR_VMX_SECONDARY    0x48b
#define MSR_VMX_EPT_VPID_CAP 0x48c
#define MSR_VMX_TRUE_PIN     0x48d
#define MSR_VMX_TRUE_PRIMARY 0x48e
#define MSR_VMX_TRUE_EXIT    0x48f
#define MSR_VMX_TRUE_ENTRY   0x490

#define VMX_BASIC_REVISION      BITS(30, 0)
#define VMX_BASIC_TRUE_CONTROLS BIT(55)

#define EPT_CAP_FOUR_LEVELS   BIT(6)
#define EPT_CAP_WRITE_BACK    BIT(14)
#define EPT_CAP_2M_PAGES      BIT(16)
#define EPT_CAP_1G_PAGES      BIT(17)
#define EPT_CAP_INVEPT        BIT(20)
#define EPT_CAP_DIRTY_BITS    BIT(21)
#define EPT_CAP_INVEPT_SINGLE BIT(25)

#define EPTP_FOUR_LEVELS (3 << 3)
#define EPTP_DIRTY_BITS  BIT(6)

#define VMCS_IS_SHADOW BIT(31) /* beside the revision */
#define PML_ENTRIES    512

enum vmcs_field {
    VMCS_VPID = 0x0000,
    VMCS_POSTED_VECTOR = 0x0002,
    VMCS_GUEST_SELECTOR = 0x0800, /* this and its like have one field for each segment */
    VMCS_GUEST_INTERRUPT_STATUS = 0x0810,
    VMCS_PML_INDEX = 0x0812,
    VMCS_HOST_ES = 0x0c00,
    VMCS_HOST_CS = 0x0c02,
    VMCS_HOST_SS = 0x0c04,
    VMCS_HOST_DS = 0x0c06,
    VMCS_HOST_FS = 0x0c08,
    VMCS_HOST_GS = 0x0c0a,
    VMCS_HOST_TR = 0x0c0c,

    VMCS_MSR_BITMAP = 0x2004,
    VMCS_PML_ADDRESS = 0x200e,
    VMCS_TSC_OFFSET = 0x2010,
    VMCS_VIRTUAL_APIC_PAGE = 0x2012,
    VMCS_POSTED_DESCRIPTOR = 0x2016,
    VMCS_EPT_POINTER = 0x201a,
    VMCS_EOI_EXIT_BITMAP = 0x201c, /* four */
    VMCS_VMREAD_BITMAP = 0x2026,
    VMCS_VMWRITE_BITMAP = 0x2028,
    VMCS_XSS_EXIT_BITMAP = 0x202c,
    VMCS_ENCLS_EXIT_BITMAP = 0x202e,
    VMCS_GUEST_PHYSICAL_ADDRESS = 0x2400,
    VMCS_LINK_POINTER = 0x2800,
    VMCS_GUEST_DEBUGCTL = 0x2802,
    VMCS_GUEST_PAT = 0x2804,
    VMCS_GUEST_EFER = 0x2806,
    VMCS_GUEST_PDPTE = 0x280a, /* four */
    VMCS_HOST_PAT = 0x2c00,
    VMCS_HOST_EFER = 0x2c02,

    VMCS_PIN_CONTROLS = 0x4000,
    VMCS_PRIMARY_CONTROLS = 0x4002,
    VMCS_EXCEPTION_BITMAP = 0x4004,
    VMCS_PAGE_FAULT_MASK = 0x4006,
    VMCS_PAGE_FAULT_MATCH = 0x4008,
    VMCS_CR3_TARGET_COUNT = 0x400a,
    VMCS_EXIT_CONTROLS = 0x400c,
    VMCS_EXIT_MSR_STORE_COUNT = 0x400e,
    VMCS_EXIT_MSR_LOAD_COUNT = 0x4010,
    VMCS_ENTRY_CONTROLS = 0x4012,
    VMCS_ENTRY_MSR_LOAD_COUNT = 0x4014,
    VMCS_ENTRY_EVENT = 0x4016,
    VMCS_ENTRY_ERROR_CODE = 0x4018,
    VMCS_ENTRY_INSTRUCTION_LENGTH = 0x401a,
    VMCS_TPR_THRESHOLD = 0x401c,
    VMCS_SECONDARY_CONTROLS = 0x401e,
    VMCS_INSTRUCTION_ERROR = 0x4400,
    VMCS_EXIT_REASON = 0x4402,
    VMCS_EXIT_EVENT = 0x4404,
    VMCS_EXIT_ERROR_CODE = 0x4406,
    VMCS_IDT_VECTORING_EVENT = 0x4408,
    VMCS_IDT_VECTORING_ERROR_CODE = 0x440a,
    VMCS_EXIT_INSTRUCTION_LENGTH = 0x440c,
    VMCS_GUEST_LIMIT = 0x4800,
    VMCS_GUEST_GDTR_LIMIT = 0x4810,
    VMCS_GUEST_IDTR_LIMIT = 0x4812,
    VMCS_GUEST_ACCESS_RIGHTS = 0x4814,
    VMCS_GUEST_INTERRUPTIBILITY = 0x4824,
    VMCS_GUEST_ACTIVITY = 0x4826,
    VMCS_GUEST_SYSENTER_CS = 0x482a,
    VMCS_HOST_SYSENTER_CS = 0x4c00,

    VMCS_CR0_MASK = 0x6000,
    VMCS_CR4_MASK = 0x6002,
    VMCS_CR0_SHADOW = 0x6004,
    VMCS_CR4_SHADOW = 0x6006,
    VMCS_EXIT_QUALIFICATION = 0x6400,
    VMCS_GUEST_CR0 = 0x6800,
    VMCS_GUEST_CR3 = 0x6802,
    VMCS_GUEST_CR4 = 0x6804,
    VMCS_GUEST_BASE = 0x6806,
    VMCS_GUEST_GDTR_BASE = 0x6816,
    VMCS_GUEST_IDTR_BASE = 0x6818,
    VMCS_GUEST_DR7 = 0x681a,
    VMCS_GUEST_RSP = 0x681c,
    VMCS_GUEST_RIP = 0x681e,
    VMCS_GUEST_RFLAGS = 0x6820,
    VMCS_GUEST_PENDING_DEBUG = 0x6822,
    VMCS_GUEST_SYSENTER_ESP = 0x6824,
    VMCS_GUEST_SYSENTER_EIP = 0x6826,
    VMCS_HOST_CR0 = 0x6c00,
    VMCS_HOST_CR3 = 0x6c02,
    VMCS_HOST_CR4 = 0x6c04,
    VMCS_HOST_FS_BASE = 0x6c06,
    VMCS_HOST_GS_BASE = 0x6c08,
    VMCS_HOST_TR_BASE = 0x6c0a,
    VMCS_HOST_GDTR_BASE = 0x6c0c,
    VMCS_HOST_IDTR_BASE = 0x6c0e,
    VMCS_HOST_SYSENTER_ESP = 0x6c10,
    VMCS_HOST_SYSENTER_EIP = 0x6c12,
    VMCS_HOST_RIP = 0x6c16,
};

static inline enum vmcs_field vmcs_nth(enum vmcs_field first, unsigned index)
{
    return first + 2 * index;
}

#define PIN_INTERRUPT_EXITING BIT(0)
#define PIN_NMI_EXITING       BIT(3)
#define PIN_VIRTUAL_NMIS      BIT(5)
#define PIN_POSTED_INTERRUPTS BIT(7)

#define PRIMARY_INTERRUPT_WINDOW  BIT(2)
#define PRIMARY_TSC_OFFSETTING    BIT(3)
#define PRIMARY_HLT_EXITING       BIT(7)
#define PRIMARY_MWAIT_EXITING     BIT(10)
#define PRIMARY_RDPMC_EXITING     BIT(11)
#define PRIMARY_CR8_LOAD_EXITING  BIT(19)
#define PRIMARY_CR8_STORE_EXITING BIT(20)
#define PRIMARY_TPR_SHADOW        BIT(21)
#define PRIMARY_NMI_WINDOW        BIT(22)
#define PRIMARY_IO_EXITING        BIT(24)
#define PRIMARY_MSR_BITMAPS       BIT(28)
#define PRIMARY_MONITOR_EXITING   BIT(29)
#define PRIMARY_SECONDARY         BIT(31)

#define SECONDARY_EPT                BIT(1)
#define SECONDARY_RDTSCP             BIT(3)
#define SECONDARY_VIRTUAL_X2APIC     BIT(4)
#define SECONDARY_VPID               BIT(5)
#define SECONDARY_WBINVD_EXITING     BIT(6)
#define SECONDARY_UNRESTRICTED_GUEST BIT(7)
#define SECONDARY_APIC_REGISTERS     BIT(8)
#define SECONDARY_VIRTUAL_INTERRUPTS BIT(9)
#define SECONDARY_INVPCID            BIT(12)
#define SECONDARY_VMCS_SHADOWING     BIT(14)
#define SECONDARY_ENCLS_EXITING      BIT(15)
#define SECONDARY_PML                BIT(17)
#define SECONDARY_XSAVES             BIT(20)

#define EXIT_CONTROL_SAVE_DEBUG  BIT(2)
#define EXIT_CONTROL_HOST_64_BIT BIT(9)
#define EXIT_CONTROL_ACKNOWLEDGE BIT(15)
#define EXIT_CONTROL_LOAD_PAT    BIT(19)
#define EXIT_CONTROL_SAVE_EFER   BIT(20)
#define EXIT_CONTROL_LOAD_EFER   BIT(21)

#define ENTRY_CONTROL_LOAD_DEBUG BIT(2)
#define ENTRY_CONTROL_IA32E_MODE BIT(9)
#define ENTRY_CONTROL_LOAD_PAT   BIT(14)
#define ENTRY_CONTROL_LOAD_EFER  BIT(15)

/* The three fields that describe an event. */
#define VMX_EVENT_VECTOR     BITS(7, 0)
#define VMX_EVENT_TYPE       BITS(10, 8)
#define VMX_EVENT_ERROR_CODE BIT(11)
#define VMX_EVENT_VALID      BIT(31)

#define INTERRUPTIBILITY_STI     BIT(0)
#define INTERRUPTIBILITY_MOV_SS  BIT(1)
#define INTERRUPTIBILITY_SHADOWS (INTERRUPTIBILITY_STI | INTERRUPTIBILITY_MOV_SS)
#define INTERRUPTIBILITY_NMI     BIT(3)

#define PENDING_DEBUG_BREAKPOINT BIT(12)

#define INTERRUPT_STATUS_RVI BITS(7, 0)
#define INTERRUPT_STATUS_SVI BITS(15, 8)

enum vmx_exit {
    VMX_EXIT_EXCEPTION_OR_NMI = 0,
    VMX_EXIT_INTERRUPT = 1,
    VMX_EXIT_TRIPLE_FAULT = 2,
    VMX_EXIT_INTERRUPT_WINDOW = 7,
    VMX_EXIT_NMI_WINDOW = 8,
    VMX_EXIT_TASK_SWITCH = 9,
    VMX_EXIT_CPUID = 10,
    VMX_EXIT_HLT = 12,
    VMX_EXIT_INVD = 13,
    VMX_EXIT_RDPMC = 15,
    VMX_EXIT_VMCALL = 18,
    VMX_EXIT_VMCLEAR = 19, /* the first of the other VMX instructions, */
    VMX_EXIT_VMXON = 27,   /* and the last */
    VMX_EXIT_CONTROL_REGISTER = 28,
    VMX_EXIT_IO = 30,
    VMX_EXIT_RDMSR = 31,
    VMX_EXIT_WRMSR = 32,
    VMX_EXIT_MWAIT = 36,
    VMX_EXIT_MONITOR = 39,
    VMX_EXIT_MACHINE_CHECK = 41,
    VMX_EXIT_VIRTUALIZED_EOI = 45,
    VMX_EXIT_EPT_VIOLATION = 48,
    VMX_EXIT_INVEPT = 50,
    VMX_EXIT_INVVPID = 53,
    VMX_EXIT_WBINVD = 54,
    VMX_EXIT_XSETBV = 55,
    VMX_EXIT_APIC_WRITE = 56,
    VMX_EXIT_ENCLS = 60,
    VMX_EXIT_PML_FULL = 62,
    VMX_EXIT_SEAMCALL = 76,
    VMX_EXIT_TDCALL = 77,
    VMX_EXITS,
};

#define VMX_EXIT_BASIC        BITS(15, 0)
#define VMX_EXIT_ENTRY_FAILED BIT(31)

/* These two do not fail, given a current VMCS and a field that the CPU has. */
static inline uint64_t vmread(enum vmcs_field field)
{
    uint64_t value;

    __asm__ volatile("vmread %1, %0" : "=r"(value) : "r"((uint64_t)field) : "cc");
    return value;
}

static inline void vmwrite(enum vmcs_field field, uint64_t value)
{
    __asm__ volatile("vmwrite %0, %1" : : "r"(value), "r"((uint64_t)field) : "cc");
}

static inline void vmcs_assign_bits(enum vmcs_field field, uint64_t bits, bool set)
{
    vmwrite(field, bits_assign(vmread(field), bits, set));
}

/* Defines vmxon(region), and so on. Each returns whether it succeeded. */
#define VMX_POINTER_INSTRUCTION(name)                                                              \
    [[nodiscard]] static inline bool name(const void *region)                                      \
    {                                                                                              \
        uint64_t address = hpa_of(region).raw;                                                     \
        bool done;                                                                                 \
                                                                                                   \
        __asm__ volatile(#name " %1" : "=@cca"(done) : "m"(address) : "memory");                   \
        return done;                                                                               \
    }

VMX_POINTER_INSTRUCTION(vmxon)
VMX_POINTER_INSTRUCTION(vmclear)
VMX_POINTER_INSTRUCTION(vmptrld)

/* Drops every translation that was made through this table, whatever its VPID (SDM 3C, 29.4.3.1).
 * With EPT on a guest makes no others, so INVVPID is never needed. */
static inline void invept(uint64_t ept_pointer)
{
    const uint64_t single_context = 1, descriptor[2] = {ept_pointer, 0};

    __asm__ volatile("invept %0, %1" : : "m"(descriptor), "r"(single_context) : "cc", "memory");
}

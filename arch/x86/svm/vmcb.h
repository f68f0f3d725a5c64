/* The VMCB, its intercepts and its exit codes (APM 2, chapter 15 and appendices B and C). */
#pragma once

#include "hv/lib/addr.h"

#define MSR_VM_CR       0xc0010114
#define MSR_VM_HSAVE_PA 0xc0010117

#define VM_CR_SVM_DISABLED BIT(4)

#define SVM_FEATURE_NESTED_PAGING BIT(0)
#define SVM_FEATURE_NEXT_RIP      BIT(3)
#define SVM_FEATURE_SPEC_CTRL     BIT(20)

/* An exit's code is also the number of its intercept's bit. */
enum svm_exit {
    SVM_EXIT_CR4_WRITE = 0x14,
    SVM_EXIT_CR8_WRITE = 0x18,
    SVM_EXIT_DB = 0x41,
    SVM_EXIT_AC = 0x51,
    SVM_EXIT_MC = 0x52,
    SVM_EXIT_INTR = 0x60,
    SVM_EXIT_NMI = 0x61,
    SVM_EXIT_VINTR = 0x64,
    SVM_EXIT_RDTSC = 0x6e,
    SVM_EXIT_RDPMC = 0x6f,
    SVM_EXIT_CPUID = 0x72,
    SVM_EXIT_IRET = 0x74,
    SVM_EXIT_INVD = 0x76,
    SVM_EXIT_HLT = 0x78,
    SVM_EXIT_INVLPGA = 0x7a,
    SVM_EXIT_IOIO = 0x7b,
    SVM_EXIT_MSR = 0x7c,
    SVM_EXIT_TASK_SWITCH = 0x7d,
    SVM_EXIT_SHUTDOWN = 0x7f,
    SVM_EXIT_VMRUN = 0x80,
    SVM_EXIT_VMMCALL = 0x81,
    SVM_EXIT_VMLOAD = 0x82, /* then VMSAVE, STGI and CLGI */
    SVM_EXIT_SKINIT = 0x86,
    SVM_EXIT_RDTSCP = 0x87,
    SVM_EXIT_WBINVD = 0x89,
    SVM_EXIT_MONITOR = 0x8a,
    SVM_EXIT_MWAIT = 0x8b,
    SVM_EXIT_XSETBV = 0x8d,
    SVM_EXIT_RDPRU = 0x8e,
    SVM_INTERCEPTS,
    SVM_EXIT_NESTED_PAGE_FAULT = 0x400,
};

#define TLB_CONTROL_FLUSH_ALL 1

#define V_TPR          BITS(7, 0)
#define V_IRQ          BIT(8)
#define V_IGNORE_TPR   BIT(20)
#define V_INTR_MASKING BIT(24)
#define V_INTR_VECTOR  BITS(39, 32)

#define INTERRUPT_SHADOW     BIT(0)
#define NESTED_PAGING_ENABLE BIT(0)
#define VMCB_ALL_CLEAN       BITS(9, 0)

/* EVENTINJ and EXITINTINFO. The types are those of enum event_type, up to EVENT_INT_N. */
#define SVM_EVENT_VECTOR         BITS(7, 0)
#define SVM_EVENT_TYPE           BITS(10, 8)
#define SVM_EVENT_HAS_ERROR_CODE BIT(11)
#define SVM_EVENT_VALID          BIT(31)
#define SVM_EVENT_ERROR_CODE     BITS(63, 32)

struct vmcb_segment {
    uint16_t selector;
    uint16_t attributes;
    uint32_t limit;
    uint64_t base;
};

struct vmcb {
    _Alignas(PAGE_SIZE) uint32_t intercepts[6];
    uint8_t reserved_018[0x28];
    uint64_t iopm, msrpm;
    uint64_t tsc_offset;
    uint32_t asid;
    uint32_t tlb_control;
    uint64_t virtual_interrupt;
    uint64_t interrupt_state;
    uint64_t exit_code, exit_info_1, exit_info_2, exit_int_info;
    uint64_t nested_control;
    uint8_t reserved_098[0x10];
    uint64_t event_inject;
    uint64_t nested_cr3;
    uint64_t lbr_control;
    uint64_t clean;
    uint64_t next_rip;
    uint8_t reserved_0d0[0x330];

    struct vmcb_segment segments[6]; /* ES to GS, as enum segment_index has them */
    struct vmcb_segment gdtr, ldtr, idtr, tr;
    uint8_t reserved_4a0[0x2b];
    uint8_t cpl;
    uint32_t reserved_4cc;
    uint64_t efer;
    uint8_t reserved_4d8[0x70];
    uint64_t cr4, cr3, cr0, dr7, dr6, rflags, rip;
    uint8_t reserved_580[0x58];
    uint64_t rsp;
    uint8_t reserved_5e0[0x18];
    uint64_t rax, star, lstar, cstar, sfmask, kernel_gs_base;
    uint64_t sysenter_cs, sysenter_esp, sysenter_eip, cr2;
    uint8_t reserved_648[0x20];
    uint64_t pat;
    uint8_t reserved_670[0x70];
    uint64_t spec_ctrl;
};

_Static_assert(offsetof(struct vmcb, next_rip) == 0xc8 && offsetof(struct vmcb, efer) == 0x4d0 &&
                   offsetof(struct vmcb, rax) == 0x5f8 && offsetof(struct vmcb, pat) == 0x668 &&
                   offsetof(struct vmcb, spec_ctrl) == 0x6e0,
               "the layout of APM 2, tables B-1 and B-2");

static inline void vmcb_intercept(struct vmcb *vmcb, enum svm_exit exit, bool on)
{
    vmcb->intercepts[exit / 32] = bits_assign(vmcb->intercepts[exit / 32], BIT(exit % 32), on);
}

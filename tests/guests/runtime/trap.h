/*
 * Descriptor tables, handlers, expected faults and ring 3. All CPUs share the IDT and the handlers.
 * A vector with no handler ends the guest, unless it is an exception inside TRY().
 */
#pragma once

#include "tests/guests/runtime/x86.h"

enum vector {
    VECTOR_DE = 0,
    VECTOR_DB = 1,
    VECTOR_NMI = 2,
    VECTOR_BP = 3,
    VECTOR_UD = 6,
    VECTOR_NM = 7,
    VECTOR_DF = 8,
    VECTOR_NP = 11,
    VECTOR_SS = 12,
    VECTOR_GP = 13,
    VECTOR_PF = 14,
    VECTOR_AC = 17,
    VECTOR_FIRST_INTERRUPT = 32,
    VECTOR_WAKE_UP = 0xfd,
    VECTOR_LEAVE_USER = 0xfe,
    VECTOR_SPURIOUS = 0xff,
    VECTOR_COUNT,
    NO_FAULT = VECTOR_COUNT,
};

#define SELECTOR_KERNEL_CODE 0x08
#define SELECTOR_KERNEL_DATA 0x10
#define SELECTOR_ABSENT      0x18
#define SELECTOR_USER_DATA   0x23
#define SELECTOR_USER_CODE   0x2b
#define SELECTOR_CONFORMING  0x30 /* a handler in this segment stays in its caller's ring */
#define SELECTOR_TSS         0x40
#define TSS_DESCRIPTOR_SIZE  16

#define PF_PRESENT BIT(0)
#define PF_WRITE   BIT(1)
#define PF_USER    BIT(2)
#define PF_FETCH   BIT(4)

struct trap_frame {
    uint64_t r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax;
    uint64_t vector, error_code;
    uint64_t rip, cs, rflags, rsp, ss;
};

struct trap_gate {
    uint16_t offset_low, selector;
    uint8_t ist;
    uint8_t type : 5, dpl : 2, present : 1;
    uint16_t offset_middle;
    uint32_t offset_high, reserved;
};

struct fault {
    unsigned vector; /* or NO_FAULT */
    uint64_t error_code;
    uint64_t offset; /* of the saved RIP from the start of the TRY() */
    uint64_t rflags;
};

/*
 * Wraps instructions in an asm statement, which must clobber "memory". An exception in them, or a
 * trap just after them, resumes behind them and is kept for trap_take_fault().
 */
#define TRY(instructions)                                                                          \
    "8: " instructions "\n9:\n.pushsection .fixups, \"a\"\n.quad 8b, 9b\n.popsection\n"

/* The fault of instructions that have only inputs, given as for an asm statement. */
#define FAULT_OF(instructions, ...)                                                                \
    ({                                                                                             \
        asm volatile(TRY(instructions)::__VA_ARGS__ : "memory", "cc");                             \
        trap_take_fault();                                                                         \
    })

extern struct trap_gate trap_idt[VECTOR_COUNT];

void trap_init(void);
void trap_init_cpu(unsigned cpu);

/* NULL takes the handler away. A handler for an interrupt sends its own EOI. */
void trap_set_handler(unsigned vector, void (*handler)(struct trap_frame *));

/* Points a gate at other code than the runtime's, or back at trap_stub(vector). */
void trap_set_gate(unsigned vector, const void *entry);
const void *trap_stub(unsigned vector);

/* Sets this CPU's stack for gates whose `ist` is 1. */
void trap_set_ist(void *top);

/* Returns and forgets this CPU's last expected fault. */
struct fault trap_take_fault(void);

/* These return the vector of the fault, or NO_FAULT. */
unsigned try_rdmsr(uint32_t msr, uint64_t *value);
unsigned try_wrmsr(uint32_t msr, uint64_t value);
unsigned try_xsetbv(uint32_t index, uint64_t value);

/* The caller goes on in ring 3, on the same stack and with no access to ports, and comes back. */
void trap_enter_user(void);
void trap_leave_user(void);

/* Called by vectors.asm. */
void trap_dispatch(struct trap_frame *frame);

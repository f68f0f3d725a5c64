/* The local APIC's registers and the messages between APICs (SDM volume 3, chapter 11). */
#pragma once

#include "hv/x86/msr.h"

/* Offsets in the xAPIC's page. */
enum apic_register {
    APIC_ID = 0x20,
    APIC_VERSION = 0x30,
    APIC_TPR = 0x80,
    APIC_PPR = 0xa0,
    APIC_EOI = 0xb0,
    APIC_LDR = 0xd0,
    APIC_DFR = 0xe0,
    APIC_SVR = 0xf0,
    APIC_ISR = 0x100,
    APIC_TMR = 0x180,
    APIC_IRR = 0x200,
    APIC_ESR = 0x280,
    APIC_ICR = 0x300,
    APIC_ICR_HIGH = 0x310,
    APIC_LVT_TIMER = 0x320,
    APIC_LVT_THERMAL = 0x330,
    APIC_LVT_PERFORMANCE = 0x340,
    APIC_LVT_LINT0 = 0x350,
    APIC_LVT_LINT1 = 0x360,
    APIC_LVT_ERROR = 0x370,
    APIC_TIMER_INITIAL = 0x380,
    APIC_TIMER_CURRENT = 0x390,
    APIC_TIMER_DIVIDE = 0x3e0,
    APIC_SELF_IPI = 0x3f0,
    APIC_REGISTERS_END = 0x400,
};

#define APIC_REGISTER_STRIDE 16
#define X2APIC_MSR(offset)   (MSR_X2APIC_FIRST + (offset) / APIC_REGISTER_STRIDE)

/* Fields that the ICR, the LVT and the I/O APIC's redirection entries share. */
#define APIC_VECTOR        BITS(7, 0)
#define APIC_DELIVERY_MODE BITS(10, 8)
#define APIC_LOGICAL       BIT(11)
#define APIC_SEND_PENDING  BIT(12)
#define APIC_ACTIVE_LOW    BIT(13)
#define APIC_LEVEL         BIT(15)
#define APIC_MASKED        BIT(16)

#define APIC_ICR_ASSERT     BIT(14)
#define APIC_ICR_SHORTHAND  BITS(19, 18)
#define APIC_LVT_TIMER_MODE BITS(18, 17)
#define APIC_SVR_ENABLE     BIT(8)
#define XAPIC_ID            BITS(31, 24) /* in ID, LDR and the ICR's upper half */

#define XAPIC_BROADCAST  0xff
#define X2APIC_BROADCAST 0xffffffff

enum apic_delivery_mode {
    APIC_FIXED = 0,
    APIC_LOWEST_PRIORITY = 1,
    APIC_SMI = 2,
    APIC_NMI = 4,
    APIC_INIT = 5,
    APIC_STARTUP = 6,
    APIC_EXTINT = 7,
};

enum apic_shorthand {
    APIC_TO_DESTINATION,
    APIC_TO_SELF,
    APIC_TO_ALL,
    APIC_TO_OTHERS
};
enum apic_timer_mode {
    APIC_TIMER_ONE_SHOT,
    APIC_TIMER_PERIODIC,
    APIC_TIMER_TSC_DEADLINE
};

struct apic_message {
    uint32_t destination; /* X2APIC_BROADCAST for all, also where the sender wrote 0xff */
    uint8_t vector;
    uint8_t mode; /* enum apic_delivery_mode */
    bool logical, level;
};

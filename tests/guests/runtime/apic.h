/* The calling CPU's local APIC in either mode, the IOAPIC and the 8259s. */
#pragma once

#include "tests/guests/runtime/x86.h"

#define APIC_ADDRESS   0xfee00000UL
#define IOAPIC_ADDRESS 0xfec00000UL

#define APIC_BASE_BSP  BIT(8)
#define APIC_BASE_EXTD BIT(10)
#define APIC_BASE_EN   BIT(11)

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
    APIC_LVT_LINT0 = 0x350,
    APIC_LVT_LINT1 = 0x360,
    APIC_LVT_ERROR = 0x370,
    APIC_TIMER_INITIAL = 0x380,
    APIC_TIMER_CURRENT = 0x390,
    APIC_TIMER_DIVIDE = 0x3e0,
    APIC_SELF_IPI = 0x3f0,
};

#define APIC_STRIDE       0x10
#define APIC_MSR(reg)     (MSR_X2APIC + (reg) / APIC_STRIDE)
#define APIC_XAPIC_SHIFT  24 /* of IDs and destinations */
#define APIC_SVR_ENABLE   BIT(8)
#define APIC_DIVIDE_BY_1  0xb
#define APIC_DIVIDE_BY_16 0x3

/* Fields of the ICR, of LVT entries and of the IOAPIC's redirection entries. */
#define APIC_LOWEST_PRIORITY (1 << 8)
#define APIC_NMI             (4 << 8)
#define APIC_INIT            (5 << 8)
#define APIC_STARTUP         (6 << 8)
#define APIC_EXTINT          (7 << 8)
#define APIC_LOGICAL         BIT(11)
#define APIC_BUSY            BIT(12)
#define APIC_ASSERT          BIT(14)
#define IOAPIC_REMOTE_IRR    BIT(14)
#define APIC_LEVEL           BIT(15)
#define APIC_MASKED          BIT(16)
#define APIC_PERIODIC        (1 << 17)
#define APIC_TSC_DEADLINE    (2 << 17)
#define APIC_TO_SELF         (1 << 18)
#define APIC_TO_ALL          (2 << 18)
#define APIC_TO_OTHERS       (3 << 18)

#define IOAPIC_SELECT     0x00
#define IOAPIC_WINDOW     0x10
#define IOAPIC_VERSION    1
#define IOAPIC_ENTRY(pin) (0x10 + 2 * (pin))

#define PIC_MASTER 0x20
#define PIC_SLAVE  0xa0
#define PIC_DATA   1

/* Enables the APIC in the mode that IA32_APIC_BASE gives, which the functions below then use. */
void apic_enable(void);
void apic_enable_x2apic(void);
bool apic_is_x2apic(void);

uint32_t apic_read(enum apic_register reg);
void apic_write(enum apic_register reg, uint32_t value);
uint32_t apic_id(void);
void apic_eoi(void);

/* Whether a vector's bit is set in the ISR, the TMR or the IRR. */
bool apic_test(enum apic_register first, unsigned vector);

/* Writes the ICR. In xAPIC mode that takes two writes: no handler may send between them. */
void apic_send(uint32_t destination, uint32_t command);

uint32_t ioapic_read(unsigned reg);
void ioapic_write(unsigned reg, uint32_t value);
void ioapic_route(unsigned pin, uint32_t destination, uint32_t entry);

void pic_mask_all(void);

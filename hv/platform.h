/* The addresses of the guest platform, which the devices and the ACPI tables must agree on.
 * They are ones that KVM and Xen can both continue. */
#pragma once

#include "hv/lib/addr.h"

/* RAM runs from 0 to PLATFORM_LOW_RAM_LIMIT at most, and goes on at PLATFORM_HIGH_RAM. */
#define PLATFORM_LOW_RAM_LIMIT (3 * GIB)
#define PLATFORM_HIGH_RAM      (4 * GIB)

/* RAM that the memory map reserves, where a PC has its firmware. */
#define PLATFORM_RESERVED_START 0x9fc00
#define PLATFORM_RESERVED_END   0x100000
#define PLATFORM_RSDP           0xe0000

#define PLATFORM_PCI_WINDOW PLATFORM_LOW_RAM_LIMIT /* for BARs; ends at the ECAM */
#define PLATFORM_ECAM       0xe0000000
#define PLATFORM_ECAM_SIZE  MIB /* bus 0 */
#define PLATFORM_IOAPIC     0xfec00000
#define PLATFORM_LAPIC      0xfee00000

#define PLATFORM_IOAPIC_ID   1 /* odd, so that it is no vCPU's */
#define PLATFORM_IOAPIC_PINS 24
#define PLATFORM_APIC_BUS_HZ 100000000ULL

#define PLATFORM_COM1        0x3f8
#define PLATFORM_EXIT_PORT   0xf4
#define PLATFORM_RESET_PORT  0xcf9
#define PLATFORM_RESET_VALUE 6
#define PLATFORM_PM1_EVENT   0xb000
#define PLATFORM_PM1_CONTROL 0xb004
#define PLATFORM_PM_TIMER    0xb008 /* 32 bits wide */
#define PLATFORM_SLEEP_OFF   0      /* SLP_TYP for S5 */
#define PLATFORM_RTC_CENTURY 0x32

/* ISA interrupts go to the I/O APIC pin of the same number, but for the timer's. */
#define PLATFORM_TIMER_IRQ 0
#define PLATFORM_TIMER_PIN 2
#define PLATFORM_COM1_IRQ  4
#define PLATFORM_RTC_IRQ   8
#define PLATFORM_SCI_IRQ   9 /* level-triggered, active high */

static inline uint32_t platform_apic_id(unsigned vcpu_index)
{
    return 2 * vcpu_index;
}

static inline uint64_t platform_low_ram(uint64_t memory)
{
    return MIN(memory, PLATFORM_LOW_RAM_LIMIT);
}

/* The outcome of an access to a port or to a device's memory. */
enum io_result {
    IO_DONE,
    IO_BUSY, /* nothing happened: run the instruction again */
};

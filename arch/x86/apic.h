/* The host's local APICs, all in xAPIC mode or all in x2APIC mode. Interrupts are off in every
 * call, which is all the locking that a CPU's own APIC needs. */
#pragma once

#include "hv/x86/apic.h"

/* On the boot CPU: chooses the mode. If the firmware has turned x2APIC on, it stays on. */
void apic_choose_mode(bool want_x2apic);

/* On each CPU: enables its APIC, with every local interrupt masked. */
void apic_init(void);

bool apic_is_x2apic(void);
uint32_t apic_read_id(void);

uint32_t apic_read(enum apic_register offset);
void apic_write(enum apic_register offset, uint32_t value);

/* Sends `command`, the ICR's lower half, to one APIC, after all that this CPU has stored. */
void apic_send(uint32_t apic_id, uint32_t command);

/* The receiver sees all that this CPU stored before the call. `cpu` may be this one. */
void apic_send_ipi(unsigned cpu, uint8_t vector);

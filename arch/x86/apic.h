/* The host's local APICs, all in xAPIC mode or all in x2APIC mode. Interrupts are off in every
 * call, which is all the locking that a CPU's own APIC needs. */
#pragma once

#include "hv/x86/apic.h"

bool apic_is_x2apic(void);

/* The receiver sees all that this CPU stored before the call. `cpu` may be this one. */
void apic_send_ipi(unsigned cpu, uint8_t vector);

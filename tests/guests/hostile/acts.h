/* The hostile guest's acts that live outside main.c. */
#pragma once

#include "tests/guests/runtime/guest.h"

/* garbage.c: each tries a bounded number of bad values, and returns. */
void bad_xcr0(void);
void bad_msrs(void);
void bad_cr0(void);
void bad_control_registers(void);
void bad_xapic(void);
void bad_x2apic(void);
void bad_ports(void);
void unmapped_data(void);

/* legacy.asm: each leaves long mode, in which these cannot happen, and does not return. */
void endless_ac(void);
void task_switch(void);

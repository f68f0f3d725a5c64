/* The host's interrupt vectors and their handlers. */
#pragma once

#include "hv/lib/base.h"

enum host_vector {
    VECTOR_PIC = 0x20, /* 16 of them; masked, but an 8259 can still send a spurious interrupt */
    VECTOR_CONSOLE = 0x40,
    VECTOR_TIMER = 0xf0,
    VECTOR_KICK = 0xf1,
    VECTOR_POSTED = 0xf2, /* notifies of posted interrupts; in the host it needs only the EOI */
    VECTOR_SPURIOUS = 0xff,
};

/* At boot, for a device's vector. The handler must make the device drop its line. */
void interrupt_set_handler(uint8_t vector, void (*handler)(void));

/* Does the EOI and runs the handler of an interrupt that this CPU has acknowledged, through the IDT
 * or on a VM exit. */
void interrupt_dispatch(uint8_t vector);

/* For an NMI that a VM exit took in place of the IDT. Does not return if another CPU has panicked,
 * and does nothing otherwise. It leaves the blocking of NMIs as it is. */
void interrupt_nmi(void);

/* For a machine check that a VM exit took in place of the IDT. */
NORETURN void interrupt_machine_check(void);

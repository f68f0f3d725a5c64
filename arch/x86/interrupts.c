#include "arch/x86/interrupts.h"

#include "arch/x86/apic.h"
#include "arch/x86/smp.h"
#include "hv/host.h"
#include "hv/sched/timer.h"

#define FIRST_DEVICE_VECTOR (VECTOR_PIC + 16)

static void (*handlers[VECTOR_TIMER])(void);

void interrupt_set_handler(uint8_t vector, void (*handler)(void))
{
    ASSERT(vector >= FIRST_DEVICE_VECTOR && vector < ARRAY_SIZE(handlers));
    handlers[vector] = handler;
}

/* The EOI comes last, when a level-triggered line has dropped. A vector without a handler is one
 * that the firmware left pending. */
static NOINLINE void dispatch_device(uint8_t vector)
{
    if (handlers[vector])
        handlers[vector]();
    apic_write(APIC_EOI, 0);
}

/* Neither the APIC's spurious interrupt nor an 8259's is ever in service, so they get no EOI. */
void interrupt_dispatch(uint8_t vector)
{
    if (likely(vector == VECTOR_TIMER)) {
        apic_write(APIC_EOI, 0);
        timer_interrupt();
    } else if (likely(vector > VECTOR_TIMER && vector != VECTOR_SPURIOUS)) {
        apic_write(APIC_EOI, 0);
    } else if (vector >= FIRST_DEVICE_VECTOR && vector < VECTOR_TIMER) {
        dispatch_device(vector);
    }
}

void interrupt_nmi(void)
{
    smp_stop_if_asked();
}

/* STI takes effect after the next instruction, so no interrupt slips in before the HLT. */
void host_take_interrupts(void)
{
    __asm__ volatile("sti; nop; cli" : : : "memory");
}

void host_idle(void)
{
    __asm__ volatile("sti; hlt; cli" : : : "memory");
}

/*
 * The other CPUs. They are numbered in the MADT's order, with the boot CPU as 0, and only CPU 0
 * starts them and gives them work. Between jobs they halt with interrupts on; a job starts with
 * interrupts off.
 */
#pragma once

#include "tests/guests/runtime/trap.h"

#define SMP_MAX_CPUS        64
#define SMP_TRAMPOLINE_PAGE 0x70000

/* What a CPU found when it last started. */
struct smp_start_state {
    uint32_t cr0, edx;
    uint64_t dr7;
};

extern unsigned smp_count;

void smp_init(void);
uint32_t smp_apic_id(unsigned cpu);
struct smp_start_state smp_start_state(unsigned cpu);

/* Sends INIT and STARTUP, and waits for the CPU. It takes on the caller's APIC mode. */
void smp_start(unsigned cpu);
void smp_start_all(void);

/* Gives another CPU a job; smp_join() waits for its end. */
void smp_fork(unsigned cpu, void (*job)(void));
void smp_join(unsigned cpu);

/* Runs a job on every CPU, one after the other or all at once, and waits for its end. */
void smp_call_each(void (*job)(void));
void smp_call_all(void (*job)(void));

/* Called by start.asm. */
_Noreturn void smp_enter(uint32_t cr0, uint32_t edx);

/* The task register names the CPU, which leaves FS and GS to the tests. */
static inline unsigned smp_index(void)
{
    uint16_t selector;

    asm("str %0" : "=r"(selector));
    return (selector - SELECTOR_TSS) / TSS_DESCRIPTOR_SIZE;
}

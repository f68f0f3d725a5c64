/* Starts the other CPUs, and gives them work while the host boots. */
#pragma once

#include "arch/x86/numa.h"

/* On the boot CPU. A CPU that cannot be started is reported and left out. */
void smp_start(const struct madt_cpus *cpus, const struct numa *numa);

/* From the boot CPU: runs `function` on every CPU, one after another, in the order of their
 * indices, and returns. Interrupts are off. */
void smp_call_all(void (*function)(void));

/* From the boot CPU: runs `function`, which must not return, on all CPUs at once. */
NORETURN void smp_run_all(void (*function)(void));

/* For the end of the host. Halts every other CPU, wherever it is and whatever it holds. The first
 * CPU to call may call again; any other halts. */
void smp_stop_others(void);

/* Halts this CPU if another has called smp_stop_others(). */
void smp_stop_if_asked(void);

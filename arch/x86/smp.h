/* Starts the other CPUs, and gives them work while the host boots. */
#pragma once

#include "hv/lib/base.h"

/* From the boot CPU: runs `function` on every CPU, one after another, in the order of their
 * indices, and returns. Interrupts are off. */
void smp_call_all(void (*function)(void));

/* From the boot CPU: runs `function`, which must not return, on all CPUs at once. */
NORETURN void smp_run_all(void (*function)(void));

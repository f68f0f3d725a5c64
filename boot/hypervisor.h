/* What the image does once the host is up. */
#pragma once

#include "hv/config/config.h"

/* On the boot CPU, with interrupts off. The other CPUs wait for arch/x86/smp.h's calls, and the log
 * goes straight to the console. `config` lasts for ever. */
NORETURN void boot_hypervisor(const struct config *config);

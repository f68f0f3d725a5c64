/* The host's two ends: host_power_off() and panic(). */
#pragma once

#include "arch/x86/fadt.h"

#define POWER_STATUS_FAILED 125

/* Until this is called, host_power_off() can only halt. `fadt` must last. */
void power_enable_off(const struct fadt *fadt);

/* host_set_alarm(), over each CPU's APIC timer: in TSC-deadline mode where there is one. */
#pragma once

#include "hv/lib/base.h"

/* On the boot CPU, once its APIC is enabled and the TSC's rate is known. */
void alarm_choose_mode(void);

/* Then on each CPU. */
void alarm_init(void);

bool alarm_is_tsc_deadline(void);

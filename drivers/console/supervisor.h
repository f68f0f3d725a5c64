/* The I/O port on which a program outside the machine follows its events: host_report(). */
#pragma once

#include "hv/lib/base.h"

/* 0 if nobody listens. */
void supervisor_init(uint16_t port);

/* The last event. Takes no lock: the other CPUs have been stopped. */
void supervisor_report_exit(unsigned status);

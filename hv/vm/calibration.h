/* Makes a guest's first measurement of its TSC against the 8254 come out right.
 *
 * Kernels take the TSC's rate from CPUID only on Intel. On AMD they poll counter 2 between reads of
 * the TSC, and give the TSC up for good if the polls are slow or uneven, as they are when the vCPU
 * shares its CPU. So for the length of that loop the VM's clock is held, RDTSC exits, and each poll
 * or read moves the clock on by the time of an ISA cycle. It happens once in a boot, while one vCPU
 * runs and no timer is set, so nothing can be waiting for the clock. */
#pragma once

#include "hv/vm/exits.h"

/* Before each access to a port. */
void calibration_see_port(struct vcpu *vcpu, struct port_exit access, uint64_t value);

/* While the clock is held, the back end intercepts RDTSC and RDTSCP. It calls the first of these
 * for RDTSC, and the second before any other instruction's exit but that of a port. */
enum exit_action calibration_read_tsc(struct vcpu *vcpu);
void calibration_end(struct vcpu *vcpu);

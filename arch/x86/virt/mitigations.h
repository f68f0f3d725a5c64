/* Carries out the defences that hv/x86/speculation.h chooses. guest.inc has those that belong in
 * the entry and exit code. */
#pragma once

#include "hv/vm/backend.h"

/* On the boot CPU, while the others wait. */
void mitigations_init(bool enabled);
void mitigations_start_cpu(void);

const struct speculation_report *mitigations_report(void);

static inline bool mitigation_is_on(enum mitigation which)
{
    return backend.mitigations.chosen & BIT(which);
}

/* Before a vCPU's turn. `other_guest` says that the last vCPU on this CPU was another one. */
void mitigations_begin_turn(bool other_guest);

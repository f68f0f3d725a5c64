/*
 * The runtime of the test guests. A guest includes this header and defines guest_main().
 *
 * guest_main() runs on CPU 0 in ring 0 of long mode, with interrupts off, the 8259s masked and the
 * local APIC enabled. The first 8 GiB are mapped one to one, for ring 3 too. The compiler leaves
 * the vector registers alone.
 */
#pragma once

#include "tests/guests/runtime/acpi.h"
#include "tests/guests/runtime/apic.h"
#include "tests/guests/runtime/boot.h"
#include "tests/guests/runtime/check.h"
#include "tests/guests/runtime/clock.h"
#include "tests/guests/runtime/console.h"
#include "tests/guests/runtime/legacy.h"
#include "tests/guests/runtime/paging.h"
#include "tests/guests/runtime/smp.h"
#include "tests/guests/runtime/string.h"
#include "tests/guests/runtime/trap.h"
#include "tests/guests/runtime/x86.h"

/* Returns the exit status. */
int guest_main(void);

/* The way from devices to the CPUs: the I/O APICs, and the 8259s, which stay masked.
 * Only the boot CPU calls, at boot. */
#pragma once

#include "arch/x86/acpi.h"

/* Masks every line. `table` is the MADT. */
void routing_init(const struct acpi_table *table);

/* Sends an ISA interrupt to the boot CPU. False if no I/O APIC has its line, or can name that CPU.
 */
[[nodiscard]] bool routing_connect_isa(uint8_t irq, uint8_t vector);

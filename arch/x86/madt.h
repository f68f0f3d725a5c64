/* Reads ACPI's table of CPUs and interrupt controllers. */
#pragma once

#include "arch/x86/acpi.h"
#include "hv/lib/limits.h"

struct madt_cpus {
    unsigned count;              /* above MAX_CPUS if the machine has too many */
    uint32_t apic_ids[MAX_CPUS]; /* the boot CPU's, then those of the other enabled CPUs */
};

void madt_read_cpus(const struct acpi_table *madt, uint32_t boot_apic_id, struct madt_cpus *cpus);

struct madt_ioapic {
    uint32_t address, first_gsi;
};

/* False past the last one. */
[[nodiscard]] bool madt_ioapic(const struct acpi_table *madt, unsigned index,
                               struct madt_ioapic *ioapic);

/* Where and how an ISA interrupt arrives. */
struct madt_line {
    uint32_t gsi;
    bool active_low, level;
};

struct madt_line madt_isa_line(const struct acpi_table *madt, uint8_t irq);

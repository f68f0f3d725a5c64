/* The machine's nodes, from ACPI's SRAT. A node is a proximity domain with a CPU or RAM that is
 * present. Nodes are numbered from 0, in the order of their domains. What the table does not
 * mention is on node 0. */
#pragma once

#include "arch/x86/madt.h"
#include "arch/x86/ranges.h"

struct numa {
    const struct acpi_table *srat;
    unsigned node_count; /* at least 1 */
    uint32_t domains[MAX_NODES];
};

/* `srat` may be NULL, and must last. */
void numa_init(struct numa *numa, const struct acpi_table *srat, const struct madt_cpus *cpus,
               const struct ranges *ram);

unsigned numa_node_of_cpu(const struct numa *numa, uint32_t apic_id);

/* The answer holds for all addresses up to `*end`, a page boundary above `address`. */
unsigned numa_node_of_address(const struct numa *numa, uint64_t address, uint64_t *end);

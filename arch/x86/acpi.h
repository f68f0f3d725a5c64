/* Finds the firmware's ACPI tables. Only the boot CPU calls, at boot. A table stays mapped for
 * ever, and is not trusted beyond its length. */
#pragma once

#include "hv/lib/base.h"

struct PACKED acpi_table {
    char signature[4];
    uint32_t length;
    uint8_t revision, checksum;
    char oem_id[6], oem_table_id[8];
    uint32_t oem_revision, creator_id, creator_revision;
};

/* The head of the structures that follow the fixed part of the MADT and the SRAT. */
struct PACKED acpi_entry {
    uint8_t type, length;
};

/* A Generic Address Structure. */
struct PACKED acpi_address {
    uint8_t space_id, bit_width, bit_offset, access_size;
    uint64_t address;
};

#define ACPI_SYSTEM_IO 1

/* Takes the boot loader's copy of the RSDP. Without a valid one it searches the BIOS's areas, for
 * which the first MiB must be mapped. Returns whether there is one. */
bool acpi_locate(const void *rsdp, size_t size);

/* These two need the host's page tables, and return NULL if there is no such table. */
const struct acpi_table *acpi_find(const char *signature, unsigned index);
const struct acpi_table *acpi_table_at(uint64_t address, const char *signature);

/* Gives the entry at `*offset` and moves past it. NULL at the end, or at an entry that is broken.
 */
const struct acpi_entry *acpi_next_entry(const struct acpi_table *table, size_t *offset);

/* The entry, if it is of `type` and at least `size` long; otherwise NULL. */
const void *acpi_entry_as(const struct acpi_entry *entry, uint8_t type, size_t size);

/* The I/O port that `address` names, or 0. */
uint16_t acpi_port(struct acpi_address address);

/* The I/O port of the UART that the firmware has as its console, or 0. `spcr` may be NULL. */
uint16_t acpi_console_port(const struct acpi_table *spcr);

/* The ACPI tables that describe the platform of hv/platform.h to a guest. Section numbers and
 * field names are those of ACPI 6.3. */
#pragma once

#include "hv/loader/plan.h"

/* These make the pages at PLAN_ACPI (all tables but one) and PLAN_DSDT, which are zeroed. */
void acpi_fill_tables(void *page, const struct plan *plan);
void acpi_fill_dsdt(void *page, const struct plan *plan);

/* The rest is what acpi.c, aml.c and dsdt.c share. */

#define ACPI_LAST_BUS (PLATFORM_ECAM_SIZE / MIB - 1) /* the ECAM has 1 MiB for each */

/* A page that is being filled. The tables of the largest VM fit, so overflow is a bug. */
struct acpi_page {
    uint8_t *bytes;
    size_t length;
};

void acpi_put(struct acpi_page *page, const void *bytes, size_t size);

/* The low `size` bytes of `value`. */
void acpi_put_number(struct acpi_page *page, uint64_t value, size_t size);

/* Adds a header, and returns its offset for acpi_end_table(), which sets length and checksum. */
size_t acpi_begin_table(struct acpi_page *page, const char *signature, uint8_t revision);
void acpi_end_table(struct acpi_page *page, size_t start);

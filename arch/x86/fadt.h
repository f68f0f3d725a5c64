/* Reads what ACPI says of the fixed hardware: the timer, the clock and power control. */
#pragma once

#include "arch/x86/acpi.h"

/* A port that is absent is 0. */
struct fadt {
    uint16_t pm_timer;
    uint16_t pm1_control[2];
    uint16_t smi_command;
    uint8_t acpi_enable; /* written to smi_command, it takes the registers from the firmware */
    bool lacks_rtc;
    uint8_t century; /* its index in the CMOS, or 0 */
    uint64_t dsdt;
    bool has_s5;
    uint8_t s5_type[2]; /* SLP_TYP for each of pm1_control */
};

/* Reads the firmware's tables. */
void fadt_read(struct fadt *fadt);

/* Its two steps. The table may be NULL in both. */
void fadt_parse(struct fadt *fadt, const struct acpi_table *table);
void fadt_search_s5(struct fadt *fadt, const struct acpi_table *definitions);

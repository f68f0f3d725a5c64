/* Writes the little of ACPI Machine Language (chapter 20) that the DSDT needs. The functions are
 * named for the ASL that they stand for, and a name has four characters. */
#pragma once

#include "hv/loader/acpi.h"

/* Each of these three returns the value to give aml_end() after the object's content. */
size_t aml_scope(struct acpi_page *page, const char *name);
size_t aml_device(struct acpi_page *page, const char *name);
size_t aml_name_package(struct acpi_page *page, const char *name, uint8_t element_count);
void aml_end(struct acpi_page *page, size_t start);

void aml_integer(struct acpi_page *page, uint32_t value);
void aml_name_integer(struct acpi_page *page, const char *name, uint32_t value);
void aml_name_string(struct acpi_page *page, const char *name, const char *text);

/* The EISA ID "PNPxxxx", given its hexadecimal digits. */
uint32_t aml_pnp_id(uint16_t product);

/* Name (_CRS, ResourceTemplate () { ... }), around the descriptors (section 6.4) below. */
size_t aml_resources(struct acpi_page *page);
void aml_end_resources(struct acpi_page *page, size_t start);

void aml_io(struct acpi_page *page, uint16_t port, uint8_t count);
void aml_irq(struct acpi_page *page, unsigned irq); /* edge-triggered, active high */
void aml_memory32_fixed(struct acpi_page *page, uint32_t address, uint32_t size);

enum aml_space {
    AML_MEMORY,
    AML_IO,
    AML_BUS_NUMBERS
};

/* A range, both ends included, that a bridge passes to the devices behind it. */
void aml_window(struct acpi_page *page, enum aml_space space, uint32_t first, uint32_t last);

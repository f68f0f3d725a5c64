/* The guest's ACPI namespace. It holds data only: a guest has no method to interpret at boot. */
#include "hv/loader/aml.h"

#define DSDT_REVISION 2 /* integers have 64 bits */

#define PNP_SERIAL_PORT 0x0501
#define PNP_PCI_BUS     0x0a03
#define PNP_RTC         0x0b00
#define PNP_MOTHERBOARD 0x0c02

#define SERIAL_PORTS     8
#define RTC_PORT         0x70
#define RTC_PORTS        2
#define PCI_CONFIG_PORT  0xcf8
#define PCI_CONFIG_PORTS 8

static size_t begin_device(struct acpi_page *page, const char *name, uint16_t product)
{
    size_t device = aml_device(page, name);

    aml_name_integer(page, "_HID", aml_pnp_id(product));
    return device;
}

static void put_isa_device(struct acpi_page *page, const char *name, uint16_t product,
                           uint16_t port, uint8_t port_count, unsigned irq)
{
    size_t device = begin_device(page, name, product);
    size_t resources = aml_resources(page);

    aml_io(page, port, port_count);
    aml_irq(page, irq);
    aml_end_resources(page, resources);
    aml_end(page, device);
}

/* A plain PCI bus with an ECAM: there is no port whose control _OSC could negotiate, and no _PRT,
 * because functions interrupt by MSI-X only. */
static void put_root_bridge(struct acpi_page *page)
{
    size_t device = begin_device(page, "PCI0", PNP_PCI_BUS);

    aml_name_integer(page, "_UID", 0);

    size_t resources = aml_resources(page);

    aml_window(page, AML_BUS_NUMBERS, 0, ACPI_LAST_BUS);
    aml_io(page, PCI_CONFIG_PORT, PCI_CONFIG_PORTS);
    aml_window(page, AML_IO, 0, PCI_CONFIG_PORT - 1);
    aml_window(page, AML_IO, PCI_CONFIG_PORT + PCI_CONFIG_PORTS, UINT16_MAX);
    aml_window(page, AML_MEMORY, PLATFORM_PCI_WINDOW, PLATFORM_ECAM - 1);
    aml_end_resources(page, resources);
    aml_end(page, device);
}

/* PCI Firmware Specification 3.2, section 4.1.2: a motherboard resource reserves the ECAM. */
static void put_motherboard(struct acpi_page *page)
{
    size_t device = begin_device(page, "MRES", PNP_MOTHERBOARD);
    size_t resources = aml_resources(page);

    aml_memory32_fixed(page, PLATFORM_ECAM, PLATFORM_ECAM_SIZE);
    aml_end_resources(page, resources);
    aml_end(page, device);
}

/* _UID is the processor's UID in the MADT. */
static void put_processor(struct acpi_page *page, unsigned index)
{
    char chars[sizeof("C000")];
    struct text name = text_over(chars, sizeof(chars));

    print(&name.sink, "C%03u", index);

    size_t device = aml_device(page, chars);

    aml_name_string(page, "_HID", "ACPI0007");
    aml_name_integer(page, "_UID", index);
    aml_end(page, device);
}

static void put_soft_off(struct acpi_page *page)
{
    /* SLP_TYP for PM1a and for PM1b, and two reserved values. */
    static const uint8_t values[] = {PLATFORM_SLEEP_OFF, 0, 0, 0};
    size_t package = aml_name_package(page, "_S5_", ARRAY_SIZE(values));

    for (size_t i = 0; i < ARRAY_SIZE(values); i++)
        aml_integer(page, values[i]);
    aml_end(page, package);
}

void acpi_fill_dsdt(void *page, const struct plan *plan)
{
    struct acpi_page out = {page, 0};
    size_t table = acpi_begin_table(&out, "DSDT", DSDT_REVISION);
    size_t system_bus = aml_scope(&out, "_SB_");

    put_root_bridge(&out);
    put_motherboard(&out);
    put_isa_device(&out, "COM1", PNP_SERIAL_PORT, PLATFORM_COM1, SERIAL_PORTS, PLATFORM_COM1_IRQ);
    put_isa_device(&out, "RTC_", PNP_RTC, RTC_PORT, RTC_PORTS, PLATFORM_RTC_IRQ);
    for (unsigned i = 0; i < plan->vm->vcpus; i++)
        put_processor(&out, i);
    aml_end(&out, system_bus);
    put_soft_off(&out);
    acpi_end_table(&out, table);
}

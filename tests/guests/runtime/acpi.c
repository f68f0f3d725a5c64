#include "tests/guests/runtime/guest.h"

#define BIOS_AREA_START 0xe0000
#define BIOS_AREA_END   0x100000
#define RSDP_ALIGNMENT  16

struct PACKED acpi_madt {
    struct acpi_header header;
    uint32_t local_apic_address, flags;
};

const struct acpi_rsdp *acpi_rsdp;

void acpi_init(void)
{
    acpi_rsdp = POINTER(boot_info.rsdp);
    for (uintptr_t at = BIOS_AREA_START; !acpi_rsdp && at < BIOS_AREA_END; at += RSDP_ALIGNMENT) {
        if (memcmp(POINTER(at), "RSD PTR ", sizeof(acpi_rsdp->signature)) == 0)
            acpi_rsdp = POINTER(at);
    }
    if (!acpi_rsdp || !acpi_find("APIC") || !acpi_find("FACP"))
        check_abort("the RSDP, the MADT or the FADT is missing");
}

static bool has_xsdt(void)
{
    return acpi_rsdp->revision >= 2;
}

const struct acpi_header *acpi_root(void)
{
    return POINTER(has_xsdt() ? acpi_rsdp->xsdt_address : acpi_rsdp->rsdt_address);
}

const struct acpi_header *acpi_table(unsigned index)
{
    const struct acpi_header *root = acpi_root();
    size_t width = has_xsdt() ? sizeof(uint64_t) : sizeof(uint32_t);
    size_t offset = sizeof(*root) + index * width;
    uint64_t address = 0;

    if (offset + width <= root->length)
        memcpy(&address, (const char *)root + offset, width);
    return POINTER(address);
}

const void *acpi_find(const char *signature)
{
    for (unsigned i = 0;; i++) {
        const struct acpi_header *table = acpi_table(i);

        if (!table || memcmp(table->signature, signature, sizeof(table->signature)) == 0)
            return table;
    }
}

const struct madt_entry *acpi_madt_entry(enum madt_type type, unsigned index)
{
    const struct acpi_madt *madt = acpi_find("APIC");

    for (size_t offset = sizeof(*madt); offset < madt->header.length;) {
        const struct madt_entry *entry = (const void *)((const char *)madt + offset);

        if (entry->type == type && index-- == 0)
            return entry;
        offset += entry->length;
    }
    return NULL;
}

unsigned acpi_isa_pin(unsigned irq)
{
    for (unsigned i = 0;; i++) {
        const struct madt_entry *entry = acpi_madt_entry(MADT_OVERRIDE, i);

        if (!entry)
            return irq;
        if (entry->override.source == irq)
            return entry->override.gsi;
    }
}

/* ACPI 6.5, section 5.2. */
#include "arch/x86/acpi.h"

#include "arch/x86/paging.h"
#include "hv/lib/log.h"
#include "hv/lib/string.h"

#define BDA_EBDA_SEGMENT 0x40e
#define EBDA_SEARCHED    KIB
#define BIOS_AREA        0xe0000
#define BIOS_AREA_SIZE   (128 * KIB)
#define RSDP_ALIGNMENT   16

#define LONGEST_TABLE (16 * MIB)

struct PACKED rsdp {
    char signature[8];
    uint8_t checksum;
    char oem_id[6];
    uint8_t revision;
    uint32_t rsdt_address;
    uint32_t length; /* this and the rest: from revision 2 on */
    uint64_t xsdt_address;
    uint8_t extended_checksum, reserved[3];
};

struct PACKED spcr {
    struct acpi_table header;
    uint8_t interface_type, reserved[3];
    struct acpi_address base_address;
};

static uint64_t rsdt_address, xsdt_address;

static bool sums_to_zero(const void *bytes, size_t size)
{
    uint8_t sum = 0;

    for (size_t i = 0; i < size; i++)
        sum += ((const uint8_t *)bytes)[i];
    return sum == 0;
}

static bool accept_rsdp(const struct rsdp *rsdp, size_t size)
{
    size_t first_part = offsetof(struct rsdp, length);

    if (size < first_part || memcmp(rsdp->signature, "RSD PTR ", sizeof(rsdp->signature)) != 0 ||
        !sums_to_zero(rsdp, first_part))
        return false;

    bool extended =
        rsdp->revision >= 2 && size >= sizeof(*rsdp) && sums_to_zero(rsdp, sizeof(*rsdp));

    rsdt_address = rsdp->rsdt_address;
    xsdt_address = extended ? rsdp->xsdt_address : 0;
    return true;
}

static bool search(uint64_t start, size_t size)
{
    for (size_t offset = 0; start && offset < size; offset += RSDP_ALIGNMENT) {
        if (accept_rsdp(hpa_to_pointer(hpa(start + offset)), size - offset))
            return true;
    }
    return false;
}

bool acpi_locate(const void *rsdp, size_t size)
{
    const uint16_t *ebda_segment = hpa_to_pointer(hpa(BDA_EBDA_SEGMENT));

    return accept_rsdp(rsdp, size) || search((uint64_t)*ebda_segment << 4, EBDA_SEARCHED) ||
           search(BIOS_AREA, BIOS_AREA_SIZE);
}

const struct acpi_table *acpi_table_at(uint64_t address, const char *signature)
{
    const struct acpi_table *table = paging_map_firmware(address, sizeof(*table));

    if (!table || memcmp(table->signature, signature, sizeof(table->signature)) != 0 ||
        table->length < sizeof(*table) || table->length > LONGEST_TABLE)
        return NULL;
    return paging_map_firmware(address, table->length);
}

const struct acpi_table *acpi_find(const char *signature, unsigned index)
{
    const struct acpi_table *xsdt = acpi_table_at(xsdt_address, "XSDT");
    const struct acpi_table *root = xsdt ? xsdt : acpi_table_at(rsdt_address, "RSDT");
    size_t width = xsdt ? sizeof(uint64_t) : sizeof(uint32_t);

    for (size_t at = sizeof(*root); root && at + width <= root->length; at += width) {
        uint64_t address = 0;

        memcpy(&address, (const uint8_t *)root + at, width);

        const struct acpi_table *table = acpi_table_at(address, signature);

        if (!table || index-- > 0)
            continue;
        /* Firmware ships with such tables, because other systems accept them. */
        if (!sums_to_zero(table, table->length))
            log_message("the firmware's %s table has a wrong checksum; using it anyway", signature);
        return table;
    }
    return NULL;
}

const struct acpi_entry *acpi_next_entry(const struct acpi_table *table, size_t *offset)
{
    if (!table || *offset + sizeof(struct acpi_entry) > table->length)
        return NULL;

    const struct acpi_entry *entry = (const void *)((const uint8_t *)table + *offset);

    if (entry->length < sizeof(*entry) || entry->length > table->length - *offset)
        return NULL;
    *offset += entry->length;
    return entry;
}

const void *acpi_entry_as(const struct acpi_entry *entry, uint8_t type, size_t size)
{
    return entry->type == type && entry->length >= size ? entry : NULL;
}

uint16_t acpi_port(struct acpi_address address)
{
    return address.space_id == ACPI_SYSTEM_IO && address.address <= UINT16_MAX ? address.address
                                                                               : 0;
}

uint16_t acpi_console_port(const struct acpi_table *spcr)
{
    if (!spcr || spcr->length < sizeof(struct spcr))
        return 0;
    return acpi_port(((const struct spcr *)spcr)->base_address);
}

#include "hv/loader/acpi.h"

#include "hv/lib/string.h"
#include "hv/loader/acpi_tables.h"

#define OEM_ID          "TRANSM"
#define TABLE_ALIGNMENT 16
#define FACS_ALIGNMENT  64
#define NMI_LINT        1

#define PM1_EVENT_BYTES   4 /* status and enable, a word each */
#define PM1_CONTROL_BYTES 2
#define PM_TIMER_BYTES    4

/* Adds a structure, given the values of its fields. */
#define PUT(page, name, ...) acpi_put(page, &(struct name){__VA_ARGS__}, sizeof(struct name))
/* The same for one that starts with a type and its length. */
#define PUT_ENTRY(page, name, type, ...) PUT(page, name, type, sizeof(struct name), __VA_ARGS__)

void acpi_put(struct acpi_page *page, const void *bytes, size_t size)
{
    ASSERT(page->length + size <= PAGE_SIZE);
    memcpy(page->bytes + page->length, bytes, size);
    page->length += size;
}

void acpi_put_number(struct acpi_page *page, uint64_t value, size_t size)
{
    acpi_put(page, &value, size);
}

/* The byte that makes the sum 0. */
static uint8_t checksum(const void *bytes, size_t size)
{
    uint8_t sum = 0;

    for (size_t i = 0; i < size; i++)
        sum += ((const uint8_t *)bytes)[i];
    return -sum;
}

size_t acpi_begin_table(struct acpi_page *page, const char *signature, uint8_t revision)
{
    size_t start = page->length = align_up(page->length, TABLE_ALIGNMENT);

    PUT(page, acpi_header, .revision = revision, .oem_id = OEM_ID, .oem_table_id = "TRANSOM ",
        .oem_revision = 1, .creator_id = "TRSM", .creator_revision = 1);
    memcpy(page->bytes + start, signature, strlen(signature));
    return start;
}

void acpi_end_table(struct acpi_page *page, size_t start)
{
    struct acpi_header *header = (void *)(page->bytes + start);

    header->length = page->length - start;
    header->checksum = checksum(header, header->length);
}

static struct acpi_register port_block(uint16_t port, unsigned bytes, unsigned access_bytes)
{
    return (struct acpi_register){ACPI_SYSTEM_IO, 8 * bytes, 0, lowest_bit(access_bytes) + 1, port};
}

#define FACS_OFFSET align_up(sizeof(struct acpi_rsdp), FACS_ALIGNMENT)

/* Without SMI_CMD the machine is always in ACPI mode. Old guests read the 32-bit addresses only,
 * and X_FIRMWARE_CTRL must be 0 when FIRMWARE_CTRL is not. */
static void put_fadt(struct acpi_page *page, const struct vm_config *vm)
{
    struct acpi_fadt fadt = {
        .firmware_ctrl = PLAN_ACPI + FACS_OFFSET,
        .dsdt = PLAN_DSDT,
        .sci_int = PLATFORM_SCI_IRQ,
        .pm1a_evt_blk = PLATFORM_PM1_EVENT,
        .pm1a_cnt_blk = PLATFORM_PM1_CONTROL,
        .pm_tmr_blk = PLATFORM_PM_TIMER,
        .pm1_evt_len = PM1_EVENT_BYTES,
        .pm1_cnt_len = PM1_CONTROL_BYTES,
        .pm_tmr_len = PM_TIMER_BYTES,
        .p_lvl2_lat = FADT_NO_C2,
        .p_lvl3_lat = FADT_NO_C3,
        .century = PLATFORM_RTC_CENTURY,
        .iapc_boot_arch = IAPC_LEGACY_DEVICES | IAPC_VGA_NOT_PRESENT,
        .flags = FADT_WBINVD | FADT_PROC_C1 | FADT_PWR_BUTTON | FADT_SLP_BUTTON | FADT_FIX_RTC |
                 FADT_TMR_VAL_EXT | FADT_RESET_REG_SUP | FADT_HEADLESS,
        .reset_reg = port_block(PLATFORM_RESET_PORT, 1, 1),
        .reset_value = PLATFORM_RESET_VALUE,
        .minor_version = 3,
        .x_dsdt = PLAN_DSDT,
        .x_pm1a_evt_blk = port_block(PLATFORM_PM1_EVENT, PM1_EVENT_BYTES, PM1_EVENT_BYTES / 2),
        .x_pm1a_cnt_blk = port_block(PLATFORM_PM1_CONTROL, PM1_CONTROL_BYTES, PM1_CONTROL_BYTES),
        .x_pm_tmr_blk = port_block(PLATFORM_PM_TIMER, PM_TIMER_BYTES, PM_TIMER_BYTES),
        .hypervisor_vendor_identity = "Transom",
    };

    (void)vm;
    acpi_put(page, &fadt, sizeof(fadt));
}

static void put_madt(struct acpi_page *page, const struct vm_config *vm)
{
    PUT(page, acpi_madt, PLATFORM_LAPIC, MADT_PCAT_COMPAT);
    for (unsigned i = 0; i < vm->vcpus; i++)
        PUT_ENTRY(page, madt_local_apic, MADT_LOCAL_APIC, i, platform_apic_id(i), MADT_ENABLED);
    PUT_ENTRY(page, madt_io_apic, MADT_IO_APIC, PLATFORM_IOAPIC_ID, .address = PLATFORM_IOAPIC);
    PUT_ENTRY(page, madt_override, MADT_OVERRIDE, .source = PLATFORM_TIMER_IRQ,
              .gsi = PLATFORM_TIMER_PIN);
    PUT_ENTRY(page, madt_override, MADT_OVERRIDE, .source = PLATFORM_SCI_IRQ,
              .gsi = PLATFORM_SCI_IRQ, .flags = MADT_LEVEL_HIGH);
    PUT_ENTRY(page, madt_local_apic_nmi, MADT_LOCAL_APIC_NMI, MADT_ALL_PROCESSORS,
              .lint = NMI_LINT);
}

_Static_assert(2 * (MAX_VCPUS - 1) < UINT8_MAX, "larger APIC IDs need x2APIC entries");

static void put_mcfg(struct acpi_page *page, const struct vm_config *vm)
{
    (void)vm;
    PUT(page, acpi_mcfg, .base_address = PLATFORM_ECAM, .end_bus = ACPI_LAST_BUS);
}

static void put_srat(struct acpi_page *page, const struct vm_config *vm)
{
    uint64_t low = platform_low_ram(vm->memory);

    PUT(page, acpi_srat, .must_be_one = 1);
    for (unsigned i = 0; i < vm->vcpus; i++)
        PUT_ENTRY(page, srat_processor, SRAT_PROCESSOR, .apic_id = platform_apic_id(i),
                  .flags = SRAT_ENABLED);
    PUT_ENTRY(page, srat_memory, SRAT_MEMORY, .size = low, .flags = SRAT_ENABLED);
    if (vm->memory > low)
        PUT_ENTRY(page, srat_memory, SRAT_MEMORY, .base = PLATFORM_HIGH_RAM,
                  .size = vm->memory - low, .flags = SRAT_ENABLED);
}

static void put_slit(struct acpi_page *page, const struct vm_config *vm)
{
    (void)vm;
    PUT(page, acpi_slit, 1, SLIT_LOCAL_DISTANCE);
}

/* What the RSDT and the XSDT list. */
static const struct {
    const char *signature;
    uint8_t revision;
    void (*put_body)(struct acpi_page *page, const struct vm_config *vm);
} tables[] = {
    {"FACP", 6, put_fadt}, {"APIC", 5, put_madt}, {"MCFG", 1, put_mcfg},
    {"SRAT", 3, put_srat}, {"SLIT", 1, put_slit},
};

/* Returns the table's address. */
static uint32_t put_root(struct acpi_page *page, const char *signature, const size_t *offsets,
                         size_t entry_size)
{
    size_t start = acpi_begin_table(page, signature, 1);

    for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
        acpi_put_number(page, PLAN_ACPI + offsets[i], entry_size);
    acpi_end_table(page, start);
    return PLAN_ACPI + start;
}

void acpi_fill_tables(void *page, const struct plan *plan)
{
    struct acpi_page out = {page, FACS_OFFSET};
    struct acpi_rsdp *rsdp = page;
    size_t offsets[ARRAY_SIZE(tables)];

    PUT(&out, acpi_facs, "FACS", sizeof(struct acpi_facs), .version = 2);
    for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
        offsets[i] = acpi_begin_table(&out, tables[i].signature, tables[i].revision);
        tables[i].put_body(&out, plan->vm);
        acpi_end_table(&out, offsets[i]);
    }
    *rsdp =
        (struct acpi_rsdp){"RSD PTR ", .oem_id = OEM_ID, .revision = 2, .length = sizeof(*rsdp)};
    rsdp->rsdt_address = put_root(&out, "RSDT", offsets, sizeof(uint32_t));
    rsdp->xsdt_address = put_root(&out, "XSDT", offsets, sizeof(uint64_t));
    rsdp->checksum = checksum(rsdp, offsetof(struct acpi_rsdp, length));
    rsdp->extended_checksum = checksum(rsdp, sizeof(*rsdp));
}

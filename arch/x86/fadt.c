/* ACPI 6.5, sections 5.2.9 and 7.4.2, and chapter 20 for AML. */
#include "arch/x86/fadt.h"

#include "hv/lib/string.h"

#define BOOT_ARCH_NO_CMOS_RTC BIT(5)
#define FLAG_HW_REDUCED_ACPI  BIT(20)

enum aml_opcode {
    AML_ZERO = 0x00,
    AML_ONE = 0x01,
    AML_NAME = 0x08,
    AML_BYTE = 0x0a,
    AML_WORD = 0x0b,
    AML_DWORD = 0x0c,
    AML_PACKAGE = 0x12,
    AML_ROOT = '\\',
};

#define PKG_LENGTH_FOLLOWING BITS(7, 6)

struct PACKED fadt_table {
    struct acpi_table header;
    uint32_t firmware_ctrl, dsdt;
    uint8_t reserved, preferred_pm_profile;
    uint16_t sci_int;
    uint32_t smi_cmd;
    uint8_t acpi_enable, acpi_disable, s4bios_req, pstate_cnt;
    uint32_t pm1_evt_blk[2], pm1_cnt_blk[2], pm2_cnt_blk, pm_tmr_blk;
    uint8_t unused[28]; /* GPE0_BLK to MON_ALRM */
    uint8_t century;
    uint16_t iapc_boot_arch;
    uint8_t reserved_2;
    uint32_t flags;
    struct acpi_address reset_reg;
    uint8_t reset_value, arm_boot_arch[2], minor_version;
    uint64_t x_firmware_ctrl, x_dsdt;
    struct acpi_address x_pm1_evt_blk[2], x_pm1_cnt_blk[2], x_pm2_cnt_blk, x_pm_tmr_blk;
};

_Static_assert(offsetof(struct fadt_table, x_pm_tmr_blk) == 208, "the FADT's layout");

static uint16_t choose_port(struct acpi_address extended, uint32_t plain)
{
    if (acpi_port(extended))
        return acpi_port(extended);
    return plain <= UINT16_MAX ? plain : 0;
}

void fadt_parse(struct fadt *fadt, const struct acpi_table *table)
{
    struct fadt_table whole = {0}; /* older revisions are shorter */

    if (table)
        memcpy(&whole, table, MIN(table->length, sizeof(whole)));
    *fadt = (struct fadt){
        .lacks_rtc = whole.iapc_boot_arch & BOOT_ARCH_NO_CMOS_RTC,
        .century = whole.century,
        .dsdt = whole.x_dsdt ? whole.x_dsdt : whole.dsdt,
    };
    if (whole.flags & FLAG_HW_REDUCED_ACPI)
        return;
    fadt->pm_timer = choose_port(whole.x_pm_tmr_blk, whole.pm_tmr_blk);
    for (unsigned i = 0; i < ARRAY_SIZE(fadt->pm1_control); i++)
        fadt->pm1_control[i] = choose_port(whole.x_pm1_cnt_blk[i], whole.pm1_cnt_blk[i]);
    fadt->smi_command = whole.smi_cmd;
    fadt->acpi_enable = whole.acpi_enable;
}

/* Takes a constant's lowest byte, and moves past the constant. */
static bool read_constant(const uint8_t *aml, size_t size, size_t *at, uint8_t *value)
{
    static const uint8_t widths[] = {[AML_BYTE] = 1, [AML_WORD] = 2, [AML_DWORD] = 4};

    if (*at >= size)
        return false;

    uint8_t opcode = aml[(*at)++];

    if (opcode == AML_ZERO || opcode == AML_ONE) {
        *value = opcode;
        return true;
    }
    if (opcode < AML_BYTE || opcode > AML_DWORD || *at + widths[opcode] > size)
        return false;
    *value = aml[*at];
    *at += widths[opcode];
    return true;
}

static bool read_package(const uint8_t *aml, size_t size, uint8_t types[2])
{
    if (size < 2 || aml[0] != AML_PACKAGE)
        return false;

    size_t at = 3 + field_get(aml[1], PKG_LENGTH_FOLLOWING); /* opcode, length, NumElements */

    return read_constant(aml, size, &at, &types[0]) && read_constant(aml, size, &at, &types[1]);
}

/* Firmware writes Name (_S5, Package () {constants}), which takes no interpreter to find. */
void fadt_search_s5(struct fadt *fadt, const struct acpi_table *definitions)
{
    static const char name[4] = "_S5_";
    const uint8_t *aml = (const uint8_t *)definitions;
    size_t size = definitions ? definitions->length : 0;

    for (size_t at = sizeof(*definitions); !fadt->has_s5 && at + sizeof(name) < size; at++) {
        size_t after = at + sizeof(name);

        if (aml[at] != '_' || memcmp(&aml[at], name, sizeof(name)) != 0)
            continue;
        if (aml[at - 1] == AML_NAME || (aml[at - 1] == AML_ROOT && aml[at - 2] == AML_NAME))
            fadt->has_s5 = read_package(&aml[after], size - after, fadt->s5_type);
    }
}

void fadt_read(struct fadt *fadt)
{
    const struct acpi_table *ssdt;

    fadt_parse(fadt, acpi_find("FACP", 0));
    fadt_search_s5(fadt, acpi_table_at(fadt->dsdt, "DSDT"));
    for (unsigned i = 0; !fadt->has_s5 && (ssdt = acpi_find("SSDT", i)); i++)
        fadt_search_s5(fadt, ssdt);
}

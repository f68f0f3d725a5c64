/* The layouts of ACPI's fixed tables (ACPI 6.3, section 5.2), each without its header. */
#pragma once

#include "hv/lib/base.h"

struct PACKED acpi_rsdp {
    char signature[8];
    uint8_t checksum;
    char oem_id[6];
    uint8_t revision;
    uint32_t rsdt_address;
    uint32_t length; /* ACPI 1.0, and `checksum`, end before this */
    uint64_t xsdt_address;
    uint8_t extended_checksum, reserved[3];
};

struct PACKED acpi_header {
    char signature[4];
    uint32_t length;
    uint8_t revision, checksum;
    char oem_id[6], oem_table_id[8];
    uint32_t oem_revision;
    char creator_id[4];
    uint32_t creator_revision;
};

#define ACPI_SYSTEM_IO 1

/* The Generic Address Structure. */
struct PACKED acpi_register {
    uint8_t space_id, bit_width, bit_offset, access_size;
    uint64_t address;
};

#define FADT_WBINVD        BIT(0)
#define FADT_PROC_C1       BIT(2)
#define FADT_PWR_BUTTON    BIT(4) /* this one and the next two: not among the fixed hardware */
#define FADT_SLP_BUTTON    BIT(5)
#define FADT_FIX_RTC       BIT(6)
#define FADT_TMR_VAL_EXT   BIT(8)
#define FADT_RESET_REG_SUP BIT(10)
#define FADT_HEADLESS      BIT(12)

#define IAPC_LEGACY_DEVICES  BIT(0) /* bit 1 would say that there is an 8042 */
#define IAPC_VGA_NOT_PRESENT BIT(2)

#define FADT_NO_C2 101 /* latencies that mean "not supported" */
#define FADT_NO_C3 1001

struct PACKED acpi_fadt {
    uint32_t firmware_ctrl, dsdt;
    uint8_t reserved_1, preferred_pm_profile;
    uint16_t sci_int;
    uint32_t smi_cmd;
    uint8_t acpi_enable, acpi_disable, s4bios_req, pstate_cnt;
    uint32_t pm1a_evt_blk, pm1b_evt_blk, pm1a_cnt_blk, pm1b_cnt_blk, pm2_cnt_blk, pm_tmr_blk;
    uint32_t gpe0_blk, gpe1_blk;
    uint8_t pm1_evt_len, pm1_cnt_len, pm2_cnt_len, pm_tmr_len, gpe0_blk_len, gpe1_blk_len;
    uint8_t gpe1_base, cst_cnt;
    uint16_t p_lvl2_lat, p_lvl3_lat, flush_size, flush_stride;
    uint8_t duty_offset, duty_width, day_alrm, mon_alrm, century;
    uint16_t iapc_boot_arch;
    uint8_t reserved_2;
    uint32_t flags;
    struct acpi_register reset_reg;
    uint8_t reset_value;
    uint16_t arm_boot_arch;
    uint8_t minor_version;
    uint64_t x_firmware_ctrl, x_dsdt;
    struct acpi_register x_pm1a_evt_blk, x_pm1b_evt_blk, x_pm1a_cnt_blk, x_pm1b_cnt_blk;
    struct acpi_register x_pm2_cnt_blk, x_pm_tmr_blk, x_gpe0_blk, x_gpe1_blk;
    struct acpi_register sleep_control_reg, sleep_status_reg;
    char hypervisor_vendor_identity[8];
};

/* This one has no standard header. */
struct PACKED acpi_facs {
    char signature[4];
    uint32_t length, hardware_signature, firmware_waking_vector, global_lock, flags;
    uint64_t x_firmware_waking_vector;
    uint8_t version, reserved[31];
};

#define MADT_PCAT_COMPAT    BIT(0)
#define MADT_ENABLED        BIT(0)
#define MADT_ALL_PROCESSORS 0xff
#define MADT_LEVEL_HIGH     0xd /* MPS INTI flags; 0 is as the bus has it */

enum madt_type {
    MADT_LOCAL_APIC = 0,
    MADT_IO_APIC = 1,
    MADT_OVERRIDE = 2,
    MADT_LOCAL_APIC_NMI = 4,
};

struct PACKED acpi_madt {
    uint32_t local_apic_address, flags;
};

struct PACKED madt_local_apic {
    uint8_t type, length, processor_uid, apic_id;
    uint32_t flags;
};

struct PACKED madt_io_apic {
    uint8_t type, length, id, reserved;
    uint32_t address, gsi_base;
};

struct PACKED madt_override {
    uint8_t type, length, bus, source;
    uint32_t gsi;
    uint16_t flags;
};

struct PACKED madt_local_apic_nmi {
    uint8_t type, length, processor_uid;
    uint16_t flags;
    uint8_t lint;
};

/* PCI Firmware Specification 3.2, section 4.1.2, with one range of buses. */
struct PACKED acpi_mcfg {
    uint64_t reserved_1, base_address;
    uint16_t segment;
    uint8_t start_bus, end_bus;
    uint32_t reserved_2;
};

#define SRAT_ENABLED BIT(0)

enum srat_type {
    SRAT_PROCESSOR = 0,
    SRAT_MEMORY = 1,
};

struct PACKED acpi_srat {
    uint32_t must_be_one;
    uint64_t reserved;
};

struct PACKED srat_processor {
    uint8_t type, length, domain_low, apic_id;
    uint32_t flags;
    uint8_t sapic_eid, domain_high[3];
    uint32_t clock_domain;
};

struct PACKED srat_memory {
    uint8_t type, length;
    uint32_t domain;
    uint16_t reserved_1;
    uint64_t base, size;
    uint32_t reserved_2, flags;
    uint64_t reserved_3;
};

#define SLIT_LOCAL_DISTANCE 10

/* With one node. */
struct PACKED acpi_slit {
    uint64_t localities;
    uint8_t distance;
};

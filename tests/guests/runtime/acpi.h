/* The firmware's tables, found once before guest_main(). */
#pragma once

#include "tests/guests/runtime/x86.h"

struct PACKED acpi_rsdp {
    char signature[8];
    uint8_t checksum;
    char oem_id[6];
    uint8_t revision;
    uint32_t rsdt_address, length;
    uint64_t xsdt_address;
    uint8_t extended_checksum, reserved[3];
};

struct PACKED acpi_header {
    char signature[4];
    uint32_t length;
    uint8_t revision, checksum;
    char oem_id[6], oem_table_id[8];
    uint32_t oem_revision, creator_id, creator_revision;
};

struct PACKED acpi_fadt {
    struct acpi_header header;
    uint32_t firmware_ctrl, dsdt;
    uint8_t reserved, preferred_pm_profile;
    uint16_t sci_int;
    uint32_t smi_cmd;
    uint8_t acpi_enable, acpi_disable, s4bios_req, pstate_cnt;
    uint32_t pm1a_evt_blk, pm1b_evt_blk, pm1a_cnt_blk, pm1b_cnt_blk, pm2_cnt_blk, pm_tmr_blk;
};

enum madt_type {
    MADT_LOCAL_APIC,
    MADT_IOAPIC,
    MADT_OVERRIDE
};

#define MADT_ENABLED BIT(0)

struct PACKED madt_entry {
    uint8_t type, length;
    union {
        struct PACKED {
            uint8_t processor_uid, apic_id;
            uint32_t flags;
        } cpu;
        struct PACKED {
            uint8_t id, reserved;
            uint32_t address, gsi_base;
        } ioapic;
        struct PACKED {
            uint8_t bus, source;
            uint32_t gsi;
            uint16_t flags;
        } override;
    };
};

extern const struct acpi_rsdp *acpi_rsdp;

void acpi_init(void);

/* The XSDT, or the RSDT of old firmware. */
const struct acpi_header *acpi_root(void);

/* These return NULL if there is no such table or entry. */
const struct acpi_header *acpi_table(unsigned index);
const void *acpi_find(const char *signature);
const struct madt_entry *acpi_madt_entry(enum madt_type type, unsigned index);

/* The IOAPIC pin of an ISA interrupt. */
unsigned acpi_isa_pin(unsigned irq);

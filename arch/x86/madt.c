/* ACPI 6.5, section 5.2.12. */
#include "arch/x86/madt.h"

#include "hv/x86/apic.h"

#define FIRST_ENTRY (sizeof(struct acpi_table) + 8)

#define CPU_ENABLED BIT(0)

#define INTI_POLARITY   BITS(1, 0)
#define INTI_TRIGGER    BITS(3, 2)
#define INTI_ACTIVE_LOW 3
#define INTI_LEVEL      3

enum entry_type {
    LOCAL_APIC = 0,
    IO_APIC = 1,
    SOURCE_OVERRIDE = 2,
    LOCAL_X2APIC = 9,
};

struct PACKED local_apic {
    struct acpi_entry entry;
    uint8_t processor_uid, apic_id;
    uint32_t flags;
};

struct PACKED local_x2apic {
    struct acpi_entry entry;
    uint16_t reserved;
    uint32_t x2apic_id, flags, processor_uid;
};

struct PACKED io_apic {
    struct acpi_entry entry;
    uint8_t id, reserved;
    uint32_t address, gsi_base;
};

struct PACKED source_override {
    struct acpi_entry entry;
    uint8_t bus, source;
    uint32_t gsi;
    uint16_t flags;
};

/* Firmware may list a CPU in both forms. */
static void add_cpu(struct madt_cpus *cpus, uint32_t apic_id)
{
    for (unsigned i = 0; i < MIN(cpus->count, MAX_CPUS); i++) {
        if (cpus->apic_ids[i] == apic_id)
            return;
    }
    if (cpus->count < MAX_CPUS)
        cpus->apic_ids[cpus->count] = apic_id;
    cpus->count++;
}

void madt_read_cpus(const struct acpi_table *madt, uint32_t boot_apic_id, struct madt_cpus *cpus)
{
    size_t offset = FIRST_ENTRY;

    cpus->count = 0;
    add_cpu(cpus, boot_apic_id);
    for (const struct acpi_entry *entry; (entry = acpi_next_entry(madt, &offset));) {
        const struct local_apic *narrow = acpi_entry_as(entry, LOCAL_APIC, sizeof(*narrow));
        const struct local_x2apic *wide = acpi_entry_as(entry, LOCAL_X2APIC, sizeof(*wide));

        if (narrow && (narrow->flags & CPU_ENABLED) && narrow->apic_id != XAPIC_BROADCAST)
            add_cpu(cpus, narrow->apic_id);
        if (wide && (wide->flags & CPU_ENABLED) && wide->x2apic_id != X2APIC_BROADCAST)
            add_cpu(cpus, wide->x2apic_id);
    }
}

bool madt_ioapic(const struct acpi_table *madt, unsigned index, struct madt_ioapic *ioapic)
{
    size_t offset = FIRST_ENTRY;

    for (const struct acpi_entry *entry; (entry = acpi_next_entry(madt, &offset));) {
        const struct io_apic *found = acpi_entry_as(entry, IO_APIC, sizeof(*found));

        if (found && index-- == 0) {
            *ioapic = (struct madt_ioapic){found->address, found->gsi_base};
            return true;
        }
    }
    return false;
}

struct madt_line madt_isa_line(const struct acpi_table *madt, uint8_t irq)
{
    size_t offset = FIRST_ENTRY;

    for (const struct acpi_entry *entry; (entry = acpi_next_entry(madt, &offset));) {
        const struct source_override *found = acpi_entry_as(entry, SOURCE_OVERRIDE, sizeof(*found));

        if (found && found->source == irq)
            return (struct madt_line){
                .gsi = found->gsi,
                .active_low = field_get(found->flags, INTI_POLARITY) == INTI_ACTIVE_LOW,
                .level = field_get(found->flags, INTI_TRIGGER) == INTI_LEVEL,
            };
    }
    return (struct madt_line){.gsi = irq};
}

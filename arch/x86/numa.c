/* ACPI 6.5, section 5.2.16. */
#include "arch/x86/numa.h"

#include "hv/lib/addr.h"
#include "hv/lib/log.h"

#define FIRST_ENTRY      (sizeof(struct acpi_table) + 12)
#define AFFINITY_ENABLED BIT(0)

enum entry_type {
    APIC_AFFINITY = 0,
    MEMORY_AFFINITY = 1,
    X2APIC_AFFINITY = 2,
};

struct PACKED apic_affinity {
    struct acpi_entry entry;
    uint8_t domain_low, apic_id;
    uint32_t flags;
    uint32_t eid_and_domain_high; /* the domain's bits 31:8, in place */
    uint32_t clock_domain;
};

struct PACKED memory_affinity {
    struct acpi_entry entry;
    uint32_t domain;
    uint16_t reserved;
    uint64_t base_address, length;
    uint32_t reserved_2, flags;
};

struct PACKED x2apic_affinity {
    struct acpi_entry entry;
    uint16_t reserved;
    uint32_t domain, x2apic_id, flags;
};

/* An entry of any of the three types. A CPU's has an empty range. */
struct affinity {
    uint32_t domain;
    bool is_cpu;
    uint32_t apic_id;
    uint64_t start, end;
};

/* False if the entry is disabled, or of another type. */
static bool decode(const struct acpi_table *srat, const struct acpi_entry *entry,
                   struct affinity *affinity)
{
    const struct apic_affinity *narrow = acpi_entry_as(entry, APIC_AFFINITY, sizeof(*narrow));
    const struct x2apic_affinity *wide = acpi_entry_as(entry, X2APIC_AFFINITY, sizeof(*wide));
    const struct memory_affinity *memory = acpi_entry_as(entry, MEMORY_AFFINITY, sizeof(*memory));
    /* Revision 1 has domains of one byte, and firmware left rubbish in the others. */
    uint32_t valid = srat->revision < 2 ? UINT8_MAX : UINT32_MAX;

    if (narrow) {
        uint32_t domain = (narrow->eid_and_domain_high & BITS(31, 8)) | narrow->domain_low;

        *affinity = (struct affinity){domain & valid, .is_cpu = true, .apic_id = narrow->apic_id};
        return narrow->flags & AFFINITY_ENABLED;
    }
    if (wide) {
        *affinity = (struct affinity){wide->domain, .is_cpu = true, .apic_id = wide->x2apic_id};
        return wide->flags & AFFINITY_ENABLED;
    }
    if (!memory)
        return false;

    uint64_t start = MIN(memory->base_address, RANGES_LIMIT);
    uint64_t end = start + MIN(memory->length, RANGES_LIMIT - start);

    *affinity = (struct affinity){memory->domain & valid, .start = align_up(start, PAGE_SIZE),
                                  .end = align_up(end, PAGE_SIZE)};
    return memory->flags & AFFINITY_ENABLED;
}

static bool next_affinity(const struct numa *numa, size_t *offset, struct affinity *affinity)
{
    for (const struct acpi_entry *entry; (entry = acpi_next_entry(numa->srat, offset));) {
        if (decode(numa->srat, entry, affinity))
            return true;
    }
    return false;
}

static bool is_present(const struct affinity *affinity, const struct madt_cpus *cpus,
                       const struct ranges *ram)
{
    for (unsigned i = 0; affinity->is_cpu && i < MIN(cpus->count, MAX_CPUS); i++) {
        if (cpus->apic_ids[i] == affinity->apic_id)
            return true;
    }
    return ranges_overlap(ram, affinity->start, affinity->end);
}

/* node_count if it is none. */
static unsigned find_domain(const struct numa *numa, uint32_t domain)
{
    unsigned node = 0;

    while (node < numa->node_count && numa->domains[node] != domain)
        node++;
    return node;
}

static bool add_domain(struct numa *numa, uint32_t domain)
{
    if (find_domain(numa, domain) < numa->node_count)
        return true;
    if (numa->node_count == MAX_NODES)
        return false;

    unsigned node = numa->node_count++;

    for (; node > 0 && numa->domains[node - 1] > domain; node--)
        numa->domains[node] = numa->domains[node - 1];
    numa->domains[node] = domain;
    return true;
}

void numa_init(struct numa *numa, const struct acpi_table *srat, const struct madt_cpus *cpus,
               const struct ranges *ram)
{
    struct affinity affinity;

    *numa = (struct numa){.srat = srat};
    for (size_t offset = FIRST_ENTRY; next_affinity(numa, &offset, &affinity);) {
        if (is_present(&affinity, cpus, ram) && !add_domain(numa, affinity.domain)) {
            log_message("this machine has more than %u nodes: treating it as one", MAX_NODES);
            *numa = (struct numa){0};
        }
    }
    numa->node_count = MAX(numa->node_count, 1);
}

static unsigned node_of_domain(const struct numa *numa, uint32_t domain)
{
    unsigned node = find_domain(numa, domain);

    return node < numa->node_count ? node : 0;
}

unsigned numa_node_of_cpu(const struct numa *numa, uint32_t apic_id)
{
    struct affinity affinity;

    for (size_t offset = FIRST_ENTRY; next_affinity(numa, &offset, &affinity);) {
        if (affinity.is_cpu && affinity.apic_id == apic_id)
            return node_of_domain(numa, affinity.domain);
    }
    return 0;
}

/* Where ranges overlap, the first in the table wins. */
unsigned numa_node_of_address(const struct numa *numa, uint64_t address, uint64_t *end)
{
    struct affinity affinity;

    *end = RANGES_LIMIT;
    for (size_t offset = FIRST_ENTRY; next_affinity(numa, &offset, &affinity);) {
        if (affinity.end <= MAX(address, affinity.start))
            continue;
        if (affinity.start <= address) {
            *end = MIN(*end, affinity.end);
            return node_of_domain(numa, affinity.domain);
        }
        *end = MIN(*end, affinity.start);
    }
    return 0;
}

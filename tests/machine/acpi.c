/* ACPI tables as servers have them and emulators do not. Offsets and sizes are the
 * specification's, written out, so that they check the parsers' structures. */
#include "arch/x86/fadt.h"
#include "arch/x86/numa.h"
#include "hv/lib/addr.h"
#include "tests/machine/check.h"

enum {
    ENABLED = 1,
    ONLINE_CAPABLE = 2,
    HOT_PLUGGABLE = 2,
    MADT_FIXED = 44,
    SRAT_FIXED = 48,
};

static struct blob blob;
static struct madt_cpus cpus;
static struct numa numa;
static struct ranges ram = {1, {{0, 8 * GIB}}};

static void begin(const char *signature, uint8_t revision, size_t fixed_size)
{
    memset(&blob, 0, sizeof(blob));
    blob_append(&blob, signature, 4);
    blob_set(&blob, 8, 1, revision);
    blob.size = fixed_size;
}

static uint8_t checksum(const uint8_t *bytes, size_t size)
{
    uint8_t sum = 0;

    while (size--)
        sum -= *bytes++;
    return sum;
}

static const struct acpi_table *finish(void)
{
    blob_set(&blob, 4, 4, blob.size);
    blob.bytes[9] += checksum(blob.bytes, blob.size);
    return (const void *)blob.bytes;
}

/* Returns the entry's offset. */
static size_t put_entry(uint8_t type, uint8_t length)
{
    blob_put(&blob, length, type | length << 8);
    return blob.size - length;
}

static void put_apic(uint8_t id, uint32_t flags)
{
    size_t at = put_entry(0, 8);

    blob_set(&blob, at + 3, 1, id);
    blob_set(&blob, at + 4, 4, flags);
}

static void put_x2apic(uint32_t id, uint32_t flags)
{
    size_t at = put_entry(9, 16);

    blob_set(&blob, at + 4, 4, id);
    blob_set(&blob, at + 8, 4, flags);
}

static void madt_gives_each_enabled_cpu_once_with_the_boot_cpu_first(void)
{
    begin("APIC", 5, MADT_FIXED);
    put_apic(4, ENABLED);
    put_apic(6, 0);
    put_apic(7, ONLINE_CAPABLE);
    put_apic(0xff, ENABLED);
    put_entry(0x7f, 13);
    put_apic(32, ENABLED);
    put_x2apic(4, ENABLED);
    put_x2apic(0x12345, ENABLED);
    put_x2apic(0x54321, 0);
    put_x2apic(UINT32_MAX, ENABLED);
    madt_read_cpus(finish(), 32, &cpus);
    CHECK_EQUAL(cpus.count, 3);
    CHECK(cpus.apic_ids[0] == 32 && cpus.apic_ids[1] == 4 && cpus.apic_ids[2] == 0x12345);
}

static void madt_is_read_up_to_a_broken_entry(void)
{
    begin("APIC", 5, MADT_FIXED);
    put_entry(0, 4); /* too short for its type */
    put_apic(1, ENABLED);
    put_apic(2, ENABLED);
    blob.size--;
    madt_read_cpus(finish(), 0, &cpus);
    CHECK(cpus.count == 2 && cpus.apic_ids[1] == 1);

    blob_set(&blob, MADT_FIXED + 1, 1, 0);
    madt_read_cpus(finish(), 0, &cpus);
    CHECK_EQUAL(cpus.count, 1);
}

static void madt_counts_cpus_beyond_the_limit(void)
{
    begin("APIC", 5, MADT_FIXED);
    for (unsigned i = 0; i < MAX_CPUS + 88; i++)
        put_x2apic(2 * i, ENABLED);
    madt_read_cpus(finish(), 0, &cpus);
    CHECK_EQUAL(cpus.count, MAX_CPUS + 88);
    CHECK_EQUAL(cpus.apic_ids[MAX_CPUS - 1], 2 * (MAX_CPUS - 1));
}

static void madt_gives_ioapics_and_overridden_lines(void)
{
    struct madt_ioapic ioapic = {0};

    begin("APIC", 5, MADT_FIXED);
    put_entry(1, 12);
    blob_append(&blob, "\1\14\0\0\0\x10\xc0\xfe\30\0\0\0", 12);
    blob_append(&blob, "\2\12\0\3\50\0\0\0\17\0", 10);

    struct madt_line moved = madt_isa_line(finish(), 3), plain = madt_isa_line(finish(), 4);

    CHECK(moved.gsi == 40 && moved.active_low && moved.level);
    CHECK(plain.gsi == 4 && !plain.active_low && !plain.level);
    CHECK(madt_ioapic(finish(), 1, &ioapic));
    CHECK(ioapic.address == 0xfec01000 && ioapic.first_gsi == 24);
    CHECK(!madt_ioapic(finish(), 2, &ioapic));
}

static void put_cpu_affinity(uint32_t id, uint32_t domain)
{
    size_t at = id < 0xff ? put_entry(0, 16) : put_entry(2, 24);

    if (id < 0xff) {
        blob_set(&blob, at + 2, 1, domain);
        blob_set(&blob, at + 3, 1, id);
        blob_set(&blob, at + 4, 4, ENABLED);
        blob_set(&blob, at + 9, 3, domain >> 8);
    } else {
        blob_set(&blob, at + 4, 4, domain);
        blob_set(&blob, at + 8, 4, id);
        blob_set(&blob, at + 12, 4, ENABLED);
    }
}

static void put_memory_affinity(uint64_t start, uint64_t size, uint32_t domain, uint32_t flags)
{
    size_t at = put_entry(1, 40);

    blob_set(&blob, at + 2, 4, domain);
    blob_set(&blob, at + 8, 8, start);
    blob_set(&blob, at + 16, 8, size);
    blob_set(&blob, at + 28, 4, flags);
}

static bool is_on_node(uint64_t address, unsigned node, uint64_t until)
{
    uint64_t end;

    return numa_node_of_address(&numa, address, &end) == node && end == until;
}

static void srat_gives_dense_nodes_for_what_is_present(void)
{
    cpus = (struct madt_cpus){3, {0, 300, 9}};
    begin("SRAT", 3, SRAT_FIXED);
    put_cpu_affinity(0, 0x107);
    put_cpu_affinity(300, 0x207); /* without memory */
    put_cpu_affinity(5, 1);       /* an empty socket */
    put_memory_affinity(0, 8 * GIB, 2, 0);
    put_memory_affinity(6 * GIB, 2 * GIB, 7, ENABLED); /* without CPUs */
    put_memory_affinity(GIB, 6 * GIB, 0x107, ENABLED);
    put_memory_affinity(64 * GIB, UINT64_MAX, 3, ENABLED | HOT_PLUGGABLE);
    numa_init(&numa, finish(), &cpus, &ram);

    CHECK_EQUAL(numa.node_count, 3);
    CHECK_EQUAL(numa_node_of_cpu(&numa, 0), 1);
    CHECK_EQUAL(numa_node_of_cpu(&numa, 300), 2);
    CHECK_EQUAL(numa_node_of_cpu(&numa, 9), 0);
    CHECK(is_on_node(0, 0, GIB));
    CHECK(is_on_node(GIB, 1, 6 * GIB));
    CHECK(is_on_node(6 * GIB, 0, 8 * GIB));
}

static void first_srat_revision_has_domains_of_one_byte(void)
{
    cpus = (struct madt_cpus){1, {0}};
    begin("SRAT", 1, SRAT_FIXED);
    put_cpu_affinity(0, 0xabcdef01);
    put_memory_affinity(0, GIB, 0x12345601, ENABLED);
    numa_init(&numa, finish(), &cpus, &ram);
    CHECK_EQUAL(numa.node_count, 1);
}

static void srat_with_too_many_nodes_gives_one(void)
{
    begin("SRAT", 3, SRAT_FIXED);
    for (unsigned i = 0; i < MAX_NODES; i++)
        put_memory_affinity(i * MIB, MIB, i, ENABLED);
    numa_init(&numa, finish(), &cpus, &ram);
    CHECK_EQUAL(numa.node_count, MAX_NODES);

    put_memory_affinity(GIB, MIB, MAX_NODES, ENABLED);
    numa_init(&numa, finish(), &cpus, &ram);
    CHECK(numa.node_count == 1 && is_on_node(MIB, 0, RANGES_LIMIT));
}

static void fadt_prefers_extended_fields_that_it_holds(void)
{
    struct fadt fadt;

    begin("FACP", 6, 276);
    blob_set(&blob, 40, 4, 0x1000);
    blob_set(&blob, 64, 4, 0x404);
    blob_set(&blob, 76, 4, 0x408);
    blob_set(&blob, 108, 1, 0x32);
    blob_set(&blob, 140, 8, 5 * GIB);
    blob_set(&blob, 172 + 4, 8, 0x9004); /* in memory space */
    blob_set(&blob, 208, 1, ACPI_SYSTEM_IO);
    blob_set(&blob, 208 + 4, 8, 0x1808);
    fadt_parse(&fadt, finish());
    CHECK(fadt.dsdt == 5 * GIB && fadt.pm_timer == 0x1808 && fadt.century == 0x32);
    CHECK(fadt.pm1_control[0] == 0x404 && !fadt.pm1_control[1]);

    blob.size = 116;
    fadt_parse(&fadt, finish());
    CHECK(fadt.dsdt == 0x1000 && fadt.pm_timer == 0x408);

    blob_set(&blob, 112, 4, BIT(20)); /* HW_REDUCED_ACPI */
    fadt_parse(&fadt, finish());
    CHECK(!fadt.pm_timer && !fadt.pm1_control[0]);
}

static void sleep_type_comes_from_a_whole_definition(void)
{
    static const char aml[] = "\x70_S5_\x12\4\2\0\0"                  /* a use of the name */
                              "\x08\\_S5_\x12\x48\0\2\x0b\7\0\x0a\5"; /* its definition */
    struct fadt fadt = {0};

    begin("DSDT", 2, sizeof(struct acpi_table));
    blob_append(&blob, aml, sizeof(aml) - 1);
    blob.size--;
    fadt_search_s5(&fadt, finish());
    CHECK(!fadt.has_s5);

    blob.size++;
    fadt_search_s5(&fadt, finish());
    CHECK(fadt.has_s5 && fadt.s5_type[0] == 7 && fadt.s5_type[1] == 5);
}

static void spcr_names_only_a_uart_at_a_port(void)
{
    begin("SPCR", 2, 80);
    blob_set(&blob, 44, 8, 0x2f8);
    CHECK_EQUAL(acpi_console_port(finish()), 0);
    blob_set(&blob, 40, 1, ACPI_SYSTEM_IO);
    CHECK_EQUAL(acpi_console_port(finish()), 0x2f8);
    blob.size = 51;
    CHECK_EQUAL(acpi_console_port(finish()), 0);
}

/* This replaces the firmware's root, so it runs after every test that reads the real tables. */
static void xsdt_is_searched_past_entries_that_lead_nowhere(void)
{
    static struct acpi_table wanted = {"TEST", .length = sizeof(wanted)};
    static struct acpi_table too_short = {"TEST", .length = 4};
    uint8_t rsdp[36] = {'R', 'S', 'D', ' ', 'P', 'T', 'R', ' ', [15] = 2, [20] = sizeof(rsdp)};
    uint64_t xsdt = hpa_of(blob.bytes).raw;

    begin("XSDT", 1, sizeof(struct acpi_table));
    blob_put(&blob, 8, 0);
    blob_put(&blob, 8, UINT64_MAX - 7);
    blob_put(&blob, 8, hpa_of(&too_short).raw);
    blob_put(&blob, 8, hpa_of(&wanted).raw); /* with a wrong checksum */
    finish();
    memcpy(&rsdp[24], &xsdt, sizeof(xsdt));
    rsdp[8] = checksum(rsdp, 20);
    rsdp[32] = checksum(rsdp, sizeof(rsdp));
    CHECK(acpi_locate(rsdp, sizeof(rsdp)));
    CHECK(acpi_find("TEST", 0) == &wanted);
    CHECK(!acpi_find("TEST", 1) && !acpi_find("APIC", 0));
}

const struct test acpi_tests[] = {
    TEST(madt_gives_each_enabled_cpu_once_with_the_boot_cpu_first),
    TEST(madt_is_read_up_to_a_broken_entry),
    TEST(madt_counts_cpus_beyond_the_limit),
    TEST(madt_gives_ioapics_and_overridden_lines),
    TEST(srat_gives_dense_nodes_for_what_is_present),
    TEST(first_srat_revision_has_domains_of_one_byte),
    TEST(srat_with_too_many_nodes_gives_one),
    TEST(fadt_prefers_extended_fields_that_it_holds),
    TEST(sleep_type_comes_from_a_whole_definition),
    TEST(spcr_names_only_a_uart_at_a_port),
    TEST(xsdt_is_searched_past_entries_that_lead_nowhere),
    {0},
};

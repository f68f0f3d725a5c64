/* The ACPI tables, as a guest finds them and as iasl reads them. Offsets are ACPI 6.3's. */
#include <stdio.h>
#include <string.h>

#include "tests/unit/loader/guest.h"

static void load(unsigned vcpus, uint64_t memory)
{
    guest_prepare(IMAGE_MULTIBOOT_32);
    guest.config.vcpus = vcpus;
    guest.config.memory = memory;
    guest_load();
}

static uint8_t byte_sum(uint64_t address, size_t size)
{
    uint8_t sum = 0;

    for (size_t i = 0; i < size; i++)
        sum += guest_number(address + i, 1);
    return sum;
}

static uint64_t length_of(uint64_t table)
{
    return guest_number(table + 4, 4);
}

static uint64_t find_rsdp(void)
{
    uint64_t address = 0xe0000;

    while (address < MIB && !guest_holds(address, "RSD PTR ", 8))
        address += 16;
    assert_true(address < MIB);
    return address;
}

/* Also checks that the RSDT and the XSDT agree. */
static uint64_t find_listed(const char *signature)
{
    uint64_t rsdt = guest_number(find_rsdp() + 16, 4), xsdt = guest_number(find_rsdp() + 24, 8);

    for (size_t i = 0; 36 + 8 * i < length_of(xsdt); i++) {
        uint64_t table = guest_number(xsdt + 36 + 8 * i, 8);

        assert_true(36 + 4 * i < length_of(rsdt));
        assert_int_equal(guest_number(rsdt + 36 + 4 * i, 4), table);
        if (guest_holds(table, signature, 4))
            return table;
    }
    fail_msg("there is no %s", signature);
    return 0;
}

static uint64_t find(const char *signature)
{
    if (!strcmp(signature, "RSDT"))
        return guest_number(find_rsdp() + 16, 4);
    if (!strcmp(signature, "XSDT"))
        return guest_number(find_rsdp() + 24, 8);
    if (!strcmp(signature, "FACS"))
        return guest_number(find_listed("FACP") + 36, 4);
    if (!strcmp(signature, "DSDT"))
        return guest_number(find_listed("FACP") + 40, 4);
    return find_listed(signature);
}

static const char *const signatures[] = {"RSDT", "XSDT", "FACP", "FACS", "DSDT",
                                         "APIC", "MCFG", "SRAT", "SLIT"};

static void tables_are_whole_and_in_reserved_memory_for_any_count_of_vcpus(void **state)
{
    (void)state;
    for (unsigned vcpus = 1; vcpus <= MAX_VCPUS; vcpus += 9) {
        load(vcpus, 8 * MIB);
        assert_int_equal(byte_sum(find_rsdp(), 20), 0);
        assert_int_equal(byte_sum(find_rsdp(), guest_number(find_rsdp() + 20, 4)), 0);
        assert_int_equal(guest_number(find_rsdp() + 15, 1), 2);
        for (size_t i = 0; i < ARRAY_SIZE(signatures); i++) {
            uint64_t table = find(signatures[i]);

            assert_true(guest_holds(table, signatures[i], 4));
            assert_in_range(table, 0x9fc00, MIB - length_of(table));
            if (!strcmp(signatures[i], "FACS"))
                assert_true(is_aligned(table, 64));
            else
                assert_int_equal(byte_sum(table, length_of(table)), 0);
        }
    }
}

static void fadt_has_xens_ports_and_spares_linux_its_probes(void **state)
{
    (void)state;
    load(1, 8 * MIB);

    uint64_t fadt = find("FACP");

    assert_int_equal(length_of(fadt), 276);
    assert_int_equal(guest_number(fadt + 46, 6), 9); /* the SCI, and no SMI command port */
    assert_int_equal(guest_number(fadt + 56, 4), 0xb000);
    assert_int_equal(guest_number(fadt + 64, 4), 0xb004);
    assert_int_equal(guest_number(fadt + 76, 4), 0xb008);
    assert_int_equal(guest_number(fadt + 88, 4), 0x04000204);
    assert_int_equal(guest_number(fadt + 108, 1), 0x32);
    assert_int_equal(guest_number(fadt + 109, 2), 5); /* no 8042, no VGA; an RTC, MSI */
    assert_int_equal(guest_number(fadt + 112, 4), 0x1575);
    assert_int_equal(guest_number(fadt + 116, 8), 0xcf901000801);
    assert_int_equal(guest_number(fadt + 128, 1), 6);
    assert_int_equal(guest_number(fadt + 140, 8), find("DSDT"));
    assert_int_equal(guest_number(fadt + 148, 8), 0xb00002002001);
    assert_int_equal(guest_number(fadt + 172, 8), 0xb00402001001);
    assert_int_equal(guest_number(fadt + 208, 8), 0xb00803002001);
}

static void madt_lists_even_apic_ids_and_the_wiring(void **state)
{
    static const uint8_t rest[] = {
        1, 12, 1,    0, 0, 0, 0xc0, 0xfe, 0,   0, 0, 0, /* the I/O APIC */
        2, 10, 0,    0, 2, 0, 0,    0,    0,   0,       /* IRQ 0 is on pin 2 */
        2, 10, 0,    9, 9, 0, 0,    0,    0xd, 0,       /* the SCI is level-triggered, high */
        4, 6,  0xff, 0, 0, 1,                           /* LINT1 is the NMI */
    };

    (void)state;
    load(MAX_VCPUS, 8 * MIB);

    uint64_t madt = find("APIC"), entry = madt + 44;

    assert_int_equal(guest_number(madt + 36, 8), 0x1fee00000);
    for (unsigned i = 0; i < MAX_VCPUS; i++, entry += 8)
        assert_true(guest_holds(entry, (uint8_t[]){0, 8, i, 2 * i, 1, 0, 0, 0}, 8));
    assert_true(guest_holds(entry, rest, sizeof(rest)));
    assert_int_equal(entry + sizeof(rest), madt + length_of(madt));
}

static void srat_puts_every_vcpu_and_all_ram_on_one_node(void **state)
{
    const uint64_t ranges[][2] = {{0, 3 * GIB}, {4 * GIB, 2 * MIB}};

    (void)state;
    load(3, 3 * GIB + 2 * MIB);

    uint64_t srat = find("SRAT"), entry = srat + 48;

    for (unsigned i = 0; i < 3; i++, entry += 16)
        assert_true(guest_holds(entry, (uint8_t[16]){0, 16, 0, 2 * i, 1}, 16));
    for (size_t i = 0; i < ARRAY_SIZE(ranges); i++, entry += 40) {
        assert_true(guest_holds(entry, (uint8_t[8]){1, 40}, 8));
        assert_true(guest_holds(entry + 8, ranges[i], sizeof(ranges[i])));
        assert_int_equal(guest_number(entry + 28, 4), 1);
    }
    assert_int_equal(entry, srat + length_of(srat));
    assert_true(guest_holds(find("SLIT") + 36, (uint8_t[9]){1, [8] = 10}, 9));
}

static void mcfg_has_one_bus(void **state)
{
    (void)state;
    load(1, 8 * MIB);
    assert_int_equal(length_of(find("MCFG")), 60);
    assert_true(guest_holds(find("MCFG") + 44, (uint64_t[]){0xe0000000, 0}, 16));
}

/* Has iasl disassemble a table and compile the result without a warning. Returns the source,
 * without blanks and // comments. */
static const char *disassemble(const char *signature)
{
    static char source[64 * KIB];
    uint8_t bytes[PAGE_SIZE];
    uint64_t table = find(signature);
    FILE *file = fopen("table.dat", "wb");

    assert_non_null(file);
    assert_int_equal(guest_read(guest.memory, gpa(table), bytes, sizeof(bytes)), STATUS_OK);
    assert_int_equal(fwrite(bytes, length_of(table), 1, file), 1);
    assert_int_equal(fclose(file), 0);
    file =
        popen("{ iasl -d table.dat && iasl -we table.dsl; } >table.log 2>&1 &&"
              "! grep -E 'Firmware (Warning|Error)|Incorrect|\\*\\*\\*\\*' table.log table.dsl &&"
              "sed -e 's,//.*,,' -e 's,/\\*.*\\*/,,' table.dsl | tr -d ' \\n'",
              "r");
    assert_non_null(file);
    source[fread(source, 1, sizeof(source) - 1, file)] = '\0';
    if (pclose(file))
        fail_msg("iasl, of acpica-tools, is missing or faults the %s: see table.log", signature);
    return source;
}

static void iasl_finds_no_fault_in_any_table(void **state)
{
    (void)state;
    load(MAX_VCPUS, 3 * GIB + 2 * MIB);
    for (size_t i = 0; i < ARRAY_SIZE(signatures); i++)
        assert_non_null(strstr(disassemble(signatures[i]), signatures[i]));
}

static void dsdt_describes_the_platform(void **state)
{
    (void)state;
    load(2, 8 * MIB);
    assert_string_equal(
        strstr(disassemble("DSDT"), "{Scope"),
        "{Scope(_SB){"
        "Device(PCI0){Name(_HID,EisaId(\"PNP0A03\"))Name(_UID,0x00)Name(_CRS,ResourceTemplate(){"
        "WordBusNumber(ResourceProducer,MinFixed,MaxFixed,PosDecode,"
        "0x0000,0x0000,0x0000,0x0000,0x0001,,,)"
        "IO(Decode16,0x0CF8,0x0CF8,0x01,0x08,)"
        "WordIO(ResourceProducer,MinFixed,MaxFixed,PosDecode,EntireRange,"
        "0x0000,0x0000,0x0CF7,0x0000,0x0CF8,,,,TypeStatic,DenseTranslation)"
        "WordIO(ResourceProducer,MinFixed,MaxFixed,PosDecode,EntireRange,"
        "0x0000,0x0D00,0xFFFF,0x0000,0xF300,,,,TypeStatic,DenseTranslation)"
        "DWordMemory(ResourceProducer,PosDecode,MinFixed,MaxFixed,NonCacheable,ReadWrite,"
        "0x00000000,0xC0000000,0xDFFFFFFF,0x00000000,0x20000000,,,,AddressRangeMemory,TypeStatic)"
        "})}"
        "Device(MRES){Name(_HID,EisaId(\"PNP0C02\"))Name(_CRS,ResourceTemplate(){"
        "Memory32Fixed(ReadWrite,0xE0000000,0x00100000,)})}"
        "Device(COM1){Name(_HID,EisaId(\"PNP0501\"))Name(_CRS,ResourceTemplate(){"
        "IO(Decode16,0x03F8,0x03F8,0x01,0x08,)IRQNoFlags(){4}})}"
        "Device(RTC){Name(_HID,EisaId(\"PNP0B00\"))Name(_CRS,ResourceTemplate(){"
        "IO(Decode16,0x0070,0x0070,0x01,0x02,)IRQNoFlags(){8}})}"
        "Device(C000){Name(_HID,\"ACPI0007\")Name(_UID,0x00)}"
        "Device(C001){Name(_HID,\"ACPI0007\")Name(_UID,0x01)}"
        "}Name(_S5,Package(0x04){0x00,0x00,0x00,0x00})}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tables_are_whole_and_in_reserved_memory_for_any_count_of_vcpus),
        cmocka_unit_test(fadt_has_xens_ports_and_spares_linux_its_probes),
        cmocka_unit_test(madt_lists_even_apic_ids_and_the_wiring),
        cmocka_unit_test(srat_puts_every_vcpu_and_all_ram_on_one_node),
        cmocka_unit_test(mcfg_has_one_bus),
        cmocka_unit_test(iasl_finds_no_fault_in_any_table),
        cmocka_unit_test(dsdt_describes_the_platform),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

/*
 * What a kernel finds at its entry: the boot protocol's information, RAM, ACPI and the other CPUs.
 * The command line says what to expect: `cpus=N mib=N`. For the system tests to judge, the guest
 * prints its protocol, its command line, its module and the date.
 */
#include "tests/guests/runtime/guest.h"

#define FRAME_SIZE     (2 * MIB)
#define LOW_RAM_LIMIT  (3 * GIB)
#define HIGH_RAM       (4 * GIB)
#define RSDP_V1_SIZE   20
#define XEN_PM1A_EVENT 0xb000
#define XEN_PM_TIMER   0xb008
#define UNCLAIMED_PORT 0x1230
#define TSC_HANDOVERS  20

#define RTC_DAY     0x07
#define RTC_MONTH   0x08
#define RTC_YEAR    0x09
#define RTC_CENTURY 0x32

static bool overlap(struct boot_range a, struct boot_range b)
{
    return a.size && b.size && a.start < b.start + b.size && b.start < a.start + a.size;
}

/* The type of the region that holds all of a range, or 0. */
static uint32_t type_of(struct boot_range range)
{
    for (unsigned i = 0; i < boot_info.region_count; i++) {
        const struct boot_region *region = &boot_info.regions[i];

        if (range.start >= region->start &&
            range.start + range.size <= region->start + region->size)
            return region->type;
    }
    return 0;
}

static uint64_t low_ram_size(void)
{
    uint64_t size = boot_number("mib", 0) * MIB;

    return size < LOW_RAM_LIMIT ? size : LOW_RAM_LIMIT;
}

static uint64_t high_ram_size(void)
{
    return boot_number("mib", 0) * MIB - low_ram_size();
}

static void memory_map_is_sorted_and_has_all_the_ram(void)
{
    uint64_t end = 0, total = 0;

    for (unsigned i = 0; i < boot_info.region_count; i++) {
        const struct boot_region *region = &boot_info.regions[i];

        EXPECT(region->start >= end);
        end = region->start + region->size;
        total += region->type == BOOT_REGION_RAM ? region->size : 0;
    }
    EXPECT_NEAR(total, low_ram_size() + high_ram_size() - MIB / 2, MIB / 2);
    EXPECT_EQ(boot_low_ram_end(), low_ram_size());
    if (high_ram_size())
        EXPECT_EQ(type_of((struct boot_range){HIGH_RAM, high_ram_size()}), BOOT_REGION_RAM);
}

static void loader_keeps_its_pieces_apart(void)
{
    struct boot_range image = {(uintptr_t)image_start, image_end - image_start};

    for (unsigned i = 0; i < boot_info.structure_count; i++)
        EXPECT(!overlap(boot_info.structures[i], image));
    for (unsigned m = 0; m < boot_info.module_count; m++) {
        struct boot_range module = boot_info.modules[m];

        EXPECT(module.start % PAGE_SIZE == 0 && !overlap(module, image));
        EXPECT_EQ(type_of(module), BOOT_REGION_RAM);
        for (unsigned i = 0; i < boot_info.structure_count; i++)
            EXPECT(!overlap(boot_info.structures[i], module));
    }
}

static uint8_t byte_sum(const void *start, size_t size)
{
    uint8_t sum = 0;

    for (size_t i = 0; i < size; i++)
        sum += ((const uint8_t *)start)[i];
    return sum;
}

static void check_table(const struct acpi_header *table)
{
    EXPECT_EQ(byte_sum(table, table->length), 0);
    EXPECT(type_of((struct boot_range){(uintptr_t)table, table->length}) > BOOT_REGION_RAM);
}

static void acpi_tables_are_whole_and_reserved(void)
{
    const struct acpi_fadt *fadt = acpi_find("FACP");

    EXPECT_EQ(byte_sum(acpi_rsdp, RSDP_V1_SIZE), 0);
    check_table(acpi_root());
    check_table(POINTER(fadt->dsdt));
    for (unsigned i = 0; acpi_table(i); i++)
        check_table(acpi_table(i));
}

static void acpi_describes_the_promised_platform(void)
{
    const struct acpi_fadt *fadt = acpi_find("FACP");

    EXPECT_EQ(byte_sum(acpi_rsdp, sizeof(*acpi_rsdp)), 0);
    EXPECT(memcmp(acpi_root()->signature, "XSDT", 4) == 0);
    EXPECT(acpi_find("MCFG") && acpi_find("SRAT") && acpi_find("SLIT"));
    EXPECT_EQ(fadt->pm1a_evt_blk, XEN_PM1A_EVENT);
    EXPECT_EQ(fadt->pm_tmr_blk, XEN_PM_TIMER);
    EXPECT_EQ(acpi_madt_entry(MADT_IOAPIC, 0)->ioapic.address, IOAPIC_ADDRESS);
    EXPECT_EQ(smp_count, boot_number("cpus", 0));
    for (unsigned cpu = 0; cpu < smp_count; cpu++)
        EXPECT_EQ(smp_apic_id(cpu), 2 * cpu);
}

static void other_cpus_start_in_real_mode_as_after_init(void)
{
    smp_start_all();
    for (unsigned cpu = 1; cpu < smp_count; cpu++) {
        struct smp_start_state state = smp_start_state(cpu);

        EXPECT_EQ(state.cr0 & ~(CR0_CD | CR0_NW), CR0_ET);
        EXPECT_EQ(state.edx, cpuid(CPUID_FEATURES, 0).eax);
        EXPECT_EQ(state.dr7, DR7_CLEAR);
    }
}

static void check_tsc_has_advanced(void)
{
    static _Atomic uint64_t latest;
    uint64_t earlier = latest;

    asm volatile("lfence" ::: "memory");
    latest = rdtsc();
    EXPECT(latest >= earlier);
}

static void tsc_never_goes_back_between_cpus(void)
{
    for (unsigned i = 0; i < TSC_HANDOVERS; i++)
        smp_call_each(check_tsc_has_advanced);
}

/* The first call writes its own address into the last word of each frame; the second checks. */
static void visit_frames(uint64_t start, uint64_t size, bool write)
{
    for (uint64_t end = start + FRAME_SIZE; end <= start + size; end += FRAME_SIZE) {
        volatile uint64_t *word = POINTER(end - sizeof(*word));

        if (write)
            *word = end;
        else if (!EXPECT_EQ(*word, end))
            return;
    }
}

static void every_frame_of_ram_is_its_own(void)
{
    visit_frames(0, low_ram_size(), true);
    visit_frames(HIGH_RAM, high_ram_size(), true);
    visit_frames(0, low_ram_size(), false);
    visit_frames(HIGH_RAM, high_ram_size(), false);
}

static uint32_t load(uint64_t address)
{
    uint32_t value;

    asm volatile("mov (%1), %0" : "=r"(value) : "r"(address) : "memory");
    return value;
}

static void nothing_lies_behind_ram_or_unclaimed_ports(void)
{
    EXPECT_EQ(load(low_ram_size()), UINT32_MAX);
    EXPECT_EQ(load(HIGH_RAM + high_ram_size()), UINT32_MAX);
    outl(UNCLAIMED_PORT, 0);
    EXPECT_EQ(inl(UNCLAIMED_PORT), UINT32_MAX);
}

static void print_module(struct boot_range module)
{
    printf("module ");
    for (size_t i = 0; i < module.size; i++)
        printf("%02x", ((const uint8_t *)POINTER(module.start))[i]);
    printf("\n");
}

int guest_main(void)
{
    printf("protocol %s\ncmdline <%s>\n", boot_info.protocol, boot_info.cmdline);
    for (unsigned i = 0; i < boot_info.module_count; i++)
        print_module(boot_info.modules[i]);
    printf("date %02x%02x-%02x-%02x\n", rtc_read(RTC_CENTURY), rtc_read(RTC_YEAR),
           rtc_read(RTC_MONTH), rtc_read(RTC_DAY));
    RUN(memory_map_is_sorted_and_has_all_the_ram);
    RUN(loader_keeps_its_pieces_apart);
    RUN(acpi_tables_are_whole_and_reserved);
    RUN(acpi_describes_the_promised_platform);
    RUN(other_cpus_start_in_real_mode_as_after_init);
    RUN(tsc_never_goes_back_between_cpus);
    RUN(every_frame_of_ram_is_its_own);
    RUN(nothing_lies_behind_ram_or_unclaimed_ports);
    return check_status();
}

/* What each kind of kernel finds at its entry point. Offsets are the specifications'. */
#include <elf.h>
#include <string.h>

#include "tests/unit/loader/guest.h"

#define INITRD_SIZE 5000
#define INITRD_AT   (64 * MIB - 2 * PAGE_SIZE)

static void expect_map(uint64_t address, uint64_t count, size_t stride)
{
    uint64_t memory = guest.config.memory;
    const uint64_t expected[][3] = {
        {0, 0x9fc00, 1},      {0x9fc00, 0x60400, 2},          {MIB, MIN(memory, 3 * GIB) - MIB, 1},
        {0xe0000000, MIB, 2}, {4 * GIB, memory - 3 * GIB, 1},
    };

    assert_int_equal(count, memory > 3 * GIB ? 5 : 4);
    for (size_t i = 0; i < MIN(count, ARRAY_SIZE(expected)); i++, address += stride) {
        assert_int_equal(guest_number(address, 8), expected[i][0]);
        assert_int_equal(guest_number(address + 8, 8), expected[i][1]);
        assert_int_equal(guest_number(address + 16, 4), expected[i][2]);
    }
}

/* The register and the GDT agree, so a kernel may load the selector again. */
static void expect_flat(enum segment_index index, uint64_t descriptor)
{
    const struct segment *segment = &guest.cpu.segment[index];

    assert_int_equal(segment->base, 0);
    assert_int_equal(segment->limit, UINT32_MAX);
    assert_int_equal(segment->attributes, descriptor >> 40 & 0xf0ff);
    assert_true(segment->selector + 7 <= guest.cpu.gdtr.limit);
    assert_int_equal(guest_number(guest.cpu.gdtr.base + segment->selector, 8), descriptor);
}

static void expect_segments(uint64_t code_descriptor)
{
    for (enum segment_index i = SEG_ES; i <= SEG_GS; i++)
        expect_flat(i, i == SEG_CS ? code_descriptor : 0x00cf93000000ffff);
    assert_int_equal(guest.cpu.segment[SEG_TR].attributes, 0x8b);
    assert_int_equal(guest.cpu.segment[SEG_TR].limit, 0x67);
    assert_int_equal(guest.cpu.idtr.limit, 0);
    assert_int_equal(guest.cpu.rflags, RFLAGS_FIXED);
}

static void expect_protected_mode(uint64_t entry)
{
    expect_segments(0x00cf9b000000ffff);
    assert_int_equal(guest.cpu.cr0, CR0_PE | CR0_ET);
    assert_int_equal(guest.cpu.cr4 | guest.cpu.efer, 0);
    assert_int_equal(guest.cpu.rip, entry);
}

static void expect_elf_segments(void)
{
    assert_true(guest_holds(ELF_CODE_ADDRESS, guest.image.bytes + ELF_CODE_OFFSET, ELF_CODE_SIZE));
    assert_true(guest_holds(ELF_DATA_ADDRESS, guest.image.bytes + ELF_DATA_OFFSET, ELF_DATA_SIZE));
    assert_int_equal(guest_number(ELF_DATA_ADDRESS + ELF_DATA_SIZE, 8), 0);
}

static void expect_initrd(uint64_t address, uint64_t size, uint64_t expected_address)
{
    assert_int_equal(address, expected_address);
    assert_int_equal(size, guest.config.initrd.size);
    assert_true(guest_holds(address, guest.config.initrd.bytes, size));
}

static uint64_t translate(uint64_t address)
{
    uint64_t entry = guest.cpu.cr3;

    for (unsigned shift = 39; shift >= 21; shift -= 9) {
        entry = guest_number((entry & BITS(51, 12)) + (address >> shift & 511) * 8, 8);
        assert_int_equal(entry & (BIT(63) | BIT(7) | BITS(1, 0)), shift == 21 ? 0x83 : 3);
    }
    return (entry & BITS(51, 21)) | (address & BITS(20, 0));
}

static uint64_t linux_param(size_t offset, size_t size)
{
    return guest_number(guest.cpu.gpr[RSI] + offset, size);
}

static uint64_t info_field(size_t offset, size_t size)
{
    return guest_number(guest.cpu.gpr[RBX] + offset, size);
}

static void bzimage_starts_in_long_mode_with_its_memory_mapped_one_to_one(void **state)
{
    (void)state;
    guest_prepare(IMAGE_BZIMAGE);
    guest_load();
    assert_true(guest_holds(BZ_ADDRESS, guest.image.bytes + BZ_CODE, IMAGE_SIZE - BZ_CODE));
    assert_int_equal(guest.cpu.rip, BZ_ADDRESS + 0x200);
    assert_int_equal(guest.cpu.cr0, CR0_PE | CR0_ET | CR0_PG);
    assert_int_equal(guest.cpu.cr4, CR4_PAE);
    assert_int_equal(guest.cpu.efer, EFER_LME | EFER_LMA);
    assert_int_equal(guest.cpu.segment[SEG_CS].selector, 0x10);
    assert_int_equal(guest.cpu.segment[SEG_DS].selector, 0x18);
    expect_segments(0x00af9b000000ffff);
    for (uint64_t address = guest.cpu.gpr[RSI]; address < GIB; address += MIB)
        assert_int_equal(translate(address), address);
}

static void bzimage_gets_its_header_back_with_the_loaders_fields(void **state)
{
    (void)state;
    guest_prepare(IMAGE_BZIMAGE);
    guest_add_initrd(INITRD_SIZE);
    image_set(&guest.image, BZ_SETUP_DATA, 0x1234, 8);
    image_set(&guest.image, 0x1ef, 0xff, 1);               /* the sentinel */
    image_set(&guest.image, 0x268, 0x1111111122222222, 8); /* the last field, and code */
    guest_load();
    assert_int_equal(linux_param(BZ_INIT_SIZE, 4), BZ_MEMORY);
    assert_int_equal(linux_param(0x268, 8), 0x22222222);
    assert_int_equal(linux_param(0x1ef, 1), 0);
    assert_int_equal(linux_param(BZ_SETUP_DATA, 8), 0);
    assert_int_equal(linux_param(0x210, 1), 0xff);
    assert_string_equal(guest_string(linux_param(0x228, 4)), "quiet");
    assert_true(guest_holds(linux_param(0x70, 8), "RSD PTR ", 8));
    expect_initrd(linux_param(0x218, 4), linux_param(0x21c, 4), INITRD_AT);
    expect_map(guest.cpu.gpr[RSI] + 0x2d0, linux_param(0x1e8, 1), 20);
}

static void bzimage_header_that_claims_too_much_spoils_nothing_else(void **state)
{
    (void)state;
    guest_prepare(IMAGE_BZIMAGE);
    image_set(&guest.image, BZ_JUMP_DISTANCE, 0xff, 1);
    memset(guest.image.bytes + 0x290, 0xff, 0x100);
    guest_load();
    assert_int_equal(linux_param(0x290, 8), 0);
}

static void bzimage_with_no_count_of_setup_sectors_has_four(void **state)
{
    (void)state;
    guest_prepare(IMAGE_BZIMAGE);
    image_set(&guest.image, BZ_SETUP_SECTS, 0, 1);
    image_set(&guest.image, BZ_SYSSIZE, 0x100, 4);
    guest_load();
    assert_true(guest_holds(BZ_ADDRESS, guest.image.bytes + 0xa00, 0x1000));
}

static void ram_beyond_3g_goes_on_at_4g_and_the_initrd_stays_within_reach(void **state)
{
    (void)state;
    guest_prepare(IMAGE_BZIMAGE);
    guest_add_initrd(PAGE_SIZE);
    guest.config.memory = 3 * GIB + 2 * MIB;
    guest_load();
    expect_map(guest.cpu.gpr[RSI] + 0x2d0, linux_param(0x1e8, 1), 20);
    expect_initrd(linux_param(0x218, 4), linux_param(0x21c, 4), 2 * GIB - PAGE_SIZE);
}

static void pvh_kernel_gets_a_start_info(void **state)
{
    (void)state;
    for (enum image_kind kind = IMAGE_PVH_64; kind <= IMAGE_PVH_32; kind++) {
        guest_prepare(kind);
        guest_add_initrd(INITRD_SIZE);
        guest_load();
        expect_elf_segments();
        expect_protected_mode(ELF_PVH_ENTRY);
        assert_int_equal(info_field(0, 8), 0x1336ec578); /* version 1 */
        assert_int_equal(info_field(12, 4), 1);
        expect_initrd(guest_number(info_field(16, 8), 8), guest_number(info_field(16, 8) + 8, 8),
                      INITRD_AT);
        assert_string_equal(guest_string(info_field(24, 8)), "quiet");
        assert_true(guest_holds(info_field(32, 8), "RSD PTR ", 8));
        expect_map(info_field(40, 8), info_field(48, 4), 24);
    }
}

static void multiboot_kernel_gets_its_information(void **state)
{
    (void)state;
    for (enum image_kind kind = IMAGE_MULTIBOOT_32; kind <= IMAGE_MULTIBOOT_64; kind++) {
        guest_prepare(kind);
        guest_add_initrd(INITRD_SIZE);
        guest_load();
        expect_elf_segments();
        expect_protected_mode(ELF_ENTRY);
        assert_int_equal(guest.cpu.gpr[RAX], 0x2badb002);
        assert_int_equal(info_field(0, 4), 0x24d);
        assert_int_equal(info_field(4, 4), 639);
        assert_int_equal(info_field(8, 4), 63 * 1024);
        assert_int_equal(info_field(20, 4), 1);

        uint64_t module = info_field(24, 4), start = guest_number(module, 4);

        expect_initrd(start, guest_number(module + 4, 4) - start, INITRD_AT);
        assert_string_equal(guest_string(guest_number(module + 8, 4)), "initrd");
        assert_int_equal(guest_number(info_field(48, 4), 4), 20);
        expect_map(info_field(48, 4) + 4, info_field(44, 4) / 24, 24);
        assert_string_equal(guest_string(info_field(64, 4)), "Transom");
    }
}

static void multiboot_command_line_starts_with_the_kernels_name_as_one_word(void **state)
{
    (void)state;
    guest_prepare(IMAGE_MULTIBOOT_32);
    guest.config.kernel.name = "/x86 tests/my apic.flat";
    guest_load();
    assert_string_equal(guest_string(info_field(16, 4)), "my_apic.flat quiet");
    guest.config.cmdline = "";
    guest_load();
    assert_string_equal(guest_string(info_field(16, 4)), "my_apic.flat");
}

static void longest_names_and_command_line_spoil_nothing(void **state)
{
    static char text[KERNEL_MAX_CMDLINE + 1];

    (void)state;
    memset(text, 'x', KERNEL_MAX_CMDLINE);
    guest_prepare(IMAGE_MULTIBOOT_32);
    guest_add_initrd(1);
    guest.config.kernel.name = guest.config.initrd.name = guest.config.cmdline = text;
    guest_load();
    assert_string_equal(strchr(guest_string(info_field(16, 4)), ' ') + 1, text);
    assert_int_equal(strlen(guest_string(guest_number(info_field(24, 4) + 8, 4))), 255);
    expect_map(info_field(48, 4) + 4, info_field(44, 4) / 24, 24);
    expect_protected_mode(ELF_ENTRY);
}

static void multiboot_header_with_addresses_needs_no_elf(void **state)
{
    (void)state;
    guest_prepare(IMAGE_MULTIBOOT_FLAT);
    for (int pass = 0; pass < 2; pass++) {
        guest_load();
        expect_protected_mode(ELF_ENTRY);
        assert_true(guest_holds(MIB, guest.image.bytes + FLAT_OFFSET, IMAGE_SIZE - FLAT_OFFSET));
        image_set(&guest.image, ELF_CODE_OFFSET + 20, 0, 8); /* the whole file, and no BSS */
    }
}

/* As kvm-unit-tests' real-mode test does. */
static void kernel_may_fill_all_of_conventional_memory(void **state)
{
    Elf32_Phdr *segments = (void *)(guest.image.bytes + sizeof(Elf32_Ehdr));
    static const uint8_t zeros[0x9fc00 - ELF_CODE_SIZE];

    (void)state;
    guest_prepare(IMAGE_MULTIBOOT_32);
    guest_add_initrd(MIB);
    guest.config.memory = 2 * MIB;
    segments[ELF_CODE].p_paddr = 0;
    segments[ELF_DATA] =
        (Elf32_Phdr){.p_type = PT_LOAD, .p_paddr = ELF_CODE_SIZE, .p_memsz = sizeof(zeros)};
    guest_load();
    expect_protected_mode(ELF_ENTRY - ELF_CODE_ADDRESS);
    assert_true(guest_holds(0, guest.image.bytes + ELF_CODE_OFFSET, ELF_CODE_SIZE));
    assert_true(guest_holds(ELF_CODE_SIZE, zeros, sizeof(zeros)));
    expect_initrd(guest_number(info_field(24, 4), 4), MIB, MIB);
}

static void kernel_without_an_initrd_is_told_so(void **state)
{
    (void)state;
    guest_prepare(IMAGE_BZIMAGE);
    guest_load();
    assert_int_equal(linux_param(0x218, 8), 0);
    guest_prepare(IMAGE_PVH_64);
    guest_load();
    assert_int_equal(info_field(12, 4), 0);
    guest_prepare(IMAGE_MULTIBOOT_32);
    guest_load();
    assert_int_equal(info_field(20, 4), 0);
}

static void each_step_copies_a_bounded_amount_and_only_the_last_sets_registers(void **state)
{
    const uint64_t size = 3 * MIB, address = 64 * MIB - size;
    struct loader loader = {0};
    uint64_t copied = 0;

    (void)state;
    guest_prepare(IMAGE_BZIMAGE);
    guest_add_initrd(size);
    guest_create();
    while (loader_step(&loader, &guest.config, guest.memory, &guest.cpu) == STATUS_BUSY) {
        uint64_t before = copied;

        while (copied < size && guest_number(address + copied, 8))
            copied += PAGE_SIZE;
        assert_in_range(copied - before, 0, 512 * KIB);
        assert_int_equal(guest.cpu.rip, 0);
    }
    expect_initrd(linux_param(0x218, 4), linux_param(0x21c, 4), address);
}

static void loader_fails_when_the_configuration_does_not_hold(void **state)
{
    struct loader loader = {0};
    enum status status;

    (void)state;
    guest_prepare(IMAGE_BZIMAGE);
    guest.config.memory = 8 * MIB;
    guest_create();
    assert_int_equal(loader_step(&loader, &guest.config, guest.memory, &guest.cpu), STATUS_INVALID);

    guest.config.memory = 64 * MIB; /* more than the RAM that it has */
    do
        status = loader_step(&loader, &guest.config, guest.memory, &guest.cpu);
    while (status == STATUS_BUSY);
    assert_int_equal(status, STATUS_BAD_ADDRESS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bzimage_starts_in_long_mode_with_its_memory_mapped_one_to_one),
        cmocka_unit_test(bzimage_gets_its_header_back_with_the_loaders_fields),
        cmocka_unit_test(bzimage_header_that_claims_too_much_spoils_nothing_else),
        cmocka_unit_test(bzimage_with_no_count_of_setup_sectors_has_four),
        cmocka_unit_test(ram_beyond_3g_goes_on_at_4g_and_the_initrd_stays_within_reach),
        cmocka_unit_test(pvh_kernel_gets_a_start_info),
        cmocka_unit_test(multiboot_kernel_gets_its_information),
        cmocka_unit_test(multiboot_command_line_starts_with_the_kernels_name_as_one_word),
        cmocka_unit_test(longest_names_and_command_line_spoil_nothing),
        cmocka_unit_test(multiboot_header_with_addresses_needs_no_elf),
        cmocka_unit_test(kernel_may_fill_all_of_conventional_memory),
        cmocka_unit_test(kernel_without_an_initrd_is_told_so),
        cmocka_unit_test(each_step_copies_a_bounded_amount_and_only_the_last_sets_registers),
        cmocka_unit_test(loader_fails_when_the_configuration_does_not_hold),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

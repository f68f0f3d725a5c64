/* Kernel files that are cut short, of the wrong kind, or hostile. */
#include <elf.h>
#include <sanitizer/asan_interface.h>
#include <string.h>

#include "tests/unit/loader/guest.h"

#define HEADER(field) offsetof(Elf64_Ehdr, field), sizeof(((Elf64_Ehdr *)0)->field)
#define SEGMENT(index, field)                                                                      \
    sizeof(Elf64_Ehdr) + (index) * sizeof(Elf64_Phdr) + offsetof(Elf64_Phdr, field), 8
#define FLAT_FIELD(index) ELF_CODE_OFFSET + 12 + 4 * (index), 4

static struct plan plan;
static char cause[CONFIG_MESSAGE_SIZE];

static const char *make_plan(void)
{
    struct text why = text_over(cause, sizeof(cause));

    cause[0] = '\0';
    return plan_make(&plan, &guest.config, &why.sink);
}

static void expect_refusal(const char *key, const char *words)
{
    const char *fault = make_plan();

    if (!fault || strcmp(fault, key) != 0 || !strstr(cause, words))
        fail_msg("expected \"%s\" about %s, got \"%s\"", words, key, cause);
}

static void every_format_is_told_by_its_content(void **state)
{
    static const enum kernel_protocol protocols[IMAGE_KINDS] = {KERNEL_BZIMAGE,   KERNEL_PVH,
                                                                KERNEL_PVH,       KERNEL_MULTIBOOT,
                                                                KERNEL_MULTIBOOT, KERNEL_MULTIBOOT};

    (void)state;
    for (enum image_kind kind = 0; kind < IMAGE_KINDS; kind++) {
        guest_prepare(kind);
        assert_null(make_plan());
        assert_int_equal(plan.kernel.protocol, protocols[kind]);
    }
}

static void multiboot_header_counts_before_a_pvh_note_but_only_where_it_belongs(void **state)
{
    static const size_t offsets[] = {8192 - 12, 8192 - 8, ELF_CODE_OFFSET + 2};

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(offsets); i++) {
        guest_prepare(IMAGE_PVH_64);
        image_set_multiboot_header(&guest.image, offsets[i], 0);
        assert_null(make_plan());
        assert_int_equal(plan.kernel.protocol, i == 0 ? KERNEL_MULTIBOOT : KERNEL_PVH);
    }
}

static void kernel_cut_at_any_length_is_called_truncated(void **state)
{
    (void)state;
    for (enum image_kind kind = 0; kind < IMAGE_KINDS; kind++) {
        guest_prepare(kind);
        for (size_t size = IMAGE_SIZE; size-- > 0;) {
            /* Nothing but its header tells a flat file from any other. */
            bool unknown =
                kind == IMAGE_MULTIBOOT_FLAT && size >= KIB && size < ELF_CODE_OFFSET + 12;

            ASAN_POISON_MEMORY_REGION(guest.image.bytes + size, 1);
            guest.config.kernel.size = size;
            expect_refusal("kernel", unknown ? "not a kernel" : "the file is truncated");
        }
        ASAN_UNPOISON_MEMORY_REGION(guest.image.bytes, IMAGE_SIZE);
    }
}

static void elf_without_section_headers_is_whole_with_its_last_segment(void **state)
{
    (void)state;
    guest_prepare(IMAGE_PVH_64);
    image_set(&guest.image, offsetof(Elf64_Ehdr, e_shoff), 0, 8);
    image_set(&guest.image, offsetof(Elf64_Ehdr, e_shnum), 0, 2);
    for (size_t size = 0; size < ELF_DATA_OFFSET + ELF_DATA_SIZE; size++) {
        guest.config.kernel.size = size;
        expect_refusal("kernel", "the file is truncated");
    }
    guest.config.kernel.size++;
    assert_null(make_plan());
}

static void each_bad_header_field_is_refused_with_its_cause(void **state)
{
    static const struct {
        enum image_kind kind;
        size_t offset, size;
        uint64_t value;
        const char *cause;
    } cases[] = {
        {IMAGE_BZIMAGE, 0x202, 1, 'h', "not a kernel"},
        {IMAGE_BZIMAGE, BZ_VERSION, 2, 0x020b, "older than 2.12"},
        {IMAGE_BZIMAGE, BZ_LOADFLAGS, 1, 0, "older than 2.12"},
        {IMAGE_BZIMAGE, BZ_XLOADFLAGS, 2, 0x7e, "no 64-bit entry point"},
        {IMAGE_BZIMAGE, BZ_SETUP_SECTS, 1, 0xff, "truncated"},
        {IMAGE_BZIMAGE, BZ_SYSSIZE, 4, 0x10000100, "above 1G"},
        {IMAGE_BZIMAGE, BZ_SYSSIZE, 4, 0x20, "entry point is outside"},
        {IMAGE_BZIMAGE, BZ_PREF_ADDRESS, 8, -PAGE_SIZE, "above 1G"},
        {IMAGE_BZIMAGE, BZ_PREF_ADDRESS, 8, 0, "between 639K and 1M"},
        {IMAGE_BZIMAGE, BZ_INIT_SIZE, 4, GIB - BZ_ADDRESS + 1, "above 1G"},
        {IMAGE_PVH_64, EI_CLASS, 1, 3, "another processor"},
        {IMAGE_PVH_64, EI_DATA, 1, ELFDATA2MSB, "another processor"},
        {IMAGE_PVH_64, HEADER(e_machine), EM_AARCH64, "another processor"},
        {IMAGE_PVH_64, HEADER(e_type), ET_REL, "not a linked executable"},
        {IMAGE_PVH_64, HEADER(e_phnum), 0xffff, "program headers"},
        {IMAGE_PVH_64, HEADER(e_phentsize), sizeof(Elf32_Phdr), "program headers"},
        {IMAGE_PVH_64, HEADER(e_phoff), -8, "truncated"},
        {IMAGE_PVH_64, HEADER(e_shoff), -8, "truncated"},
        {IMAGE_PVH_64, SEGMENT(ELF_DATA, p_offset), -8, "truncated"},
        {IMAGE_PVH_64, SEGMENT(ELF_DATA, p_memsz), 8, "larger in the file"},
        {IMAGE_PVH_64, SEGMENT(ELF_DATA, p_memsz), -MIB, "above 3G"},
        {IMAGE_PVH_64, SEGMENT(ELF_DATA, p_paddr), 3 * GIB - ELF_DATA_MEMORY + 1, "above 3G"},
        {IMAGE_PVH_64, SEGMENT(ELF_DATA, p_paddr), MIB + ELF_CODE_SIZE - 1, "overlap"},
        {IMAGE_PVH_64, SEGMENT(ELF_CODE, p_paddr), 0x9fc01 - ELF_CODE_SIZE, "between 639K and 1M"},
        {IMAGE_PVH_64, SEGMENT(ELF_CODE, p_paddr), MIB - 1, "between 639K and 1M"},
        {IMAGE_PVH_64, SEGMENT(ELF_NOTES, p_filesz), -1, "truncated"},
        {IMAGE_PVH_64, SEGMENT(ELF_NOTES, p_filesz), 47, "neither a PVH entry point"},
        {IMAGE_PVH_64, ELF_NOTES_OFFSET, 8, -1, "neither a PVH entry point"},
        {IMAGE_PVH_64, ELF_PVH_NOTE + 4, 4, 16, "neither a PVH entry point"},
        {IMAGE_PVH_64, ELF_PVH_NOTE + 8, 4, 17, "neither a PVH entry point"},
        {IMAGE_PVH_64, ELF_PVH_NOTE + 12, 1, 'Z', "neither a PVH entry point"},
        {IMAGE_PVH_64, ELF_PVH_NOTE + 20, 4, 1, "entry point is outside"},
        {IMAGE_MULTIBOOT_64, ELF_CODE_OFFSET + 8, 4, 0, "nor a Multiboot 1 header"},
        {IMAGE_MULTIBOOT_64, HEADER(e_entry), MIB + ELF_CODE_SIZE, "entry point is outside"},
        {IMAGE_MULTIBOOT_64, HEADER(e_phnum), 0, "entry point is outside"},
        {IMAGE_MULTIBOOT_64, EI_MAG0, 1, 0, "not an ELF file"},
        {IMAGE_MULTIBOOT_FLAT, FLAT_FIELD(0), MIB - 4, "contradict"},
        {IMAGE_MULTIBOOT_FLAT, FLAT_FIELD(0), MIB + ELF_CODE_OFFSET + 4, "contradict"},
        {IMAGE_MULTIBOOT_FLAT, FLAT_FIELD(2), MIB - 1, "contradict"},
        {IMAGE_MULTIBOOT_FLAT, FLAT_FIELD(3), MIB - 1, "contradict"},
        {IMAGE_MULTIBOOT_FLAT, FLAT_FIELD(3), MIB + 1, "larger in the file"},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        guest_prepare(cases[i].kind);
        image_set(&guest.image, cases[i].offset, cases[i].value, cases[i].size);
        expect_refusal("kernel", cases[i].cause);
    }
}

static void multiboot_kernel_that_needs_a_display_is_refused(void **state)
{
    (void)state;
    guest_prepare(IMAGE_MULTIBOOT_32);
    image_set_multiboot_header(&guest.image, ELF_CODE_OFFSET, 7);
    expect_refusal("kernel", "video mode");
}

static void sixteen_segments_load_and_seventeen_are_refused(void **state)
{
    Elf64_Ehdr *header = (void *)guest.image.bytes;
    Elf64_Phdr *segments = (void *)(header + 1);

    (void)state;
    guest_prepare(IMAGE_PVH_64);
    for (unsigned i = 3; i < 18; i++)
        segments[i] = (Elf64_Phdr){.p_type = PT_LOAD, .p_paddr = 8 * MIB + i, .p_memsz = 1};
    header->e_phnum = 17; /* with the notes */
    guest_load();
    header->e_phnum++;
    expect_refusal("kernel", "more than 16 segments");
}

static void initrd_named_as_the_kernel_is_pointed_out(void **state)
{
    static const char *const starts[] = {"\x1f\x8b\x08", "\3757zXZ", "\x28\xb5\x2f\xfd", "070701"};

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(starts); i++) {
        guest_prepare(IMAGE_PVH_64);
        memcpy(guest.image.bytes, starts[i], strlen(starts[i]));
        expect_refusal("kernel", "name it as the initrd");
    }
}

static void memory_is_enough_to_the_last_page(void **state)
{
    (void)state;
    guest_prepare(IMAGE_BZIMAGE);
    guest.config.memory = BZ_ADDRESS + BZ_MEMORY;
    assert_null(make_plan());
    guest.config.initrd.size = 1;
    expect_refusal("memory", "the kernel and the initrd alone takes 58M");
    guest.config.memory += 2 * MIB;
    guest.config.initrd.size = 2 * MIB;
    assert_null(make_plan());
    guest.config.initrd.size++;
    expect_refusal("memory", "takes 60M");
}

static void initrd_beyond_the_kernels_reach_is_not_blamed_on_the_memory(void **state)
{
    (void)state;
    guest_prepare(IMAGE_BZIMAGE);
    guest.config.memory = 16 * GIB;
    guest.config.initrd.size = 2 * GIB;
    expect_refusal("initrd", "leaves 1.9G for it");
    image_set(&guest.image, BZ_INITRD_ADDR_MAX, 0, 4);
    expect_refusal("initrd", "leaves 0B for it");
}

static void spoil_headers(uint64_t *seed)
{
    static const size_t starts[] = {0, 0x60, BZ_SETUP_SECTS - 1, ELF_NOTES_OFFSET, ELF_CODE_OFFSET};

    for (uint64_t count = 1 + random_below(seed, 3); count > 0; count--) {
        size_t size = BIT(random_below(seed, 4));
        size_t offset = starts[random_below(seed, ARRAY_SIZE(starts))] + random_below(seed, 0x80);
        uint64_t value = random_next(seed) >> random_below(seed, 64);

        image_set(&guest.image, align_down(offset, size), random_below(seed, 4) ? value : -value,
                  size);
    }
}

static void whatever_passes_the_check_with_random_headers_loads(void **state)
{
    uint64_t seed = 1;
    unsigned loaded = 0, rounds = 6000;

    (void)state;
    guest_prepare(IMAGE_BZIMAGE);
    guest_create();
    for (unsigned round = 0; round < rounds; round++) {
        struct loader loader = {0};
        enum status status = STATUS_BUSY;

        guest_prepare(round % IMAGE_KINDS);
        guest_add_initrd(100);
        spoil_headers(&seed);
        if (make_plan())
            continue;
        while (status == STATUS_BUSY)
            status = loader_step(&loader, &guest.config, guest.memory, &guest.cpu);
        assert_int_equal(status, STATUS_OK);
        assert_true(guest_holds(plan.initrd, guest.config.initrd.bytes, 100));
        for (unsigned i = 0; i < plan.kernel.part_count; i++) {
            const struct kernel_part *part = &plan.kernel.parts[i];

            assert_true(
                !part->file_size ||
                guest_holds(part->address, guest.image.bytes + part->offset, part->file_size));
        }
        loaded++;
    }
    assert_in_range(loaded, rounds / 10, rounds - rounds / 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_format_is_told_by_its_content),
        cmocka_unit_test(multiboot_header_counts_before_a_pvh_note_but_only_where_it_belongs),
        cmocka_unit_test(kernel_cut_at_any_length_is_called_truncated),
        cmocka_unit_test(elf_without_section_headers_is_whole_with_its_last_segment),
        cmocka_unit_test(each_bad_header_field_is_refused_with_its_cause),
        cmocka_unit_test(multiboot_kernel_that_needs_a_display_is_refused),
        cmocka_unit_test(sixteen_segments_load_and_seventeen_are_refused),
        cmocka_unit_test(initrd_named_as_the_kernel_is_pointed_out),
        cmocka_unit_test(memory_is_enough_to_the_last_page),
        cmocka_unit_test(initrd_beyond_the_kernels_reach_is_not_blamed_on_the_memory),
        cmocka_unit_test(whatever_passes_the_check_with_random_headers_loads),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

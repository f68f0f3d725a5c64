/* The boot loader's information. */
#include "boot/arguments.h"
#include "boot/multiboot2.h"
#include "hv/lib/addr.h"
#include "tests/machine/check.h"

enum {
    TAG_END = 0,
    TAG_COMMAND_LINE = 1,
    TAG_MODULE = 3,
    TAG_MEMORY_MAP = 6,
    AVAILABLE = 1,
    RESERVED = 2,
    WIDE_ENTRY = 32, /* longer than today's, as the specification allows */
};

static struct blob blob;
static struct multiboot2 info;

static void put_tag(uint32_t type, const void *body, size_t size)
{
    blob_put(&blob, 4, type);
    blob_put(&blob, 4, 8 + size);
    blob_append(&blob, body, size);
    blob_put(&blob, -size % 8, 0);
}

static void begin(const uint64_t (*entries)[3], size_t count)
{
    blob.size = 8;
    blob_put(&blob, 4, TAG_MEMORY_MAP);
    blob_put(&blob, 4, 16 + count * WIDE_ENTRY);
    blob_put(&blob, 8, WIDE_ENTRY);
    for (size_t i = 0; i < count; i++) {
        blob_append(&blob, entries[i], sizeof(entries[i]));
        blob_put(&blob, WIDE_ENTRY - sizeof(entries[i]), UINT64_MAX);
    }
}

static bool opens_with(const char *expected)
{
    put_tag(TAG_END, "", 0);
    blob_set(&blob, 0, 4, blob.size);

    const char *problem = multiboot2_open(&info, blob.bytes);

    return strcmp(problem ? problem : "", expected) == 0;
}

static void memory_map_may_be_unsorted_overlapping_and_unaligned(void)
{
    static const uint64_t entries[][3] = {
        {3 * MIB + 1, 1, RESERVED},
        {2 * MIB, 2 * MIB + 5, AVAILABLE},
        {MIB + 1, 2 * MIB, AVAILABLE},
        {5 * MIB, 0, AVAILABLE},
        {RANGES_LIMIT - MIB, UINT64_MAX, AVAILABLE},
    };
    static struct ranges ram;

    begin(entries, ARRAY_SIZE(entries));
    CHECK(opens_with(""));
    multiboot2_ram(&info, &ram);
    CHECK_EQUAL(ram.count, 3);
    CHECK(ram.at[0].start == MIB + PAGE_SIZE && ram.at[0].end == 3 * MIB);
    CHECK(ram.at[1].start == 3 * MIB + PAGE_SIZE && ram.at[1].end == 4 * MIB);
    CHECK(ram.at[2].start == RANGES_LIMIT - MIB && ram.at[2].end == RANGES_LIMIT);
}

static void modules_are_found_between_unknown_tags(void)
{
    struct multiboot2_module module = {.argument = ""};

    begin(NULL, 0);
    put_tag(TAG_MODULE, "\1\0\0\0\2\0\0\0first", 14);
    put_tag(99, "odd", 3);
    put_tag(TAG_MODULE, "\3\0\0\0\4\0\0\0second", 15);
    CHECK(opens_with(""));
    CHECK(multiboot2_module(&info, 1, &module));
    CHECK(module.start == 3 && module.end == 4 && strcmp(module.argument, "second") == 0);
    CHECK(!multiboot2_module(&info, 2, &module));
    CHECK_EQUAL(*multiboot2_command_line(&info), '\0');
}

static void broken_information_is_refused(void)
{
    begin(NULL, 0);
    put_tag(TAG_COMMAND_LINE, "abc", 3);
    CHECK(opens_with("the command line has no end"));

    begin(NULL, 0);
    put_tag(TAG_MODULE, "\2\0\0\0\1\0\0\0", 9);
    CHECK(opens_with("a module ends before it starts"));

    begin(NULL, 0);
    blob_set(&blob, 12, 4, 0);
    CHECK(opens_with("a tag has an impossible size"));

    begin(NULL, 0);
    blob_set(&blob, 16, 4, 0);
    CHECK(opens_with("the memory map's entries are too short"));

    blob.size = 8;
    CHECK(opens_with("there is no memory map"));
}

static void supervisor_port_is_decimal_or_hexadecimal(void)
{
    CHECK_EQUAL(arguments_parse("").supervisor, 0);
    CHECK_EQUAL(arguments_parse("  other supervisor=0xE9 ").supervisor, 0xe9);
    CHECK_EQUAL(arguments_parse("supervisor=1026").supervisor, 1026);
    CHECK_EQUAL(arguments_parse("supervisor=0x100e9").supervisor, 0);
    CHECK_EQUAL(arguments_parse("supervisor=e9").supervisor, 0);
}

static void module_names_are_percent_decoded(void)
{
    char name[5];

    CHECK(arguments_name_is("my%20vm%2flinux", "my vm/linux"));
    CHECK(arguments_name_is("100%x%2", "100%x%2"));
    CHECK(!arguments_name_is("linux", "linux2") && !arguments_name_is("linux2", "linux"));
    arguments_decode_name("%41%42cdef", name, sizeof(name));
    CHECK(strcmp(name, "ABcd") == 0);
}

const struct test boot_tests[] = {
    TEST(memory_map_may_be_unsorted_overlapping_and_unaligned),
    TEST(modules_are_found_between_unknown_tags),
    TEST(broken_information_is_refused),
    TEST(supervisor_port_is_decimal_or_hexadecimal),
    TEST(module_names_are_percent_decoded),
    {0},
};

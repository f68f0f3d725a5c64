/* The many ways to write one configuration. */
#include <string.h>
#include <uchar.h>

#include "tests/unit/config/rig.h"

#define CLEAN                                                                                      \
    "[host]\nconsole = com2\nmitigations = off\n\n"                                                \
    "[vm web]\nkernel = vmlinuz\ninitrd = initrd\ncmdline = a=1 b\nvcpus = 2\nmemory = 512M\n"

static const char canonical[] = "[host]\n"
                                "console = com2\n"
                                "mitigations = off\n"
                                "apicv   = on\n"
                                "vpid    = on\n"
                                "gigabyte_pages = on\n"
                                "x2apic  = on\n"
                                "pml     = on\n"
                                "vmcs_shadowing = on\n"
                                "poison  = off\n"
                                "\n"
                                "[vm web]\n"
                                "kernel  = vmlinuz\n"
                                "initrd  = initrd\n"
                                "cmdline = a=1 b\n"
                                "vcpus   = 2\n"
                                "memory  = 512M\n"
                                "weight  = 100\n"
                                "autostart = on\n";

static void expect_clean(const char *text)
{
    rig_accept("%s", text);
    assert_string_equal(rig_canonical(), canonical);
}

/* The clean text, with each `old` replaced. */
static const char *replaced(char old, const char *new)
{
    static char chars[KIB];
    struct text text = text_over(chars, sizeof(chars));

    for (const char *at = CLEAN; *at; at++)
        print(&text.sink, "%.*s", *at == old ? (int)strlen(new) : 1, *at == old ? new : at);
    return chars;
}

static void clean_file_sets_each_field(void **state)
{
    const struct vm_config *vm = rig_accept(CLEAN "weight = 7\nautostart = off\n");

    (void)state;
    assert_int_equal(rig.config.host.console, 2);
    assert_false(rig.config.host.mitigations);
    assert_int_equal(rig.config.vm_count, 1);
    assert_string_equal(vm->name, "web");
    assert_true(vm->valid);
    assert_non_null(vm->kernel.bytes);
    assert_int_equal(vm->initrd.size, 3 * MIB);
    assert_string_equal(vm->cmdline, "a=1 b");
    assert_int_equal(vm->vcpus, 2);
    assert_int_equal(vm->memory, 512 * MIB);
    assert_int_equal(vm->memory_line, 10);
    assert_int_equal(vm->weight, 7);
    assert_false(vm->autostart);
}

static void absent_keys_have_their_defaults(void **state)
{
    const struct vm_config *vm = rig_accept(VM);
    const struct host_config *host = &rig.config.host;

    (void)state;
    assert_int_equal(host->console, 1);
    assert_true(host->mitigations && host->apicv && host->vpid && host->gigabyte_pages &&
                host->x2apic && !host->poison);
    assert_null(vm->initrd.name);
    assert_string_equal(vm->cmdline, "console=ttyS0");
    assert_int_equal(vm->vcpus, 1);
    assert_int_equal(vm->memory, 256 * MIB);
    assert_int_equal(vm->memory_line, 1);
    assert_true(vm->autostart);
}

static void multiboot_kernel_has_no_arguments_unless_given_some(void **state)
{
    (void)state;
    assert_string_equal(rig_accept("[vm t]\nkernel = multiboot")->cmdline, "");
    assert_string_equal(rig_accept("[vm t]\ncmdline = x\nkernel = multiboot")->cmdline, "x");
}

static void file_with_no_settings_has_no_vms(void **state)
{
    static const char *const texts[] = {"", "\n", "\ufeff", "# nothing", "[host]"};

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        rig_accept("%s", texts[i]);
        assert_int_equal(rig.config.vm_count, 0);
    }
}

static void line_endings_make_no_difference(void **state)
{
    (void)state;
    expect_clean(CLEAN);
    expect_clean(replaced('\n', "\r\n"));
    expect_clean(replaced('\n', "\r"));
    expect_clean(CLEAN "\x1a");
    rig_load_bytes(CLEAN, strlen(CLEAN) - 1);
    assert_string_equal(rig_canonical(), canonical);
}

static void byte_order_mark_makes_no_difference(void **state)
{
    (void)state;
    expect_clean("\ufeff" CLEAN);
    expect_clean(replaced('[', "\ufeff[")); /* files that were joined */
}

static void utf16_of_either_byte_order_makes_no_difference(void **state)
{
    char16_t units[] = u"\ufeff" CLEAN "# \u20ac \U0001f600\r\n";

    (void)state;
    for (int order = 0; order < 2; order++) {
        for (size_t skip = 0; skip < 2; skip++) {
            rig_load_bytes(units + skip, (ARRAY_SIZE(units) - 1 - skip) * sizeof(units[0]));
            assert_string_equal(rig.messages, "");
            assert_string_equal(rig_canonical(), canonical);
        }
        for (size_t i = 0; i < ARRAY_SIZE(units); i++)
            units[i] = __builtin_bswap16(units[i]);
    }
}

static void utf16_values_become_utf8(void **state)
{
    static const char16_t units[] = u"" VM "cmdline = \u00e9\u20ac\U0001f600";

    (void)state;
    rig_load_bytes(units, sizeof(units) - sizeof(units[0]));
    assert_string_equal(rig.config.vms[0].cmdline, "\u00e9\u20ac\U0001f600");
}

static void letter_case_matters_only_in_names_and_text(void **state)
{
    (void)state;
    expect_clean("[HOST]\nConsole = COM2\nMITIGATIONS = Off\n[Vm web]\nKERNEL = vmlinuz\n"
                 "InitRD = initrd\nCMDLINE = a=1 b\nvCPUs = 2\nMemory = 512m\n");

    const struct vm_config *vm = rig_accept("[vm Web]\nkernel = vmlinuz-RT\ncmdline = ttyS0");

    assert_string_equal(vm->name, "Web");
    assert_string_equal(vm->kernel.name, "vmlinuz-RT");
    assert_string_equal(vm->cmdline, "ttyS0");
}

static void tabs_and_other_blanks_make_no_difference(void **state)
{
    (void)state;
    expect_clean(replaced('\n', " \t\n\t \n \t"));
    expect_clean(replaced(' ', "\u00a0"));
    expect_clean("[ host ]\nconsole=com2\nmitigations\t=\toff\n[\tvm\t web\t]\nkernel=vmlinuz\n"
                 "initrd\t\t= initrd\ncmdline=\ta=1 b\nvcpus =2\nmemory=512\tM\n");
}

static void quotes_make_no_difference(void **state)
{
    (void)state;
    expect_clean("[host]\nconsole = \"com2\"\nmitigations = 'off'\n[vm \"web\"]\n"
                 "kernel = \"vmlinuz\"\ninitrd = \u201cinitrd\u201d\ncmdline = \"a=1 b\"\n"
                 "\"vcpus\" = '2'\nmemory = \"512 M\"\n");
}

static void comments_make_no_difference(void **state)
{
    (void)state;
    expect_clean("# a = b\n; [vm x]\n[host] # it's = [this]\nconsole = com2;x\n"
                 "mitigations = \"off\" # \"on\"\n  #\n[vm web];\nkernel = vmlinuz # 6.1\n"
                 "initrd = 'initrd';\ncmdline = a=1 b\n#vcpus = 9\nvcpus = 2#\nmemory = 512M ; 1G");
}

static void file_name_may_hold_blanks_and_comment_marks(void **state)
{
    static const char *const cases[][2] = {
        {"vmlinuz 2", "vmlinuz 2"},
        {"vmlinuz#2;3 # old", "vmlinuz#2;3"},
        {"\"vmlinuz #2\" # old", "vmlinuz #2"},
        {"vmlinuz's=[1]", "vmlinuz's=[1]"},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_string_equal(rig_accept("[vm a]\nkernel = %s", cases[i][0])->kernel.name,
                            cases[i][1]);
}

static void cmdline_is_taken_as_typed(void **state)
{
    static const char *const texts[] = {
        "",
        "a # b ; c",
        "#first",
        "init=/bin/sh -- -c \"a; b\"",
        "\"a b\" \"c d\"",
        "x='1'  y=\\n\t%s [z]",
        "\"open",
        "caf\u00e9",
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        assert_string_equal(rig_accept(VM "cmdline = %s \r\n", texts[i])->cmdline, texts[i]);
}

static void sizes_are_read_in_every_spelling(void **state)
{
    static const char *const texts[] = {
        "512M",   "512 MB", "512MiB", "0.5G",    "512mb",      ".5 gib",
        "0.500G", "+512M",  "0512M",  "524288K", "536870912B", "0.00048828125T",
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
        assert_int_equal(rig_accept(VM "memory = %s", texts[i])->memory, 512 * MIB);
}

static void memory_rounds_up_to_whole_frames(void **state)
{
    (void)state;
    assert_int_equal(rig_accept(VM "memory = 127M")->memory, 128 * MIB);
    assert_int_equal(rig_accept(VM "memory = 1.9G")->memory, 1946 * MIB);
    assert_int_equal(rig_accept(VM "memory = 128.00000000000000000000001M")->memory, 130 * MIB);
    assert_int_equal(rig_accept(VM "memory = 16T")->memory, 16 * KIB * GIB);
}

static void switches_are_read_in_every_spelling(void **state)
{
    static const char *const words[] = {"off", "ON", "no", "Yes", "false", "true", "0", "1"};

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        assert_int_equal(rig_accept(VM "autostart = %s", words[i])->autostart, i % 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(clean_file_sets_each_field),
        cmocka_unit_test(absent_keys_have_their_defaults),
        cmocka_unit_test(multiboot_kernel_has_no_arguments_unless_given_some),
        cmocka_unit_test(file_with_no_settings_has_no_vms),
        cmocka_unit_test(line_endings_make_no_difference),
        cmocka_unit_test(byte_order_mark_makes_no_difference),
        cmocka_unit_test(utf16_of_either_byte_order_makes_no_difference),
        cmocka_unit_test(utf16_values_become_utf8),
        cmocka_unit_test(letter_case_matters_only_in_names_and_text),
        cmocka_unit_test(tabs_and_other_blanks_make_no_difference),
        cmocka_unit_test(quotes_make_no_difference),
        cmocka_unit_test(comments_make_no_difference),
        cmocka_unit_test(file_name_may_hold_blanks_and_comment_marks),
        cmocka_unit_test(cmdline_is_taken_as_typed),
        cmocka_unit_test(sizes_are_read_in_every_spelling),
        cmocka_unit_test(memory_rounds_up_to_whole_frames),
        cmocka_unit_test(switches_are_read_in_every_spelling),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* What is refused, in which words, and what stays usable. */
#include <string.h>

#include "tests/unit/config/rig.h"

#define AT_3     "lab.conf:3: vm \"web\": "
#define SECTIONS "; a section starts with [host] or [vm NAME]"

static char chars[MAX_CONFIG_SIZE + 2];

static void unknown_key_is_refused_with_a_hint(void **state)
{
    (void)state;
    rig_refuse(VM "memroy = 1G", AT_3 "unknown key \"memroy\"; did you mean \"memory\"?");
    rig_refuse(VM "vpid = on", AT_3 "unknown key \"vpid\"; it belongs in [host]");
    rig_refuse(VM "ram = 1G", AT_3 "unknown key \"ram\"; the keys are kernel, initrd, cmdline, "
                                   "vcpus, memory, weight, autostart");
    assert_false(rig.config.vms[0].valid);
}

static void repeated_key_is_refused_in_any_letter_case(void **state)
{
    (void)state;
    rig_refuse(VM "KERNEL = vmlinuz", AT_3 "repeated key \"kernel\"; keep this line or line 2");
}

static void bad_size_is_refused_with_its_cause(void **state)
{
    static const char *const cases[][2] = {
        {"512", "the size has no unit; add M or G, as in 512M"},
        {"0.5", "the size has no unit; add M or G, as in 512M"},
        {"1,5G", "a comma is ambiguous; write a size such as 1536M or 1.5G"},
        {"-1G", "write a size, such as 512M or 2G"},
        {"G", "write a size, such as 512M or 2G"},
        {"1 024M", "write one number and one of the units K, M, G and T, as in 512M"},
        {"0x200M", "write one number and one of the units K, M, G and T, as in 512M"},
        {"1G 512M", "write one number and one of the units K, M, G and T, as in 512M"},
        {"0M", "too little; write a size from 2M to 16T"},
        {"16.001T", "too much; write a size from 2M to 16T"},
        {"17179869185G", "too much; write a size from 2M to 16T"},          /* 2^64 + 1G */
        {"18446744073709551617G", "too much; write a size from 2M to 16T"}, /* 2^64 + 1 */
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct text text = text_over(chars, KIB), message = text_over(chars + KIB, KIB);

        print(&text.sink, VM "memory = %s", cases[i][0]);
        print(&message.sink, AT_3 "memory = %s: %s", cases[i][0], cases[i][1]);
        rig_refuse(text.chars, message.chars);
    }
}

static void other_bad_values_are_refused_with_what_would_do(void **state)
{
    (void)state;
    rig_refuse(VM "weight = 1.5", AT_3 "weight = 1.5: write a whole number from 1 to 10000");
    rig_refuse(VM "autostart = maybe", AT_3 "autostart = maybe: write on or off");
    rig_refuse(VM "vcpus = # two", AT_3 "vcpus has no value; give one, or remove the line");
    rig_refuse(VM "vcpus = \"2", AT_3 "vcpus = \"2: put quotes at both ends or at neither");
    rig_refuse(VM "cmdline = a\033b", AT_3 "cmdline has the control character 0x1b; remove it");
    rig_refuse(VM "cmdline: a=b",
               AT_3 "cannot read \"cmdline: a=b\"; write KEY = VALUE, or start a comment with #");
}

static void bad_host_value_leaves_the_default_and_the_vms(void **state)
{
    (void)state;
    rig_refuse("[host]\nconsole = com5\nmitigations = of\n" VM,
               "lab.conf:2: host: console = com5: write com1, com2, com3 or com4\n"
               "lab.conf:3: host: mitigations = of: write on or off");
    assert_int_equal(rig.config.host.console, 1);
    assert_true(rig.config.host.mitigations);
    assert_true(rig.config.vms[0].valid);
}

static void bad_header_is_refused_and_its_keys_go_nowhere(void **state)
{
    static const char *const cases[][2] = {
        {VM "[vn db]\nvcpus = 9", "lab.conf:3: unknown section \"[vn db]\"" SECTIONS},
        {VM "[vm db\nvcpus = 9", "lab.conf:3: malformed section header \"[vm db\"" SECTIONS},
        {VM "vm db]\nvcpus = 9", "lab.conf:3: malformed section header \"vm db]\"" SECTIONS},
        {"vcpus = 9\n" VM, "lab.conf:1: no section holds \"vcpus = 9\"" SECTIONS},
        {VM "[vm WEB]\nvcpus = 9",
         "lab.conf:3: vm \"WEB\": the name is repeated: [vm web] comes earlier; rename one"},
        {VM "[vm]\nvcpus = 9",
         "lab.conf:3: vm \"\": the name must be 1 to 31 letters, digits, '_', '.' or '-'"},
        {VM "[host a]\nvcpus = 9", "lab.conf:3: [host] takes no name; remove \"a\""},
        {"[host]\n" VM "[host]\nvcpus = 9",
         "lab.conf:4: [host] is repeated; move its keys to the one on line 1"},
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        rig_refuse(cases[i][0], cases[i][1]);
        assert_int_equal(rig.config.vm_count, 1);
        assert_true(rig.config.vms[0].valid);
        assert_int_equal(rig.config.vms[0].vcpus, 1);
    }
}

static void missing_truncated_or_wrong_kernel_is_refused_on_its_line(void **state)
{
    (void)state;
    rig_refuse("\n\n[vm web]", AT_3 "kernel is missing; add a line \"kernel = ...\"");
    rig_refuse("[vm web]\n\nkernel = gone\n\n", AT_3 "kernel = gone: no such file");
    rig_refuse("[vm web]\n\nkernel = empty\n\n", AT_3 "kernel = empty: the file is empty");
    rig_refuse("[vm web]\n\nkernel = cut\n\n",
               AT_3 "kernel = cut: the file is truncated; copy it again");
    rig_refuse("[vm web]\n\nkernel = initrd\n\n",
               AT_3 "kernel = initrd: it is not a kernel; use a bzImage, a PVH ELF file or a "
                    "Multiboot ELF file");
    rig_refuse(VM "initrd = gone", AT_3 "initrd = gone: no such file");
}

static void too_little_memory_is_refused_with_the_amount_needed(void **state)
{
    (void)state;
    rig_refuse(VM "memory = 54M\n\n",
               AT_3 "memory = 54M is too little: loading the kernel alone takes 56M");
    rig_refuse(VM "memory = 58M\ninitrd = initrd", AT_3
               "memory = 58M is too little: loading the kernel and the initrd alone takes 60M");
    assert_true(rig_accept(VM "memory = 60M\ninitrd = initrd")->valid);
}

static void all_mistakes_of_a_vm_are_reported_at_once(void **state)
{
    (void)state;
    rig_load(VM "vcpus = 0\nmemory = 2M\n[vm db]\nkernel = cut\nweight = 0");
    assert_int_equal(rig.config.error_count, 4);
}

static void refused_memory_is_not_also_called_too_little(void **state)
{
    (void)state;
    rig_refuse(VM "memory = 1\ninitrd = initrd-huge",
               AT_3 "memory = 1: the size has no unit; add M or G, as in 512M");
    rig_refuse("\n\n" VM "initrd = initrd-huge", AT_3
               "memory = 256M is too little: loading the kernel and the initrd alone takes 356M");
}

static void cmdline_longer_than_the_kernel_takes_is_refused(void **state)
{
    struct text text = text_over(chars, sizeof(chars));

    (void)state;
    assert_true(rig_accept(VM "cmdline = %02047d", 0)->valid);
    print(&text.sink, VM "cmdline = %02048d", 0);
    rig_refuse(chars, AT_3 "cmdline is too long: it has 2048 bytes, and this kernel takes 2047");
}

static void valid_vms_stay_usable_beside_a_bad_one(void **state)
{
    (void)state;
    rig_load("[vm a]\nkernel = vmlinuz\n[vm b]\nkernel = cut\n[vm c]\nkernel = multiboot\n");
    assert_int_equal(rig.config.vm_count, 3);
    assert_true(rig.config.vms[0].valid && !rig.config.vms[1].valid && rig.config.vms[2].valid);
    assert_null(strstr(rig_canonical(), "[vm b]"));
}

static void lines_are_counted_alike_with_any_line_ending(void **state)
{
    (void)state;
    rig_refuse("\ufeff[vm web]\r\n\r\nkernel = gone\r\n", AT_3 "kernel = gone: no such file");
    rig_refuse("[vm web]\r\rkernel = gone\r", AT_3 "kernel = gone: no such file");
}

static void file_may_have_one_mib_and_no_more(void **state)
{
    (void)state;
    memset(chars, '#', sizeof(chars));
    memcpy(chars, VM, strlen(VM));
    chars[MAX_CONFIG_SIZE + 1] = '\0';
    rig_refuse(chars, "lab.conf: the file is too large; the limit is 1 MiB");
    assert_int_equal(rig.config.vm_count, 0);
    rig_load_bytes(chars, MIB);
    assert_string_equal(rig.messages, "");
    assert_int_equal(rig.config.vm_count, 1);
}

static void sixty_fifth_vm_is_refused(void **state)
{
    struct text text = text_over(chars, sizeof(chars));

    (void)state;
    for (unsigned i = 1; i <= 65; i++)
        print(&text.sink, "[vm v%u]\nkernel = vmlinuz\n", i);
    rig_refuse(chars, "lab.conf:129: vm \"v65\": too many [vm] sections; the limit is 64");
    assert_int_equal(rig.config.vm_count, 64);
    assert_true(rig.config.vms[63].valid);
}

static void vm_may_have_one_to_sixty_four_vcpus(void **state)
{
    (void)state;
    assert_int_equal(rig_accept(VM "vcpus = 64")->vcpus, 64);
    rig_refuse(VM "vcpus = 65", AT_3 "vcpus = 65: write a whole number from 1 to 64");
    rig_refuse(VM "vcpus = 0", AT_3 "vcpus = 0: write a whole number from 1 to 64");
    rig_refuse(VM "vcpus = 4294967297",
               AT_3 "vcpus = 4294967297: write a whole number from 1 to 64");
}

static void name_may_have_thirty_one_characters(void **state)
{
    (void)state;
    assert_int_equal(strlen(rig_accept("[vm %031d]\nkernel = vmlinuz", 0)->name), 31);
    rig_load("[vm 01234567890123456789012345678901]\nkernel = vmlinuz");
    assert_non_null(strstr(rig.messages, "the name must be 1 to 31"));
    assert_int_equal(rig.config.vm_count, 0);
}

static void flood_of_errors_still_gives_each_vm_its_reason(void **state)
{
    struct text text = text_over(chars, sizeof(chars));

    (void)state;
    for (unsigned i = 0; i < 1000; i++)
        print(&text.sink, "junk\n");
    for (unsigned i = 1; i <= 64; i++)
        print(&text.sink, "[vm v%u]\nkernel = gone\njunk\n", i);
    rig_load(chars);
    assert_int_equal(rig.config.error_count, 1128);
    assert_non_null(strstr(rig.messages, "vm \"v64\": kernel = gone: no such file\n"
                                         "lab.conf: 1024 more errors are not shown"));
}

static void message_keeps_its_cause_and_sends_the_terminal_no_controls(void **state)
{
    struct text text = text_over(chars, sizeof(chars));

    (void)state;
    print(&text.sink, VM "\033[2J\x9b%05000d = 1", 0);
    rig_load(chars);
    assert_non_null(strstr(rig.messages, "unknown key \"?[2J?000"));
    assert_non_null(strstr(rig.messages, "weight, autostart"));
}

static void unreadable_encoding_is_named(void **state)
{
    (void)state;
    rig_load_bytes("\xff\xfe\0\0[\0\0\0", 8);
    assert_string_equal(rig.messages,
                        "lab.conf:1: the file is UTF-32, or not text; save it as UTF-8");
    rig_load_bytes("\xff\xfe[\0h", 5);
    assert_non_null(strstr(rig.messages, "ends within a character"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unknown_key_is_refused_with_a_hint),
        cmocka_unit_test(repeated_key_is_refused_in_any_letter_case),
        cmocka_unit_test(bad_size_is_refused_with_its_cause),
        cmocka_unit_test(other_bad_values_are_refused_with_what_would_do),
        cmocka_unit_test(bad_host_value_leaves_the_default_and_the_vms),
        cmocka_unit_test(bad_header_is_refused_and_its_keys_go_nowhere),
        cmocka_unit_test(missing_truncated_or_wrong_kernel_is_refused_on_its_line),
        cmocka_unit_test(too_little_memory_is_refused_with_the_amount_needed),
        cmocka_unit_test(all_mistakes_of_a_vm_are_reported_at_once),
        cmocka_unit_test(refused_memory_is_not_also_called_too_little),
        cmocka_unit_test(cmdline_longer_than_the_kernel_takes_is_refused),
        cmocka_unit_test(valid_vms_stay_usable_beside_a_bad_one),
        cmocka_unit_test(lines_are_counted_alike_with_any_line_ending),
        cmocka_unit_test(file_may_have_one_mib_and_no_more),
        cmocka_unit_test(sixty_fifth_vm_is_refused),
        cmocka_unit_test(vm_may_have_one_to_sixty_four_vcpus),
        cmocka_unit_test(name_may_have_thirty_one_characters),
        cmocka_unit_test(flood_of_errors_still_gives_each_vm_its_reason),
        cmocka_unit_test(message_keeps_its_cause_and_sends_the_terminal_no_controls),
        cmocka_unit_test(unreadable_encoding_is_named),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Seeded random files. */
#include <string.h>

#include "tests/unit/config/rig.h"

#define PICK(seed, table) (table)[random_below(seed, ARRAY_SIZE(table))]

static void print_noise(struct sink *out, uint64_t *seed)
{
    static const char *const pieces[] = {
        "a", "B", " ",  " ",      "\t",     "\"",     "\"",     "'",      "#",    ";",    "=",
        "[", "]", "\\", "\u201c", "\u201d", "\u2018", "\u2019", "\u00a0", "\xe9", "\xc2", "\ufeff",
    };

    for (uint64_t count = random_below(seed, 7); count > 0; count--)
        print(out, "%s", PICK(seed, pieces));
}

static void print_text_key(struct sink *out, uint64_t *seed, const char *key, const char *start)
{
    static const char *const quotes[][2] = {
        {"", ""}, {"\"", "\""}, {"'", "'"}, {"\u201c", "\u201d"}};
    const char *const *pair = PICK(seed, quotes);

    print(out, "%s = %s%s", key, pair[0], start);
    print_noise(out, seed);
    print(out, "%s\n", pair[1]);
}

static void print_random_config(struct sink *out, uint64_t *seed)
{
    static const char *const switches[] = {"mitigations",    "apicv",  "vpid",
                                           "gigabyte_pages", "x2apic", "poison"};

    print(out, "[host]\nconsole = com%lu\n", 1 + random_below(seed, 4));
    for (size_t i = 0; i < ARRAY_SIZE(switches); i++)
        print(out, "%s = %lu\n", switches[i], random_below(seed, 2));
    for (unsigned i = 0; i < 3; i++) {
        print(out, "[vm Guest-%u]\n", i);
        print_text_key(out, seed, "kernel", random_below(seed, 2) ? "vmlinuz" : "multiboot");
        if (random_below(seed, 2))
            print_text_key(out, seed, "initrd", "initrd");
        if (random_below(seed, 4))
            print_text_key(out, seed, "cmdline", "");
        print(out, "vcpus = %lu\n", 1 + random_below(seed, MAX_VCPUS));
        print(out, "memory = %lu", 60 + random_below(seed, 5000));
        print(out, ".%lu", random_below(seed, 3));
        print(out, "%c\n", "MG"[random_below(seed, 2)]);
        print(out, "weight = %lu\n", 1 + random_below(seed, 10000));
        print(out, "autostart = %lu\n", random_below(seed, 2));
    }
}

/* Every setting, without the help of config_print(). Returns the number of valid VMs. */
static unsigned describe(struct text text)
{
    const struct host_config *host = &rig.config.host;
    unsigned count = 0;

    print(&text.sink, "%u %d %d %d %d %d %d", host->console, host->mitigations, host->apicv,
          host->vpid, host->gigabyte_pages, host->x2apic, host->poison);
    for (const struct vm_config *vm = rig.config.vms; vm < rig.config.vms + MAX_VMS; vm++) {
        if (!vm->valid)
            continue;
        print(&text.sink, "\n%s <%s> <%s> <%s> %u %lu %u %d", vm->name, vm->kernel.name,
              vm->initrd.name ? vm->initrd.name : "", vm->cmdline, vm->vcpus, vm->memory,
              vm->weight, vm->autostart);
        count++;
    }
    return count;
}

static unsigned expect_round_trip(void)
{
    char before[4 * KIB], after[4 * KIB];
    unsigned count = describe(text_over(before, sizeof(before)));

    rig_accept("%s", rig_canonical());
    describe(text_over(after, sizeof(after)));
    assert_string_equal(before, after);
    return count;
}

static void canonical_form_parses_to_the_same_settings(void **state)
{
    uint64_t seed = 1;
    unsigned valid = 0, rounds = 3000;

    (void)state;
    for (unsigned round = 0; round < rounds; round++) {
        char chars[2 * KIB];
        struct text text = text_over(chars, sizeof(chars));

        print_random_config(&text.sink, &seed);
        rig_load(chars);
        valid += expect_round_trip();
    }
    assert_true(valid > rounds);
}

static void damaged_file_gives_printable_messages_and_sound_settings(void **state)
{
    uint64_t seed = 2;

    (void)state;
    for (unsigned round = 0; round < 3000; round++) {
        char chars[2 * KIB];
        struct text text = text_over(chars, sizeof(chars));

        print(&text.sink, "%s", round % 16 ? "" : "\xff\xfe");
        print_random_config(&text.sink, &seed);
        for (uint64_t count = random_below(&seed, 8); count > 0; count--)
            chars[random_below(&seed, text.length)] = random_next(&seed);
        rig_load_bytes(chars, random_below(&seed, text.length));
        assert_int_equal(rig.config.error_count == 0, rig.message_count == 0);
        for (const char *at = rig.messages; *at; at++)
            assert_true((uint8_t)*at >= ' ' || !strncmp(at, "\nlab.conf:", strlen("\nlab.conf:")));
        expect_round_trip();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(canonical_form_parses_to_the_same_settings),
        cmocka_unit_test(damaged_file_gives_printable_messages_and_sound_settings),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

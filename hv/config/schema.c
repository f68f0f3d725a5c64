/* The sections and keys of the configuration. A new key is a field in config.h, a row here and a
 * row in docs/configuration.md. Rows are in the order of the canonical form. */
#include "hv/config/parser.h"
#include "hv/loader/plan.h"

#define MAX_WEIGHT 10000
#define MAX_MEMORY (16 * KIB * GIB)

#define HOST(field) .name = #field, .offset = offsetof(struct host_config, field)
#define VM(field)   .name = #field, .offset = offsetof(struct vm_config, field)

static const char *const consoles[] = {"com1", "com2", "com3", "com4", NULL};

static const struct schema_key host_keys[] = {
    {HOST(console), &value_choice, .fallback = "com1", .least = 1, .choices = consoles},
    {HOST(mitigations), &value_switch, .fallback = "on"},
    {HOST(apicv), &value_switch, .fallback = "on"},
    {HOST(vpid), &value_switch, .fallback = "on"},
    {HOST(gigabyte_pages), &value_switch, .fallback = "on"},
    {HOST(x2apic), &value_switch, .fallback = "on"},
    {HOST(pml), &value_switch, .fallback = "on"},
    {HOST(vmcs_shadowing), &value_switch, .fallback = "on"},
    {HOST(poison), &value_switch, .fallback = "off"},
};

static const struct schema_key vm_keys[] = {
    {VM(kernel), &value_file, .required = true},
    {VM(initrd), &value_file, .required = false},
    {VM(cmdline), &value_text, .fallback = "console=ttyS0"},
    {VM(vcpus), &value_number, .fallback = "1", .least = 1, .most = MAX_VCPUS},
    {VM(memory), &value_memory, .fallback = "256M", .most = MAX_MEMORY},
    {VM(weight), &value_number, .fallback = "100", .least = 1, .most = MAX_WEIGHT},
    {VM(autostart), &value_switch, .fallback = "on"},
};

_Static_assert(MAX(ARRAY_SIZE(host_keys), ARRAY_SIZE(vm_keys)) <= SCHEMA_MAX_KEYS, "too many keys");

static void finish_vm(struct parser *parser, void *object)
{
    struct vm_config *vm = object;
    char chars[CONFIG_MESSAGE_SIZE];
    struct text why = text_over(chars, sizeof(chars));
    struct plan plan;

    vm->memory_line = parser_line_of(parser, "memory");
    if (!vm->kernel.name)
        return;

    const char *fault = plan_make(&plan, vm, &why.sink);

    if (fault && !parser_has_refused(parser, fault))
        report_error(parser, parser_line_of(parser, fault), "%s", chars);
    /* The default is for Linux. A Multiboot kernel would take it for an argument. */
    if (plan.kernel.protocol == KERNEL_MULTIBOOT &&
        parser_line_of(parser, "cmdline") == parser->section_line)
        vm->cmdline = "";
}

#define KEYS(table) .keys = (table), .key_count = ARRAY_SIZE(table)

/* Sections that have names, and fill `array` of struct config. */
#define NAMED(type, array, count, most)                                                            \
    .offset = offsetof(struct config, array), .count_offset = offsetof(struct config, count),      \
    .limit = (most), .stride = sizeof(type), .name_offset = offsetof(type, name),                  \
    .valid_offset = offsetof(type, valid)

const struct schema_section schema_sections[] = {
    {"host", KEYS(host_keys), .offset = offsetof(struct config, host)},
    {"vm", KEYS(vm_keys), NAMED(struct vm_config, vms, vm_count, MAX_VMS), .finish = finish_vm},
};

const size_t schema_section_count = ARRAY_SIZE(schema_sections);

_Static_assert(ARRAY_SIZE(schema_sections) <= SCHEMA_MAX_KINDS, "too many kinds of section");

/* The canonical form of a configuration. */
#include "hv/config/parser.h"

static void print_keys(struct sink *out, const struct schema_section *section, const char *object)
{
    for (const struct schema_key *key = section->keys; key < section->keys + section->key_count;
         key++)
        key->type->print(out, key, object + key->offset);
}

static void print_named(struct sink *out, const struct schema_section *section, const char *config)
{
    unsigned count = *(const unsigned *)(config + section->count_offset);

    for (unsigned i = 0; i < count; i++) {
        const char *object = config + section->offset + i * section->stride;

        if (!*(const bool *)(object + section->valid_offset))
            continue;
        print(out, "\n[%s %s]\n", section->kind, object + section->name_offset);
        print_keys(out, section, object);
    }
}

void config_print(const struct config *config, struct sink *out)
{
    for (size_t i = 0; i < schema_section_count; i++) {
        const struct schema_section *section = &schema_sections[i];

        if (schema_is_named(section)) {
            print_named(out, section, (const char *)config);
        } else {
            print(out, "%s[%s]\n", i ? "\n" : "", section->kind);
            print_keys(out, section, (const char *)config + section->offset);
        }
    }
}

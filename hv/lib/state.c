#include "hv/lib/state.h"

#include "hv/lib/string.h"

size_t state_size(const struct state_table *table)
{
    size_t size = 0;

    for (size_t i = 0; i < table->field_count; i++) {
        const struct state_field *field = &table->fields[i];

        size += field->count * (field->table ? state_size(field->table) : field->size);
    }
    return size;
}

uint8_t *state_save(const struct state_table *table, const void *object, uint8_t *to)
{
    for (size_t i = 0; i < table->field_count; i++) {
        const struct state_field *field = &table->fields[i];
        const uint8_t *element = (const uint8_t *)object + field->offset;

        if (!field->table) {
            memcpy(to, element, field->count * field->size);
            to += field->count * field->size;
            continue;
        }
        for (uint32_t n = 0; n < field->count; n++)
            to = state_save(field->table, element + n * field->size, to);
    }
    return to;
}

const uint8_t *state_restore(const struct state_table *table, void *object, const uint8_t *from)
{
    for (size_t i = 0; i < table->field_count; i++) {
        const struct state_field *field = &table->fields[i];
        uint8_t *element = (uint8_t *)object + field->offset;

        if (!field->table) {
            memcpy(element, from, field->count * field->size);
            from += field->count * field->size;
            continue;
        }
        for (uint32_t n = 0; n < field->count; n++)
            from = state_restore(field->table, element + n * field->size, from);
    }
    return from;
}

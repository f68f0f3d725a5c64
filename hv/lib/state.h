/* State tables: the one declaration of what a guest can see of an object.
 *
 * The code that owns an object lists its fields beside it. Saving, restoring and inspection all
 * walk that list. A field holds integers only, never a host pointer. */
#pragma once

#include "hv/lib/format.h"

struct state_table;

struct state_field {
    const char *name;
    uint32_t offset;
    uint32_t size;                   /* of one element */
    uint32_t count;                  /* of elements */
    const struct state_table *table; /* describes an element; NULL for an integer */
};

struct state_table {
    const char *name;
    const struct state_field *fields;
    size_t field_count;
};

#define STATE_MEMBER(type, member) (((type *)0)->member)
#define STATE_LENGTH(type, member) ARRAY_SIZE(STATE_MEMBER(type, member))

/* clang-format off */
#define STATE_STRUCT(type, member, table)                                                          \
    {#member, offsetof(type, member), sizeof(STATE_MEMBER(type, member)), 1, table}
#define STATE_STRUCTS(type, member, table)                                                         \
    {#member, offsetof(type, member), sizeof(STATE_MEMBER(type, member)[0]),                       \
     STATE_LENGTH(type, member), table}
#define STATE_INTEGER(type, member)  STATE_STRUCT(type, member, NULL)
#define STATE_INTEGERS(type, member) STATE_STRUCTS(type, member, NULL)
#define STATE_TABLE(name, fields)    {name, fields, ARRAY_SIZE(fields)}
/* clang-format on */

/* The saved form is the fields in the table's order, little-endian, with no padding. */
size_t state_size(const struct state_table *table);

/* Both return the position after the saved form. */
uint8_t *state_save(const struct state_table *table, const void *object, uint8_t *to);
const uint8_t *state_restore(const struct state_table *table, void *object, const uint8_t *from);

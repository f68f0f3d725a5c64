/* Writes JSON on one line, with the commas in their places. A `key` names a member of an object;
 * it is NULL in an array and for the outermost value. Closing that value ends the line. */
#pragma once

#include "hv/lib/format.h"

#define JSON_MAX_DEPTH 16

struct json {
    struct sink *out;
    unsigned depth;
    uint32_t arrays; /* bit n: the container at depth n is an array */
    bool needs_comma;
};

struct json json_over(struct sink *out);

void json_object(struct json *json, const char *key);
void json_array(struct json *json, const char *key);
/* Closes the innermost object or array. */
void json_end(struct json *json);

/* A NULL `value` is written as null. Bytes that are not UTF-8 become U+FFFD. */
void json_string(struct json *json, const char *key, const char *value);
void json_unsigned(struct json *json, const char *key, uint64_t value);
void json_signed(struct json *json, const char *key, int64_t value);
void json_bool(struct json *json, const char *key, bool value);

/* What the files of the parser share. schema.c says which sections and keys exist, value.c reads
 * and prints each type of value, parse.c walks the lines, and report.c words the errors. */
#pragma once

#include "hv/config/config.h"
#include "hv/config/span.h"

#define SCHEMA_MAX_KINDS 16 /* of section */
#define SCHEMA_MAX_KEYS  32 /* in one kind */

struct parser;
struct schema_key;

struct value_type {
    enum span_syntax syntax;
    /* Reports a bad value, and then leaves the field alone. `text` lasts as long as the field. */
    void (*parse)(struct parser *parser, const struct schema_key *key, const char *text,
                  void *field);
    /* Prints the whole line, or nothing for a value that is absent. */
    void (*print)(struct sink *out, const struct schema_key *key, const void *field);
};

extern const struct value_type value_switch; /* bool */
extern const struct value_type value_number; /* unsigned, from `least` to `most` */
extern const struct value_type value_choice; /* unsigned: `least` plus an index into `choices` */
extern const struct value_type value_memory; /* uint64_t: whole frames, up to `most` bytes */
extern const struct value_type value_text;   /* const char * */
extern const struct value_type value_file;   /* struct config_file */

struct schema_key {
    const char *name;
    size_t offset; /* of the field, in the section's structure */
    const struct value_type *type;
    const char *fallback; /* the default, as a file would give it; or NULL */
    uint64_t least, most;
    const char *const *choices; /* ends with NULL */
    bool required;
};

/* A kind of section. Offsets are into struct config, but for those of a section's own fields. */
struct schema_section {
    const char *kind;
    const struct schema_key *keys;
    size_t key_count;
    size_t offset; /* of its structure, or of the array of them */

    /* The rest is for kinds whose sections have names. */
    unsigned limit;
    size_t count_offset, stride;
    size_t name_offset, valid_offset; /* char[MAX_VM_NAME + 1] and bool */
    /* Checks the keys against each other, after the section's last line. */
    void (*finish)(struct parser *parser, void *object);
};

extern const struct schema_section schema_sections[];
extern const size_t schema_section_count;

static inline bool schema_is_named(const struct schema_section *section)
{
    return section->limit != 0;
}

struct parser {
    struct config *config;
    struct config_source *source;
    unsigned line;
    unsigned shown, hidden;                  /* errors */
    unsigned single_lines[SCHEMA_MAX_KINDS]; /* where each section without a name came */

    /* The section that is being read. It is NULL before the first, and within a refused one. */
    const struct schema_section *section;
    char *object;
    unsigned section_line;
    unsigned key_lines[SCHEMA_MAX_KEYS]; /* 0 for a key that has not come */
    bool key_refused[SCHEMA_MAX_KEYS];   /* its field still has the default */
};

/* The line of a key of the current section, or else that of its header. */
unsigned parser_line_of(const struct parser *parser, const char *key);
bool parser_has_refused(const struct parser *parser, const char *key);

/* Reports an error, and marks the current section as not valid. Line 0 is the whole file. */
PRINTF(3, 4) void report_error(struct parser *parser, unsigned line, const char *format, ...);

/* Says how many errors were left out, if any. */
void report_finish(struct parser *parser);

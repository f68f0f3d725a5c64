/* Walks the lines of a configuration: section headers, and keys with their values. */
#include "hv/config/encoding.h"
#include "hv/config/parser.h"
#include "hv/lib/string.h"

#define NEAR_ENOUGH 2 /* typing mistakes */
#define HINT_SIZE   200
#define DELETE      0x7f

static const struct schema_key *find_key(const struct schema_section *section, struct span name)
{
    for (size_t i = 0; i < section->key_count; i++) {
        if (span_equals(name, section->keys[i].name))
            return &section->keys[i];
    }
    return NULL;
}

static size_t index_of(const struct parser *parser, const char *key)
{
    return find_key(parser->section, span_of(key)) - parser->section->keys;
}

unsigned parser_line_of(const struct parser *parser, const char *key)
{
    unsigned line = parser->key_lines[index_of(parser, key)];

    return line ? line : parser->section_line;
}

bool parser_has_refused(const struct parser *parser, const char *key)
{
    return parser->key_refused[index_of(parser, key)];
}

static void print_header_form(struct sink *out, const struct schema_section *section)
{
    print(out, "[%s%s]", section->kind, schema_is_named(section) ? " NAME" : "");
}

/* Refuses a header, or the lack of one, and lists the headers that there are. */
static void refuse_header(struct parser *parser, const char *problem, struct span text)
{
    char chars[HINT_SIZE];
    struct text forms = text_over(chars, sizeof(chars));

    for (size_t i = 0; i < schema_section_count; i++) {
        if (i)
            print(&forms.sink, i + 1 < schema_section_count ? ", " : " or ");
        print_header_form(&forms.sink, &schema_sections[i]);
    }
    report_error(parser, parser->line, "%s \"%.*s\"; a section starts with %s", problem,
                 SPAN_SHOWN(text), chars);
}

static void set_defaults(struct parser *parser, const struct schema_section *section, char *object)
{
    for (size_t i = 0; i < section->key_count; i++) {
        const struct schema_key *key = &section->keys[i];

        if (key->fallback)
            key->type->parse(parser, key, key->fallback, object + key->offset);
    }
}

static void end_section(struct parser *parser)
{
    const struct schema_section *section = parser->section;

    if (!section)
        return;
    for (size_t i = 0; i < section->key_count; i++) {
        const char *name = section->keys[i].name;

        if (section->keys[i].required && !parser->key_lines[i])
            report_error(parser, parser->section_line, "%s is missing; add a line \"%s = ...\"",
                         name, name);
    }
    if (section->finish)
        section->finish(parser, parser->object);
    parser->section = NULL;
}

static bool is_valid_name(struct span name)
{
    for (const char *at = name.start; at < name.end; at++) {
        bool letter = (*at >= 'a' && *at <= 'z') || (*at >= 'A' && *at <= 'Z');

        if (!letter && !(*at >= '0' && *at <= '9') && *at != '_' && *at != '.' && *at != '-')
            return false;
    }
    return span_length(name) && span_length(name) <= MAX_VM_NAME;
}

/* The structure for a new section with a name, or NULL if the section is refused. */
static char *add_named(struct parser *parser, const struct schema_section *section,
                       struct span name)
{
    unsigned *count = (unsigned *)((char *)parser->config + section->count_offset);
    char *object = (char *)parser->config + section->offset;

    if (!span_unwrap(&name, SPAN_VERBATIM) || !is_valid_name(name)) {
        report_error(parser, parser->line,
                     "%s \"%.*s\": the name must be 1 to %u letters, digits, '_', '.' or '-'",
                     section->kind, SPAN_SHOWN(name), MAX_VM_NAME);
        return NULL;
    }
    for (unsigned i = 0; i < *count; i++, object += section->stride) {
        if (span_equals(name, object + section->name_offset)) {
            report_error(parser, parser->line,
                         "%s \"%.*s\": the name is repeated: [%s %s] comes earlier; rename one",
                         section->kind, SPAN_SHOWN(name), section->kind,
                         object + section->name_offset);
            return NULL;
        }
    }
    if (*count == section->limit) {
        report_error(parser, parser->line, "%s \"%.*s\": too many [%s] sections; the limit is %u",
                     section->kind, SPAN_SHOWN(name), section->kind, section->limit);
        return NULL;
    }
    ++*count;
    memcpy(object + section->name_offset, name.start, span_length(name));
    *(bool *)(object + section->valid_offset) = true;
    set_defaults(parser, section, object);
    return object;
}

/* The same for a kind of which there is one section. */
static char *open_single(struct parser *parser, const struct schema_section *section,
                         struct span name)
{
    unsigned *first_line = &parser->single_lines[section - schema_sections];

    if (span_length(name)) {
        report_error(parser, parser->line, "[%s] takes no name; remove \"%.*s\"", section->kind,
                     SPAN_SHOWN(name));
        return NULL;
    }
    if (*first_line) {
        report_error(parser, parser->line, "[%s] is repeated; move its keys to the one on line %u",
                     section->kind, *first_line);
        return NULL;
    }
    *first_line = parser->line;
    return (char *)parser->config + section->offset;
}

/* Even a bad header ends the section before it, which must not get the keys that follow. */
static void parse_header(struct parser *parser, struct span line)
{
    end_section(parser);
    parser->section_line = parser->line;
    memset(parser->key_lines, 0, sizeof(parser->key_lines));
    memset(parser->key_refused, 0, sizeof(parser->key_refused));

    if (!span_unwrap(&line, SPAN_WORD) || span_length(line) < 2 || line.start[0] != '[' ||
        line.end[-1] != ']') {
        refuse_header(parser, "malformed section header", line);
        return;
    }

    struct span inner = span_trim((struct span){line.start + 1, line.end - 1});
    struct span kind = {inner.start, span_find(inner, " \t")};
    struct span name = span_trim((struct span){kind.end, inner.end});

    for (size_t i = 0; i < schema_section_count; i++) {
        const struct schema_section *section = &schema_sections[i];

        if (!span_equals(kind, section->kind))
            continue;
        parser->object = schema_is_named(section) ? add_named(parser, section, name)
                                                  : open_single(parser, section, name);
        parser->section = parser->object ? section : NULL;
        return;
    }
    refuse_header(parser, "unknown section", line);
}

static void suggest_key(struct sink *out, const struct schema_section *section, struct span name)
{
    const struct schema_key *nearest = section->keys;

    for (size_t i = 0; i < schema_section_count; i++) {
        if (find_key(&schema_sections[i], name)) {
            print(out, "it belongs in ");
            print_header_form(out, &schema_sections[i]);
            return;
        }
    }
    for (size_t i = 1; i < section->key_count; i++) {
        if (span_distance(name, section->keys[i].name) < span_distance(name, nearest->name))
            nearest = &section->keys[i];
    }
    if (span_distance(name, nearest->name) <= NEAR_ENOUGH) {
        print(out, "did you mean \"%s\"?", nearest->name);
        return;
    }
    for (size_t i = 0; i < section->key_count; i++)
        print(out, "%s%s", i ? ", " : "the keys are ", section->keys[i].name);
}

/* The key that a line sets, or NULL if the line is refused. */
static const struct schema_key *claim_key(struct parser *parser, struct span name)
{
    const struct schema_key *key = find_key(parser->section, name);

    if (!key) {
        char chars[HINT_SIZE];
        struct text hint = text_over(chars, sizeof(chars));

        suggest_key(&hint.sink, parser->section, name);
        report_error(parser, parser->line, "unknown key \"%.*s\"; %s", SPAN_SHOWN(name), chars);
        return NULL;
    }

    unsigned *first_line = &parser->key_lines[key - parser->section->keys];

    if (*first_line) {
        report_error(parser, parser->line, "repeated key \"%s\"; keep this line or line %u",
                     key->name, *first_line);
        return NULL;
    }
    *first_line = parser->line;
    return key;
}

static const char *find_control(struct span span)
{
    for (const char *at = span.start; at < span.end; at++) {
        if (((uint8_t)*at < ' ' && *at != '\t') || *at == DELETE)
            return at;
    }
    return NULL;
}

/* The file's last byte may be a value's, so the value moves back, over the '=' at the latest. */
static const char *terminate(struct span value)
{
    char *text = (char *)value.start - 1;

    memmove(text, value.start, span_length(value));
    text[span_length(value)] = '\0';
    return text;
}

static void parse_value(struct parser *parser, const struct schema_key *key, struct span value)
{
    if (!span_unwrap(&value, key->type->syntax)) {
        report_error(parser, parser->line, "%s = %.*s: put quotes at both ends or at neither",
                     key->name, SPAN_SHOWN(value));
        return;
    }

    const char *control = find_control(value);

    if (control)
        report_error(parser, parser->line, "%s has the control character 0x%02x; remove it",
                     key->name, *control);
    else if (!span_length(value) && key->type->syntax != SPAN_VERBATIM)
        report_error(parser, parser->line, "%s has no value; give one, or remove the line",
                     key->name);
    else
        key->type->parse(parser, key, terminate(value), parser->object + key->offset);
}

static void parse_setting(struct parser *parser, struct span line)
{
    const char *equals = span_find(line, "=");
    struct span name = {line.start, equals};

    if (equals == line.end || !span_unwrap(&name, SPAN_VERBATIM) || !span_length(name) ||
        span_find(name, ":#;") != name.end) {
        report_error(parser, parser->line,
                     "cannot read \"%.*s\"; write KEY = VALUE, or start a comment with #",
                     SPAN_SHOWN(line));
        return;
    }

    const struct schema_key *key = claim_key(parser, name);
    unsigned errors = parser->config->error_count;

    if (!key)
        return;
    parse_value(parser, key, (struct span){equals + 1, line.end});
    parser->key_refused[key - parser->section->keys] = parser->config->error_count != errors;
}

static void parse_line(struct parser *parser, struct span line)
{
    line = span_trim(line);
    if (span_find(line, "#;") == line.start)
        return;
    if (line.start[0] == '[' || (line.end[-1] == ']' && span_find(line, "=") == line.end))
        parse_header(parser, line);
    else if (parser->section)
        parse_setting(parser, line);
    else if (!parser->section_line)
        refuse_header(parser, "no section holds", line);
}

static void parse_text(struct parser *parser, struct span text)
{
    while (text.start < text.end) {
        struct span line = {text.start, span_find(text, "\n")};

        text.start = line.end + (line.end < text.end);
        parser->line++;
        parse_line(parser, line);
    }
    end_section(parser);
}

void config_load(struct config *config, const char *name, char *text, size_t size,
                 struct config_source *source)
{
    struct parser parser = {.config = config, .source = source};

    memset(config, 0, sizeof(*config));
    config->name = name;
    for (size_t i = 0; i < schema_section_count; i++) {
        if (!schema_is_named(&schema_sections[i]))
            set_defaults(&parser, &schema_sections[i], (char *)config + schema_sections[i].offset);
    }
    if (size > MAX_CONFIG_SIZE) {
        report_error(&parser, 0, "the file is too large; the limit is %llu MiB",
                     MAX_CONFIG_SIZE / KIB / KIB);
        return;
    }

    const char *problem = encoding_normalize(text, &size);

    if (problem)
        report_error(&parser, 1, "%s", problem);
    else if (size)
        parse_text(&parser, (struct span){text, text + size});
    report_finish(&parser);
}

#include "hv/config/encoding.h"

#include "hv/lib/string.h"

#define ASCII_END         0x80
#define DOS_END_OF_FILE   0x1a
#define DELETE            0x7f
#define NO_BREAK_SPACE    0xa0 /* the first character after the C1 controls */
#define BYTE_ORDER_MARK   0xfeff
#define HIGH_SURROGATE    0xd800
#define LOW_SURROGATE     0xdc00
#define SURROGATE_BITS    BITS(9, 0)
#define FIRST_ASTRAL      0x10000
#define CONTINUATION      0x80 /* of a UTF-8 sequence */
#define CONTINUATION_BITS BITS(5, 0)

/* For UTF-8 sequences of 1 to 4 bytes. */
static const struct {
    uint8_t lead, lead_bits;
    uint32_t least;
} sequences[] = {{0, 0x7f, 0}, {0xc0, 0x1f, 0x80}, {0xe0, 0x0f, 0x800}, {0xf0, 0x07, 0x10000}};

/* Returns the length of the sequence, or 0 if it is broken. */
static size_t utf8_decode(const uint8_t *bytes, size_t size, uint32_t *code)
{
    for (size_t more = 0; more < MIN(ARRAY_SIZE(sequences), size); more++) {
        if ((bytes[0] & ~sequences[more].lead_bits) != sequences[more].lead)
            continue;
        *code = bytes[0] & sequences[more].lead_bits;
        for (size_t i = 1; i <= more; i++) {
            if ((bytes[i] & ~CONTINUATION_BITS) != CONTINUATION)
                return 0;
            *code = *code << 6 | (bytes[i] & CONTINUATION_BITS);
        }
        return *code >= sequences[more].least ? more + 1 : 0;
    }
    return 0;
}

/* Returns the length of the sequence, or 0 if it has no room. */
static size_t utf8_encode(uint8_t *bytes, size_t room, uint32_t code)
{
    size_t more = ARRAY_SIZE(sequences) - 1;

    while (code < sequences[more].least)
        more--;
    if (more >= room)
        return 0;
    for (size_t i = more; i > 0; i--, code >>= 6)
        bytes[i] = CONTINUATION | (code & CONTINUATION_BITS);
    bytes[0] = sequences[more].lead | code;
    return more + 1;
}

static uint32_t utf16_unit(const uint8_t *bytes, bool big_endian)
{
    return bytes[big_endian] | bytes[!big_endian] << 8;
}

/* Without a byte order mark, the first two characters tell: a configuration starts in ASCII. */
static bool is_utf16(const uint8_t *bytes, size_t size, bool big_endian)
{
    if (size < 4)
        return size == 2 && utf16_unit(bytes, big_endian) == BYTE_ORDER_MARK;

    uint32_t first = utf16_unit(bytes, big_endian), second = utf16_unit(bytes + 2, big_endian);

    return first == BYTE_ORDER_MARK || (first && first < ASCII_END && second < ASCII_END);
}

static const char *convert_utf16(uint8_t *bytes, size_t *size, bool big_endian)
{
    size_t in = 0, out = 0;

    if (*size % 2)
        return "the file is UTF-16 and ends within a character; save it as UTF-8";
    while (in < *size) {
        uint32_t code = utf16_unit(bytes + in, big_endian);

        in += 2;
        if (code == BYTE_ORDER_MARK)
            continue;
        if (code == 0)
            return "the file is UTF-32, or not text; save it as UTF-8";
        if ((code & ~SURROGATE_BITS) == HIGH_SURROGATE && in < *size) {
            uint32_t low = utf16_unit(bytes + in, big_endian);

            if ((low & ~SURROGATE_BITS) == LOW_SURROGATE) {
                code = FIRST_ASTRAL + ((code & SURROGATE_BITS) << 10 | (low & SURROGATE_BITS));
                in += 2;
            }
        }

        size_t length = utf8_encode(bytes + out, in - out, code);

        if (!length)
            return "the file is UTF-16 with too little ASCII to convert; save it as UTF-8";
        out += length;
    }
    *size = out;
    return NULL;
}

/* What a character stands for: itself, another, or nothing (0). */
static uint32_t plain_form(uint32_t code)
{
    static const struct {
        uint16_t first, last;
        char plain;
    } forms[] = {
        {'\r', '\r', '\n'},
        {NO_BREAK_SPACE, NO_BREAK_SPACE, ' '},
        {0x2000, 0x200a, ' '}, /* the typographic spaces */
        {0x200b, 0x200b, 0},   /* zero width space */
        {0x202f, 0x202f, ' '}, /* narrow no-break space */
        {0x3000, 0x3000, ' '}, /* ideographic space */
        {BYTE_ORDER_MARK, BYTE_ORDER_MARK, 0},
    };

    for (size_t i = 0; i < ARRAY_SIZE(forms) && code >= forms[i].first; i++) {
        if (code <= forms[i].last)
            return forms[i].plain;
    }
    return code;
}

static size_t simplify(uint8_t *bytes, size_t size)
{
    size_t out = 0;

    for (size_t in = 0, length; in < size; in += length) {
        uint32_t code;

        length = utf8_decode(bytes + in, size - in, &code);
        if (!length) { /* take it for Latin-1 */
            length = 1;
            code = bytes[in];
        }
        if (code == '\r' && in + 1 < size && bytes[in + 1] == '\n')
            continue;

        uint32_t plain = plain_form(code);

        if (plain == code) {
            for (size_t i = 0; i < length; i++)
                bytes[out++] = bytes[in + i];
        } else if (plain) {
            bytes[out++] = plain;
        }
    }
    return out;
}

const char *encoding_normalize(char *text, size_t *size)
{
    uint8_t *bytes = (uint8_t *)text;
    bool big_endian = is_utf16(bytes, *size, true);

    if (big_endian || is_utf16(bytes, *size, false)) {
        const char *problem = convert_utf16(bytes, size, big_endian);

        if (problem)
            return problem;
    }
    while (*size && (bytes[*size - 1] == DOS_END_OF_FILE || bytes[*size - 1] == '\0'))
        --*size;
    *size = simplify(bytes, *size);
    return NULL;
}

void encoding_make_printable(char *text)
{
    for (char *end = text + strlen(text); text < end;) {
        uint32_t code;
        size_t length = utf8_decode((uint8_t *)text, end - text, &code);

        if (length && code >= ' ' && (code < DELETE || code >= NO_BREAK_SPACE)) {
            text += length;
        } else {
            *text = *text == '\t' ? ' ' : '?';
            text++;
        }
    }
}

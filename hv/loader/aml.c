#include "hv/loader/aml.h"

#include "hv/lib/string.h"

enum opcode {
    NAME_OP = 0x08,
    BYTE_PREFIX = 0x0a,
    WORD_PREFIX = 0x0b,
    DWORD_PREFIX = 0x0c,
    STRING_PREFIX = 0x0d,
    SCOPE_OP = 0x10,
    BUFFER_OP = 0x11,
    PACKAGE_OP = 0x12,
    EXT_OP_PREFIX = 0x5b,
    DEVICE_OP = 0x82,
};

/* A small descriptor's tag includes its length; a large one's is followed by it. */
enum resource_tag {
    IRQ_TAG = 0x22,
    IO_TAG = 0x47,
    END_TAG = 0x79,
    MEMORY32_FIXED_TAG = 0x86,
    DWORD_SPACE_TAG = 0x87,
    WORD_SPACE_TAG = 0x88,
};

#define NAME_SIZE 4

/* Every PkgLength takes the form of two bytes, which is enough for all that fits a page. */
#define PKG_LENGTH_SIZE      2
#define PKG_LENGTH_TWO_BYTES BIT(6)
#define PKG_LENGTH_LOW       BITS(3, 0)
#define PKG_LENGTH_HIGH      BITS(15, 8)

#define PNP_VENDOR 0xd041 /* three letters of five bits, most significant byte first */

#define IO_DECODE_16      BIT(0)
#define MEMORY_WRITABLE   BIT(0)
#define SPACE_FIXED_ENDS  (BIT(2) | BIT(3))
#define SPACE_ENTIRE_IO   BITS(1, 0)
#define SPACE_FLAG_BYTES  3
#define FIXED_MEMORY_SIZE 9

static void put_byte(struct acpi_page *page, uint8_t byte)
{
    acpi_put(page, &byte, 1);
}

static size_t begin(struct acpi_page *page, enum opcode opcode)
{
    put_byte(page, opcode);
    acpi_put_number(page, 0, PKG_LENGTH_SIZE);
    return page->length - PKG_LENGTH_SIZE;
}

void aml_end(struct acpi_page *page, size_t start)
{
    size_t length = page->length - start;
    uint16_t encoded =
        PKG_LENGTH_TWO_BYTES | (length & PKG_LENGTH_LOW) | field_make(length >> 4, PKG_LENGTH_HIGH);

    memcpy(page->bytes + start, &encoded, PKG_LENGTH_SIZE);
}

size_t aml_scope(struct acpi_page *page, const char *name)
{
    size_t start = begin(page, SCOPE_OP);

    acpi_put(page, name, NAME_SIZE);
    return start;
}

size_t aml_device(struct acpi_page *page, const char *name)
{
    put_byte(page, EXT_OP_PREFIX);

    size_t start = begin(page, DEVICE_OP);

    acpi_put(page, name, NAME_SIZE);
    return start;
}

static void put_name(struct acpi_page *page, const char *name)
{
    put_byte(page, NAME_OP);
    acpi_put(page, name, NAME_SIZE);
}

size_t aml_name_package(struct acpi_page *page, const char *name, uint8_t element_count)
{
    put_name(page, name);

    size_t start = begin(page, PACKAGE_OP);

    put_byte(page, element_count);
    return start;
}

void aml_integer(struct acpi_page *page, uint32_t value)
{
    bool small = value <= UINT8_MAX;

    put_byte(page, small ? BYTE_PREFIX : DWORD_PREFIX);
    acpi_put_number(page, value, small ? sizeof(uint8_t) : sizeof(uint32_t));
}

void aml_name_integer(struct acpi_page *page, const char *name, uint32_t value)
{
    put_name(page, name);
    aml_integer(page, value);
}

void aml_name_string(struct acpi_page *page, const char *name, const char *text)
{
    put_name(page, name);
    put_byte(page, STRING_PREFIX);
    acpi_put(page, text, strlen(text) + 1);
}

uint32_t aml_pnp_id(uint16_t product)
{
    return PNP_VENDOR | (uint32_t)__builtin_bswap16(product) << 16;
}

size_t aml_resources(struct acpi_page *page)
{
    put_name(page, "_CRS");

    size_t start = begin(page, BUFFER_OP);

    put_byte(page, WORD_PREFIX);
    acpi_put_number(page, 0, sizeof(uint16_t)); /* the size of the buffer */
    return start;
}

void aml_end_resources(struct acpi_page *page, size_t start)
{
    size_t size_offset = start + PKG_LENGTH_SIZE + 1;

    put_byte(page, END_TAG);
    put_byte(page, 0); /* no checksum */

    uint16_t size = page->length - size_offset - sizeof(size);

    memcpy(page->bytes + size_offset, &size, sizeof(size));
    aml_end(page, start);
}

void aml_io(struct acpi_page *page, uint16_t port, uint8_t count)
{
    struct PACKED {
        uint8_t tag, information;
        uint16_t minimum, maximum;
        uint8_t alignment, length;
    } descriptor = {IO_TAG, IO_DECODE_16, port, port, 1, count};

    acpi_put(page, &descriptor, sizeof(descriptor));
}

void aml_irq(struct acpi_page *page, unsigned irq)
{
    put_byte(page, IRQ_TAG);
    acpi_put_number(page, BIT(irq), sizeof(uint16_t));
}

void aml_memory32_fixed(struct acpi_page *page, uint32_t address, uint32_t size)
{
    struct PACKED {
        uint8_t tag;
        uint16_t length;
        uint8_t information;
        uint32_t address, size;
    } descriptor = {MEMORY32_FIXED_TAG, FIXED_MEMORY_SIZE, MEMORY_WRITABLE, address, size};

    acpi_put(page, &descriptor, sizeof(descriptor));
}

void aml_window(struct acpi_page *page, enum aml_space space, uint32_t first, uint32_t last)
{
    static const uint8_t type_flags[] = {
        [AML_MEMORY] = MEMORY_WRITABLE, [AML_IO] = SPACE_ENTIRE_IO, [AML_BUS_NUMBERS] = 0};
    /* Granularity, minimum, maximum, translation offset and length. */
    const uint32_t fields[] = {0, first, last, 0, last - first + 1};
    size_t width = space == AML_MEMORY ? sizeof(uint32_t) : sizeof(uint16_t);

    put_byte(page, space == AML_MEMORY ? DWORD_SPACE_TAG : WORD_SPACE_TAG);
    acpi_put_number(page, SPACE_FLAG_BYTES + ARRAY_SIZE(fields) * width, sizeof(uint16_t));
    put_byte(page, space);
    put_byte(page, SPACE_FIXED_ENDS);
    put_byte(page, type_flags[space]);
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        acpi_put_number(page, fields[i], width);
}

/* Small kernel files of each format. They are written from the specifications and from <elf.h>,
 * and share no declaration with the loader. */
#pragma once

#include "hv/config/config.h"

#define IMAGE_SIZE (12 * KIB)

/* Offsets in a bzImage, and in the zero page. */
#define BZ_SETUP_SECTS     0x1f1
#define BZ_SYSSIZE         0x1f4
#define BZ_JUMP_DISTANCE   0x201
#define BZ_VERSION         0x206
#define BZ_LOADFLAGS       0x211
#define BZ_INITRD_ADDR_MAX 0x22c
#define BZ_XLOADFLAGS      0x236
#define BZ_CMDLINE_SIZE    0x238
#define BZ_SETUP_DATA      0x250
#define BZ_PREF_ADDRESS    0x258
#define BZ_INIT_SIZE       0x260
#define BZ_CODE            0x600

#define BZ_ADDRESS (16 * MIB)
#define BZ_MEMORY  (40 * MIB)

/* An ELF file has a code segment, a data segment with a BSS, and a segment of two notes. */
enum {
    ELF_CODE,
    ELF_DATA,
    ELF_NOTES
};

#define ELF_NOTES_OFFSET 0xf00
#define ELF_PVH_NOTE     (ELF_NOTES_OFFSET + 24)
#define ELF_CODE_OFFSET  0x1000 /* starts with the Multiboot header, if any */
#define ELF_DATA_OFFSET  0x2000
#define ELF_CODE_ADDRESS MIB
#define ELF_DATA_ADDRESS (3 * MIB)
#define ELF_CODE_SIZE    0x1000
#define ELF_DATA_SIZE    0x801
#define ELF_DATA_MEMORY  (2 * MIB)
#define ELF_ENTRY        (ELF_CODE_ADDRESS + 0x40)
#define ELF_PVH_ENTRY    (ELF_CODE_ADDRESS + 0x80)

/* A flat file loads from FLAT_OFFSET to its end, at ELF_CODE_ADDRESS. */
#define FLAT_OFFSET 0x800

enum image_kind {
    IMAGE_BZIMAGE,
    IMAGE_PVH_64,
    IMAGE_PVH_32,
    IMAGE_MULTIBOOT_32,
    IMAGE_MULTIBOOT_64,
    IMAGE_MULTIBOOT_FLAT,
    IMAGE_KINDS
};

struct image {
    _Alignas(8) uint8_t bytes[IMAGE_SIZE];
};

void image_make(struct image *image, enum image_kind kind);
void image_set(struct image *image, size_t offset, uint64_t value, size_t size);
void image_set_multiboot_header(struct image *image, size_t offset, uint32_t flags);

static inline struct config_file image_file(const struct image *image)
{
    return (struct config_file){"boot/kernel", 1, image->bytes, IMAGE_SIZE};
}

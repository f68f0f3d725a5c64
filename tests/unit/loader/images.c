#include "tests/unit/loader/images.h"

#include <elf.h>
#include <string.h>

#include "tests/unit/unit.h"

#define VIRTUAL_BASE 0xc0000000

void image_set(struct image *image, size_t offset, uint64_t value, size_t size)
{
    memcpy(image->bytes + offset, &value, size);
}

void image_set_multiboot_header(struct image *image, size_t offset, uint32_t flags)
{
    const uint32_t header[] = {0x1badb002, flags, -(0x1badb002 + flags)};

    memcpy(image->bytes + offset, header, sizeof(header));
}

static void make_bzimage(struct image *image)
{
    memset(image->bytes, 0, BZ_CODE);
    image_set(image, BZ_SETUP_SECTS, BZ_CODE / 512 - 1, 1);
    image_set(image, BZ_SYSSIZE, (IMAGE_SIZE - BZ_CODE) / 16, 4);
    image_set(image, BZ_JUMP_DISTANCE, 0x26c - 0x202, 1);
    image_set(image, 0x202, 0x53726448, 4);
    image_set(image, BZ_VERSION, 0x020f, 2);
    image_set(image, BZ_LOADFLAGS, 1, 1);
    image_set(image, BZ_INITRD_ADDR_MAX, 0x7fffffff, 4);
    image_set(image, BZ_XLOADFLAGS, 0x7f, 2);
    image_set(image, BZ_CMDLINE_SIZE, 2047, 4);
    image_set(image, BZ_PREF_ADDRESS, BZ_ADDRESS, 8);
    image_set(image, BZ_INIT_SIZE, BZ_MEMORY, 4);
}

#define LOAD(offset, address, file_size, memory_size)                                              \
    {                                                                                              \
        .p_type = PT_LOAD, .p_offset = (offset), .p_vaddr = VIRTUAL_BASE + (address),              \
        .p_paddr = (address), .p_filesz = (file_size), .p_memsz = (memory_size)                    \
    }

#define DEFINE_MAKE_ELF(bits, machine)                                                             \
    static void make_elf##bits(struct image *image)                                                \
    {                                                                                              \
        const Elf##bits##_Phdr segments[] = {                                                      \
            LOAD(ELF_CODE_OFFSET, ELF_CODE_ADDRESS, ELF_CODE_SIZE, ELF_CODE_SIZE),                 \
            LOAD(ELF_DATA_OFFSET, ELF_DATA_ADDRESS, ELF_DATA_SIZE, ELF_DATA_MEMORY),               \
            {.p_type = PT_NOTE, .p_offset = ELF_NOTES_OFFSET, .p_filesz = 48, .p_align = 4},       \
        };                                                                                         \
        const Elf##bits##_Ehdr header = {                                                          \
            .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS##bits, ELFDATA2LSB},          \
            .e_type = ET_EXEC,                                                                     \
            .e_machine = (machine),                                                                \
            .e_entry = VIRTUAL_BASE + ELF_ENTRY,                                                   \
            .e_phoff = sizeof(header),                                                             \
            .e_phentsize = sizeof(segments[0]),                                                    \
            .e_phnum = ARRAY_SIZE(segments),                                                       \
            .e_shoff = IMAGE_SIZE - sizeof(Elf##bits##_Shdr),                                      \
            .e_shentsize = sizeof(Elf##bits##_Shdr),                                               \
            .e_shnum = 1,                                                                          \
        };                                                                                         \
                                                                                                   \
        memset(image->bytes, 0, ELF_CODE_OFFSET);                                                  \
        memcpy(image->bytes, &header, sizeof(header));                                             \
        memcpy(image->bytes + sizeof(header), segments, sizeof(segments));                         \
    }

DEFINE_MAKE_ELF(32, EM_386)
DEFINE_MAKE_ELF(64, EM_X86_64)

/* The first note has PVH's type and another owner, and needs padding. */
static void add_pvh_note(struct image *image, uint32_t value_size)
{
    const struct {
        Elf32_Nhdr other;
        char other_name[8];
        uint32_t other_value;
        Elf32_Nhdr xen;
        char xen_name[4];
        uint64_t entry;
    } notes = {{6, 4, 18}, "Linux", 1, {4, value_size, 18}, "Xen", ELF_PVH_ENTRY};

    memcpy(image->bytes + ELF_NOTES_OFFSET, &notes, sizeof(notes));
}

static void make_flat(struct image *image)
{
    const uint32_t addresses[] = {ELF_CODE_ADDRESS + ELF_CODE_OFFSET - FLAT_OFFSET,
                                  ELF_CODE_ADDRESS, ELF_CODE_ADDRESS + IMAGE_SIZE - FLAT_OFFSET,
                                  ELF_DATA_ADDRESS + ELF_DATA_MEMORY, ELF_ENTRY};

    image_set_multiboot_header(image, ELF_CODE_OFFSET, BIT(16));
    memcpy(image->bytes + ELF_CODE_OFFSET + 12, addresses, sizeof(addresses));
}

void image_make(struct image *image, enum image_kind kind)
{
    uint64_t seed = kind;

    for (size_t i = 0; i < IMAGE_SIZE; i += sizeof(uint64_t))
        image_set(image, i, random_next(&seed), sizeof(uint64_t));
    if (kind == IMAGE_BZIMAGE)
        make_bzimage(image);
    else if (kind == IMAGE_MULTIBOOT_FLAT)
        make_flat(image);
    else if (kind == IMAGE_PVH_32 || kind == IMAGE_MULTIBOOT_32)
        make_elf32(image);
    else
        make_elf64(image);

    if (kind == IMAGE_PVH_32 || kind == IMAGE_PVH_64)
        add_pvh_note(image, kind == IMAGE_PVH_32 ? 4 : 8);
    if (kind == IMAGE_MULTIBOOT_32 || kind == IMAGE_MULTIBOOT_64)
        image_set_multiboot_header(image, ELF_CODE_OFFSET, 3);
}

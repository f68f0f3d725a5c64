/* Names are those of the System V ABI, chapters 4 and 5. */
#include "hv/loader/elf.h"

#include "hv/lib/string.h"

#define ELF_MAGIC   "\177ELF"
#define ELFCLASS32  1
#define ELFCLASS64  2
#define ELFDATA2LSB 1
#define ET_EXEC     2
#define ET_DYN      3
#define EM_386      3
#define EM_X86_64   62
#define PT_LOAD     1
#define PT_NOTE     4

#define NOTE_ALIGNMENT      4 /* in both classes, unless the segment asks for twice that */
#define MAX_PROGRAM_HEADERS 64
#define MAX_NOTES           128 /* that are looked at, in one segment */

struct elf_start {
    char magic[4];
    uint8_t ei_class, ei_data, ei_rest[10];
    uint16_t e_type, e_machine;
    uint32_t e_version;
};

/* The end of the file header, which is the same in both classes. */
struct elf_counts {
    uint32_t e_flags;
    uint16_t e_ehsize, e_phentsize, e_phnum, e_shentsize, e_shnum, e_shstrndx;
};

struct elf32_header {
    struct elf_start start;
    uint32_t e_entry, e_phoff, e_shoff;
    struct elf_counts counts;
};

struct elf64_header {
    struct elf_start start;
    uint64_t e_entry, e_phoff, e_shoff;
    struct elf_counts counts;
};

struct elf32_segment {
    uint32_t p_type, p_offset, p_vaddr, p_paddr, p_filesz, p_memsz, p_flags, p_align;
};

struct elf64_segment {
    uint32_t p_type, p_flags;
    uint64_t p_offset, p_vaddr, p_paddr, p_filesz, p_memsz, p_align;
};

struct elf_note {
    uint32_t n_namesz, n_descsz, n_type;
};

bool elf_is_one(const struct config_file *file)
{
    return file->size >= strlen(ELF_MAGIC) && !memcmp(file->bytes, ELF_MAGIC, strlen(ELF_MAGIC));
}

/* These two widen a 32-bit file's structures. */
static bool read_header(const struct config_file *file, struct elf64_header *header)
{
    struct elf32_header narrow;

    if (!kernel_read(file, 0, &narrow, sizeof(narrow)))
        return false;
    if (narrow.start.ei_class == ELFCLASS64)
        return kernel_read(file, 0, header, sizeof(*header));
    *header = (struct elf64_header){narrow.start, narrow.e_entry, narrow.e_phoff, narrow.e_shoff,
                                    narrow.counts};
    return true;
}

static bool read_segment(const struct config_file *file, const struct elf64_header *header,
                         unsigned index, struct elf64_segment *segment)
{
    uint64_t offset = header->e_phoff + (uint64_t)index * header->counts.e_phentsize;
    struct elf32_segment narrow;

    if (header->start.ei_class == ELFCLASS64)
        return kernel_read(file, offset, segment, sizeof(*segment));
    if (!kernel_read(file, offset, &narrow, sizeof(narrow)))
        return false;
    *segment =
        (struct elf64_segment){narrow.p_type,  narrow.p_flags,  narrow.p_offset, narrow.p_vaddr,
                               narrow.p_paddr, narrow.p_filesz, narrow.p_memsz,  narrow.p_align};
    return true;
}

static const char *check_header(const struct config_file *file, const struct elf64_header *header)
{
    const struct elf_start *start = &header->start;
    const struct elf_counts *counts = &header->counts;
    bool wide = start->ei_class == ELFCLASS64;

    if ((!wide && start->ei_class != ELFCLASS32) || start->ei_data != ELFDATA2LSB ||
        (start->e_machine != EM_386 && start->e_machine != EM_X86_64))
        return "it is an ELF file for another processor than x86";
    if (start->e_type != ET_EXEC && start->e_type != ET_DYN)
        return "it is an ELF file, but not a linked executable";
    if (counts->e_phnum > MAX_PROGRAM_HEADERS ||
        counts->e_phentsize < (wide ? sizeof(struct elf64_segment) : sizeof(struct elf32_segment)))
        return "the file is damaged: its ELF program headers make no sense";
    /* Nothing here needs the section headers, but linkers put them last, where a cut shows. */
    if (!range_fits(header->e_shoff, (uint64_t)counts->e_shnum * counts->e_shentsize, file->size))
        return KERNEL_TRUNCATED;
    return NULL;
}

const char *elf_inspect(struct kernel *kernel, const struct config_file *file)
{
    struct elf64_header header;
    struct elf64_segment segment;

    if (!read_header(file, &header))
        return KERNEL_TRUNCATED;

    const char *problem = check_header(file, &header);

    kernel->entry = header.e_entry;
    for (unsigned i = 0; !problem && i < header.counts.e_phnum; i++) {
        if (!read_segment(file, &header, i, &segment))
            return KERNEL_TRUNCATED;
        if (segment.p_type == PT_NOTE &&
            !range_fits(segment.p_offset, segment.p_filesz, file->size))
            return KERNEL_TRUNCATED;
        if (segment.p_type != PT_LOAD)
            continue;
        /* Paging is off at the entry point, which a kernel linked high gives as a virtual one. */
        if (header.e_entry - segment.p_vaddr < segment.p_memsz)
            kernel->entry = header.e_entry - segment.p_vaddr + segment.p_paddr;
        problem = kernel_add_part(kernel, file,
                                  (struct kernel_part){segment.p_paddr, segment.p_offset,
                                                       segment.p_filesz, segment.p_memsz});
    }
    return problem;
}

static bool search_notes(const struct config_file *file, const struct elf64_segment *segment,
                         const char *owner, uint32_t type, uint64_t *value)
{
    struct config_file notes = {.bytes = file->bytes + segment->p_offset,
                                .size = segment->p_filesz};
    uint64_t alignment =
        segment->p_align == 2ULL * NOTE_ALIGNMENT ? segment->p_align : NOTE_ALIGNMENT;
    uint64_t offset = 0;
    struct elf_note note;

    for (unsigned i = 0; i < MAX_NOTES && kernel_read(&notes, offset, &note, sizeof(note)); i++) {
        uint64_t name = offset + sizeof(note);
        uint64_t descriptor = align_up(name + note.n_namesz, alignment);

        *value = 0;
        if (note.n_type == type && note.n_namesz == strlen(owner) + 1 &&
            (note.n_descsz == sizeof(uint32_t) || note.n_descsz == sizeof(uint64_t)) &&
            kernel_read(&notes, descriptor, value, note.n_descsz) &&
            !memcmp(notes.bytes + name, owner, note.n_namesz))
            return true;
        offset = align_up(descriptor + note.n_descsz, alignment);
    }
    return false;
}

bool elf_find_note(const struct config_file *file, const char *owner, uint32_t type,
                   uint64_t *value)
{
    struct elf64_header header;
    struct elf64_segment segment;

    if (!read_header(file, &header))
        return false;
    for (unsigned i = 0; i < header.counts.e_phnum; i++) {
        if (read_segment(file, &header, i, &segment) && segment.p_type == PT_NOTE &&
            search_notes(file, &segment, owner, type, value))
            return true;
    }
    return false;
}

/* SPDX-License-Identifier: MIT */
#include "mappings.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "proc.h"

/* PROCMAP_QUERY of Linux 6.11, under other names than those of headers that have it. */
struct map_query {
    uint64_t size, query_flags, query_addr;
    uint64_t vma_start, vma_end, vma_flags, vma_page_size, vma_offset, inode;
    uint32_t dev_major, dev_minor, vma_name_size, build_id_size;
    uint64_t vma_name_addr, build_id_addr;
};

#define MAP_QUERY              _IOWR('f', 17, struct map_query)
#define QUERY_PROTECTION       0x07 /* the same bits as PROT_READ, PROT_WRITE and PROT_EXEC */
#define QUERY_SHARED           0x08
#define QUERY_COVERING_OR_NEXT 0x10

/* [vvar] and its like have no file and pass for private, but the kernel writes to them. */
#define KERNEL_PREFIX        "[v"
#define KERNEL_PREFIX_LENGTH (sizeof(KERNEL_PREFIX) - 1)

#define END_OF_TEXT (-1)

static bool is_named_by_kernel(struct mappings *mappings, uint64_t address)
{
    struct map_query query = {
        .size = sizeof(query),
        .query_addr = address,
        .vma_name_size = sizeof(mappings->text),
        .vma_name_addr = (uintptr_t)mappings->text,
    };

    if (ioctl(mappings->file, MAP_QUERY, &query) < 0)
        return true;
    return query.vma_name_size && !strncmp(mappings->text, KERNEL_PREFIX, KERNEL_PREFIX_LENGTH);
}

static int next_by_query(struct mappings *mappings, struct mapping *mapping)
{
    struct map_query query = {
        .size = sizeof(query),
        .query_flags = QUERY_COVERING_OR_NEXT,
        .query_addr = mappings->next,
    };

    if (ioctl(mappings->file, MAP_QUERY, &query) < 0)
        return errno == ENOENT ? 0 : -1;
    *mapping = (struct mapping){
        .start = query.vma_start,
        .end = query.vma_end,
        .protection = query.vma_flags & QUERY_PROTECTION,
        .is_own =
            !(query.vma_flags & QUERY_SHARED) && !(query.inode | query.dev_major | query.dev_minor),
    };
    if (mapping->is_own && !(mapping->protection & PROT_WRITE))
        mapping->is_own = !is_named_by_kernel(mappings, mapping->start);
    return 1;
}

static int peek(struct mappings *mappings)
{
    if (mappings->position == mappings->length) {
        mappings->position = 0;
        mappings->length =
            pread(mappings->file, mappings->text, sizeof(mappings->text), mappings->offset);
        mappings->offset += MAX(mappings->length, 0);
    }
    return mappings->length > 0 ? (unsigned char)mappings->text[mappings->position] : END_OF_TEXT;
}

static int take(struct mappings *mappings)
{
    int c = peek(mappings);

    mappings->position += c != END_OF_TEXT;
    return c;
}

static bool take_if(struct mappings *mappings, char wanted)
{
    return peek(mappings) == wanted && take(mappings) == wanted;
}

/* Also takes the character that ends the number. */
static uint64_t take_hex(struct mappings *mappings)
{
    for (uint64_t value = 0;;) {
        int c = take(mappings);

        if (c >= '0' && c <= '9')
            value = value * 16 + (c - '0');
        else if (c >= 'a' && c <= 'f')
            value = value * 16 + (c - 'a' + 10);
        else
            return value;
    }
}

/* A line is "START-END rwxp OFFSET MAJOR:MINOR INODE NAME". It may be longer than any buffer. */
static int next_by_text(struct mappings *mappings, struct mapping *mapping)
{
    mapping->start = take_hex(mappings);
    mapping->end = take_hex(mappings);
    mapping->protection = take(mappings) == 'r' ? PROT_READ : 0;
    mapping->protection |= take(mappings) == 'w' ? PROT_WRITE : 0;
    mapping->protection |= take(mappings) == 'x' ? PROT_EXEC : 0;
    mapping->is_own = take(mappings) == 'p';
    take(mappings);
    take_hex(mappings);
    for (unsigned field = 0; field < 3; field++)
        mapping->is_own &= take_hex(mappings) == 0;
    while (take_if(mappings, ' '))
        ;
    if (take_if(mappings, KERNEL_PREFIX[0]) && take_if(mappings, KERNEL_PREFIX[1]))
        mapping->is_own = false;
    for (int c; (c = take(mappings)) != '\n';) {
        if (c == END_OF_TEXT)
            return mappings->length < 0 ? -1 : 0;
    }
    return 1;
}

int transom_mappings_open(struct mappings *mappings, pid_t pid)
{
    struct mapping first;

    mappings->pid = pid;
    mappings->file = transom_proc_open(pid, "maps", O_RDONLY);
    if (mappings->file < 0)
        return -1;
    mappings->next = 0;
    mappings->as_text = next_by_query(mappings, &first) < 0;
    return 0;
}

void transom_mappings_close(struct mappings *mappings)
{
    transom_proc_close(mappings->file);
}

void transom_mappings_begin(struct mappings *mappings, uint64_t start, uint64_t end)
{
    mappings->next = start;
    mappings->end = end;
    mappings->offset = mappings->position = mappings->length = 0;
}

int transom_mappings_next(struct mappings *mappings, struct mapping *mapping)
{
    while (mappings->next < mappings->end) {
        int found = (mappings->as_text ? next_by_text : next_by_query)(mappings, mapping);

        if (found < 0)
            return transom_proc_fail(mappings->pid, "maps");
        if (!found || mapping->start >= mappings->end)
            break;
        if (mapping->end <= mappings->next)
            continue;
        mapping->start = MAX(mapping->start, mappings->next);
        mapping->end = mappings->next = MIN(mapping->end, mappings->end);
        return 1;
    }
    return 0;
}

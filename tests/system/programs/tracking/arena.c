#include "arena.h"

#include <fcntl.h>
#include <linux/kernel-page-flags.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Far from where the kernel puts mappings, so that nothing else fills the arena's holes. */
#define ARENA_BASE 0x200000000000UL

#define PAGEMAP_FRAME     ((1UL << 55) - 1)
#define PAGEMAP_EXCLUSIVE (1UL << 56)
#define PAGEMAP_SWAPPED   (1UL << 62)
#define PAGEMAP_PRESENT   (1UL << 63)

struct page pages[ARENA_PAGES];
int files[FILES];
size_t witnessed[WITNESSES];

static struct content *own_contents, *file_contents;
static uint64_t last_version;
static int pagemap, page_flags;
static uint64_t entries_at_collection[ARENA_PAGES];
static const char *current_operation;
static unsigned current_round;

char *arena_address(size_t page)
{
    return (char *)ARENA_BASE + page * PAGE;
}

void *arena_allocate(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    MUST(memory != MAP_FAILED && madvise(memory, size, MADV_DONTFORK) == 0);
    return memory;
}

void arena_create_files(void)
{
    files[0] = memfd_create("arena", 0);
    files[1] = open(option("folder", "/tmp"), O_TMPFILE | O_RDWR, 0600);
    for (unsigned file = 0; file < FILES; file++)
        MUST(files[file] >= 0 && ftruncate(files[file], FILE_PAGES * PAGE) == 0);
}

void arena_create(void)
{
    own_contents = arena_allocate(ARENA_PAGES * sizeof(struct content));
    file_contents = arena_allocate(FILES * FILE_PAGES * sizeof(struct content));
    pagemap = open("/proc/self/pagemap", O_RDONLY);
    page_flags = open("/proc/kpageflags", O_RDONLY);
    MUST(pagemap >= 0 && page_flags >= 0);

    arena_begin("start", 0);
    arena_map((struct run){0, THP_FIRST}, MAP_PRIVATE, -1, 0);
    arena_map((struct run){THP_FIRST, HUGETLB_FIRST - THP_FIRST}, MAP_PRIVATE, -1, 0);
    for (unsigned i = 0; i < 2 * FILES; i++) {
        struct run run = {(2 * i + 1) * FILE_PAGES, FILE_PAGES / 2};

        arena_map(run, i < FILES ? MAP_SHARED : MAP_PRIVATE, i % FILES, 0);
    }
}

void arena_begin(const char *operation, unsigned round)
{
    current_operation = operation;
    current_round = round;
}

void arena_note(struct run run)
{
    for (struct page *page = &pages[run.first]; page < &pages[run.first + run.count]; page++) {
        for (size_t i = COUNT_OF(page->history) - 1; i > 0; i--) {
            page->history[i] = page->history[i - 1];
            page->history_rounds[i] = page->history_rounds[i - 1];
        }
        page->history[0] = current_operation;
        page->history_rounds[0] = current_round;
    }
}

static void assign(struct content *to, const struct content *from)
{
    if (to->version != from->version)
        *to = *from;
}

static void set_mapping(size_t index, enum kind kind, int protection, unsigned file, size_t at)
{
    static const struct content zeros;
    struct page *page = &pages[index];

    page->kind = kind;
    page->protection = protection;
    page->file = file;
    page->file_page = at;
    page->frame_from = NO_WITNESS;
    assign(&own_contents[index], &zeros);
}

void arena_map(struct run run, int flags, int file, size_t file_page)
{
    const int protection = PROT_READ | PROT_WRITE;
    enum kind kind = flags & MAP_SHARED ? SHARED_FILE : PRIVATE_FILE;
    char *start = arena_address(run.first);
    size_t size = run.count * PAGE;

    if (file < 0) {
        kind = ANONYMOUS;
        flags |= MAP_ANONYMOUS;
    }
    MUST(mmap(start, size, protection, flags | MAP_FIXED, file < 0 ? -1 : files[file],
              file_page * PAGE) == start);
    if (run.first < HUGETLB_FIRST)
        MUST(madvise(start, size, run.first < THP_FIRST ? MADV_NOHUGEPAGE : MADV_HUGEPAGE) == 0);
    for (size_t i = 0; i < run.count; i++)
        set_mapping(run.first + i, kind, protection, file, file_page + i);
    arena_note(run);
}

void arena_unmap(struct run run)
{
    MUST(munmap(arena_address(run.first), run.count * PAGE) == 0);
    for (size_t i = 0; i < run.count; i++)
        set_mapping(run.first + i, UNMAPPED, PROT_NONE, 0, 0);
}

static struct content *content_of(size_t index)
{
    const struct page *page = &pages[index];

    if (page->kind == SHARED_FILE || page->kind == PRIVATE_FILE)
        return &file_contents[page->file * FILE_PAGES + page->file_page];
    return &own_contents[index];
}

const struct content *model_content(size_t page)
{
    return pages[page].kind == UNMAPPED ? NULL : content_of(page);
}

static void change(struct content *content, size_t offset, const void *data, size_t size)
{
    if (data)
        memcpy(content->bytes + offset, data, size);
    else
        memset(content->bytes + offset, 0, size);
    content->version = ++last_version;
}

void model_write(size_t page, size_t offset, const void *data, size_t size)
{
    if (pages[page].kind == PRIVATE_FILE) {
        assign(&own_contents[page], content_of(page));
        pages[page].kind = COPIED_FILE;
    }
    change(content_of(page), offset, data, size);
    pages[page].frame_from = NO_WITNESS;
}

void model_write_file(unsigned file, size_t position, const void *data, size_t size)
{
    for (size_t done = 0, part; done < size; done += part) {
        size_t page = (position + done) / PAGE, offset = (position + done) % PAGE;

        part = size - done < PAGE - offset ? size - done : PAGE - offset;
        change(&file_contents[file * FILE_PAGES + page], offset,
               data ? (const char *)data + done : NULL, part);
    }
}

void model_drop(size_t page)
{
    const struct page *old = &pages[page];

    set_mapping(page, old->kind == COPIED_FILE ? PRIVATE_FILE : old->kind, old->protection,
                old->file, old->file_page);
}

void model_copy(size_t from, size_t to)
{
    const struct page *page = &pages[from];

    set_mapping(to, page->kind, page->protection, page->file, page->file_page);
    assign(&own_contents[to], &own_contents[from]);
}

static void read_pagemap(struct run run, uint64_t *entries)
{
    ssize_t size = run.count * sizeof(*entries);

    MUST(pread(pagemap, entries, size, (ARENA_BASE / PAGE + run.first) * sizeof(*entries)) == size);
}

void model_find_discarded(struct run run)
{
    uint64_t entries[ARENA_PAGES];

    read_pagemap(run, entries);
    for (size_t i = 0, page = run.first; i < run.count; i++, page++) {
        if (pages[page].kind == ANONYMOUS && own_contents[page].version &&
            !(entries[i] & (PAGEMAP_PRESENT | PAGEMAP_SWAPPED))) {
            model_drop(page);
            witnessed[DISCARDED]++;
        }
    }
}

void arena_read_frames(uint64_t frames[ARENA_PAGES])
{
    read_pagemap((struct run){0, ARENA_PAGES}, frames);
    for (size_t page = 0; page < ARENA_PAGES; page++)
        frames[page] = frames[page] & PAGEMAP_PRESENT ? frames[page] & PAGEMAP_FRAME : 0;
}

void witness_collection(void)
{
    read_pagemap((struct run){0, ARENA_PAGES}, entries_at_collection);
}

static enum witness present_state(const struct page *page, uint64_t entry)
{
    uint64_t flags;

    MUST(pread(page_flags, &flags, sizeof(flags), (entry & PAGEMAP_FRAME) * sizeof(flags)) > 0);
    if (flags & 1UL << KPF_ZERO_PAGE)
        return WROTE_ZERO_PAGE;
    if (flags & 1UL << KPF_HUGE)
        return WROTE_HUGETLB;
    if (page->frame_from != NO_WITNESS)
        return page->frame_from;
    if (page->kind != ANONYMOUS)
        return NO_WITNESS;
    if (flags & 1UL << KPF_THP)
        return WROTE_THP;
    return entry & PAGEMAP_EXCLUSIVE ? NO_WITNESS : WROTE_FORKED;
}

void witness_write(size_t page)
{
    uint64_t entry;

    read_pagemap((struct run){page, 1}, &entry);
    if (entry != entries_at_collection[page])
        return;
    if (entry & PAGEMAP_PRESENT)
        witnessed[present_state(&pages[page], entry)]++;
    else if (entry & PAGEMAP_SWAPPED)
        witnessed[WROTE_SWAPPED]++;
    else
        witnessed[pages[page].kind == ANONYMOUS ? WROTE_UNTOUCHED : WROTE_UNREAD_FILE]++;
}

/*
 * The memory that the case `random` works on, and a byte-for-byte model of what it should hold.
 *
 * Reading a page maps it, or brings it back from swap, and so spares a tracker its hardest cases.
 * Reports are therefore judged by the model, and only some pages are read to keep the model honest.
 * Pages are named by their index in the arena. Only one thread uses this at a time.
 */
#pragma once

#include "support.h"

/* Three zones: small pages of any mapping, transparent huge pages, and one hugetlb page. */
#define THP_FIRST     (2 * HUGE_PAGES)
#define HUGETLB_FIRST (4 * HUGE_PAGES)
#define ARENA_PAGES   (5 * HUGE_PAGES)

#define FILES      2 /* one in memory, and one in the folder that the option `folder` names */
#define FILE_PAGES 128

/* Equal versions mean equal bytes. Version 0 is all zeros. */
struct content {
    uint64_t version;
    char bytes[PAGE];
};

enum kind {
    UNMAPPED,
    ANONYMOUS,
    SHARED_FILE,
    PRIVATE_FILE, /* still shows the file */
    COPIED_FILE,  /* a private page that has been written */
};

/* The states that a page was seen in from one collection until a write; then other events. */
enum witness {
    NO_WITNESS,
    WROTE_UNTOUCHED,
    WROTE_ZERO_PAGE,
    WROTE_FORKED,
    WROTE_SWAPPED,
    WROTE_MIGRATED,
    WROTE_MERGED,
    WROTE_THP,
    WROTE_COLLAPSED,
    WROTE_HUGETLB,
    WROTE_UNREAD_FILE,
    DISCARDED,
    WITNESSES,
};

struct page {
    enum kind kind;
    int protection;
    unsigned file, file_page;
    enum witness frame_from; /* compaction, KSM or a collapse has given it its frame */
    const char *history[4];  /* the last operations on it, newest first */
    unsigned history_rounds[4];
};

struct run {
    size_t first, count;
};

extern struct page pages[ARENA_PAGES];
extern int files[FILES];
extern size_t witnessed[WITNESSES];

void arena_create_files(void);
void arena_create(void);
char *arena_address(size_t page);
/* Zeroed memory that no child inherits. */
void *arena_allocate(size_t size);

/* Names the operation that the following calls belong to, for `history`. */
void arena_begin(const char *operation, unsigned round);
void arena_note(struct run run);

/* These change both the memory and the model. `flags` are mmap's; without a file, `file` is -1. */
void arena_map(struct run run, int flags, int file, size_t file_page);
void arena_unmap(struct run run);

/* NULL for a page that is not mapped. */
const struct content *model_content(size_t page);
void model_write(size_t page, size_t offset, const void *data, size_t size);
/* With no `data`, zeros. The bytes may span pages. */
void model_write_file(unsigned file, size_t position, const void *data, size_t size);
/* What MADV_DONTNEED does. */
void model_drop(size_t page);
void model_copy(size_t from, size_t to);
/* Asks the kernel which anonymous pages it has discarded after MADV_FREE. */
void model_find_discarded(struct run run);

/* Each page's frame number, or 0 if it is not present. */
void arena_read_frames(uint64_t frames[ARENA_PAGES]);
/* Remembers the state of each page, and counts a witness if a page is still in it. */
void witness_collection(void);
void witness_write(size_t page);

/* The baseline's dirty bits, which are exact and cost nothing.
 *
 * libgc runs in its own soft-dirty mode. Its reads of pagemap are answered from checksums of the
 * pages, and its writes to clear_refs go nowhere, so the program takes no faults. Markers enclose
 * all of that, and libgc's decoding of the answers too, for the benchmark to subtract. */
#include <err.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/bench/marker.h"
#include "trees.h"

#define PAGE_BYTES       4096
#define RECORDS          65536
#define ENTRY_PRESENT    (UINT64_C(1) << 63)
#define ENTRY_SOFT_DIRTY (UINT64_C(1) << 55)
#define CLEAR_SOFT_DIRTY "4\n"

struct record {
    uint64_t page, checksum, changed_in;
};

static struct record *records; /* by page number; NULL until the start */
static uint64_t collection = 1;
static int pagemap = -1;
static bool paused;
static uint64_t paused_at, paused_for;

void oracle_start(void)
{
    records = calloc(RECORDS, sizeof(*records));
    if (!records)
        errx(EXIT_FAILURE, "no memory");
}

uint64_t oracle_nanoseconds(void)
{
    if (pagemap < 0)
        errx(EXIT_FAILURE, "libgc does not use soft-dirty bits here");
    return paused_for;
}

static void pause_count(void)
{
    if (paused)
        return;
    marker(TAG_ORACLE_START);
    paused = true;
    paused_at = nanoseconds();
}

static void resume_count(void)
{
    paused_for += nanoseconds() - paused_at;
    paused = false;
    marker(TAG_ORACLE_END);
}

static bool has_changed(uint64_t page, uint64_t entry)
{
    struct record *record = &records[page % RECORDS];
    const uint64_t *words = (const uint64_t *)(page * PAGE_BYTES);
    uint64_t checksum = 0;

    if (!(entry & ENTRY_PRESENT))
        return false;
    for (size_t i = 0; i < PAGE_BYTES / sizeof(*words); i++)
        checksum = (checksum ^ words[i]) * 0x9e3779b97f4a7c15;
    if (record->page != page || record->checksum != checksum)
        *record = (struct record){page, checksum, collection};
    return record->changed_in == collection;
}

/* Before a full collection, libgc clears the bits without reading them. */
static void catch_up(void)
{
    for (size_t i = 0; i < RECORDS; i++) {
        uint64_t page = records[i].page;
        uint64_t entry;

        if (page && pread(pagemap, &entry, sizeof(entry), page * sizeof(entry)) == sizeof(entry))
            has_changed(page, entry);
    }
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved */
ssize_t read(int file, void *buffer, size_t size)
{
    if (!records)
        return syscall(SYS_read, file, buffer, size);
    pause_count();
    pagemap = file;

    uint64_t *entries = buffer;
    uint64_t first_page = lseek(file, 0, SEEK_CUR) / sizeof(*entries);
    ssize_t length = syscall(SYS_read, file, buffer, size);

    for (ssize_t i = 0; i < length / (ssize_t)sizeof(*entries); i++)
        entries[i] = has_changed(first_page + i, entries[i]) ? ENTRY_SOFT_DIRTY : 0;
    return length;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved */
ssize_t write(int file, const void *buffer, size_t size)
{
    if (!records || size != strlen(CLEAR_SOFT_DIRTY) || memcmp(buffer, CLEAR_SOFT_DIRTY, size) != 0)
        return syscall(SYS_write, file, buffer, size);
    if (!paused) {
        pause_count();
        catch_up();
    }
    collection++;
    resume_count();
    return size;
}

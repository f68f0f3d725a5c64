/* The operations that change what is mapped where, or in which frame a page lies. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "operations.h"

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

#define LONGEST_RUN  40
#define MERGED_PAGES 8
#define KSM          "/sys/kernel/mm/ksm/"
/* KSM merges a page once it has been the same in two scans, and the first may be under way. */
#define KSM_SCANS 3

static struct partner child;

static bool is_anything(const struct page *page)
{
    (void)page;
    return true;
}

static bool is_mapped(const struct page *page)
{
    return page->kind != UNMAPPED;
}

static bool is_unmapped(const struct page *page)
{
    return page->kind == UNMAPPED;
}

static bool is_anonymous(const struct page *page)
{
    return page->kind == ANONYMOUS && is_writable(page);
}

static int advise(struct run run, int advice)
{
    return madvise(arena_address(run.first), run.count * PAGE, advice);
}

/* Half of the new mappings fill a hole, where the kernel has nothing to invalidate. */
static bool map_fixed(void)
{
    int file = (int)random_below(2 * FILES) - FILES;
    struct run run;

    if (!pick(random_below(2) ? is_unmapped : is_anything, THP_FIRST, LONGEST_RUN, &run))
        return false;

    int flags = random_below(4) ? 0 : MAP_POPULATE;

    if (file < 0)
        arena_map(run, MAP_PRIVATE | flags, -1, 0);
    else /* Populating a private mapping would copy the file's pages. */
        arena_map(run, random_below(2) ? MAP_SHARED | flags : MAP_PRIVATE, file,
                  random_below(FILE_PAGES - run.count + 1));
    return true;
}

static bool unmap(void)
{
    struct run run;

    if (!pick(is_mapped, THP_FIRST, LONGEST_RUN, &run))
        return false;
    arena_unmap(run);
    return true;
}

/* The kernel refuses pages of several mappings, and may have cleared the destination by then. */
static bool move(struct run from, struct run to, bool keep_source)
{
    int flags = MREMAP_MAYMOVE | MREMAP_FIXED | (keep_source ? MREMAP_DONTUNMAP : 0);
    size_t size = from.count * PAGE;

    arena_note(to);
    pick_next_near(to);
    if (mremap(arena_address(from.first), size, size, flags, arena_address(to.first)) ==
        MAP_FAILED) {
        MUST(errno == EFAULT);
        arena_unmap(to);
        return false;
    }
    for (size_t i = 0; i < from.count; i++) {
        model_copy(from.first + i, to.first + i);
        model_drop(from.first + i);
        if (!keep_source)
            pages[from.first + i] = (struct page){.kind = UNMAPPED, .history = {"mremap"}};
    }
    return true;
}

static bool remap(void)
{
    struct run from, to;

    if (!pick(random_below(2) ? is_unmapped : is_anything, THP_FIRST, LONGEST_RUN, &to) ||
        !pick(is_mapped, THP_FIRST, to.count, &from))
        return false;
    to.count = from.count;
    if (from.first < to.first + to.count && to.first < from.first + from.count)
        return false;
    return move(from, to, pages[from.first].kind == ANONYMOUS && random_below(2));
}

/* Extends the mapping before a hole in place, which invalidates nothing. */
static bool grow(void)
{
    struct run run;

    if (!pick(is_unmapped, THP_FIRST, LONGEST_RUN, &run))
        return false;
    while (run.first > 0 && is_unmapped(&pages[run.first - 1]))
        run.first--;
    if (run.first == 0)
        return false;

    size_t last = run.first - 1;

    if (is_file(&pages[last]) && pages[last].file_page + run.count >= FILE_PAGES)
        return false;
    MUST(mremap(arena_address(last), PAGE, (1 + run.count) * PAGE, 0) != MAP_FAILED);
    for (size_t page = run.first; page < run.first + run.count; page++) {
        model_copy(last, page);
        model_drop(page);
        pages[page].file_page += page - last;
    }
    arena_note(run);
    pick_next_near(run);
    return true;
}

static bool protect(void)
{
    static const int protections[] = {PROT_NONE, PROT_READ, PROT_READ | PROT_WRITE};
    struct run run;

    if (!pick(is_mapped, HUGETLB_FIRST, LONGEST_RUN, &run))
        return false;

    int protection = protections[is_writable(&pages[run.first]) ? random_below(3) : 2];

    MUST(mprotect(arena_address(run.first), run.count * PAGE, protection) == 0);
    for (size_t i = 0; i < run.count; i++)
        pages[run.first + i].protection = protection;
    return true;
}

static void drop_run(struct run run)
{
    MUST(advise(run, MADV_DONTNEED) == 0);
    for (size_t i = 0; i < run.count; i++)
        model_drop(run.first + i);
}

static bool drop(void)
{
    struct run run;

    if (!pick(is_mapped, HUGETLB_FIRST, LONGEST_RUN, &run))
        return false;
    drop_run(run);
    return true;
}

/* Reclaim takes a huge page whole or splits it, so look at all of the arena afterwards. */
static void reclaim(struct run run, int advice)
{
    MUST(advise(run, advice) == 0);
    model_find_discarded((struct run){0, HUGETLB_FIRST});
}

static bool free_lazily(void)
{
    struct run run;

    if (!pick(is_anonymous, HUGETLB_FIRST, LONGEST_RUN, &run))
        return false;
    reclaim(run, MADV_FREE);
    if (random_below(3) == 0)
        reclaim(run, MADV_PAGEOUT);
    return true;
}

static bool page_out(void)
{
    struct run run;

    if (!pick(is_mapped, HUGETLB_FIRST, LONGEST_RUN, &run))
        return false;
    reclaim(run, MADV_PAGEOUT);
    return true;
}

void end_forked_child(void)
{
    if (child.pid)
        partner_join(&child);
    child.pid = 0;
}

/* The child lives until the next time, so that its parent's pages stay shared over collections. */
static bool fork_or_end_child(void)
{
    if (child.pid) {
        end_forked_child();
        return true;
    }
    child = partner_start();
    if (child.pid)
        return true;
    partner_await(&child);
    _exit(EXIT_SUCCESS);
}

static bool punch_hole(void)
{
    struct run run;

    if (!pick(is_file, THP_FIRST, 1, &run))
        return false;

    unsigned file = pages[run.first].file;
    size_t position = pages[run.first].file_page * PAGE + random_below(2) * random_below(PAGE);
    size_t size = 1 + random_below(8 * PAGE), room = FILE_PAGES * PAGE - position;

    size = size < room ? size : room;
    MUST(fallocate(files[file], FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, position, size) == 0);
    model_write_file(file, position, NULL, size);
    note_file(file, position, size);
    return true;
}

/* Unlike a hole, truncation takes the private copies with it. */
static bool truncate_file(void)
{
    const size_t whole = FILE_PAGES * PAGE, size = whole - 1 - random_below(whole * 3 / 4);
    unsigned file = random_below(FILES);

    MUST(ftruncate(files[file], size) == 0 && ftruncate(files[file], whole) == 0);
    model_write_file(file, size, NULL, whole - size);
    note_file(file, size, whole - size);
    for (size_t i = 0; i < THP_FIRST; i++) {
        if (is_file(&pages[i]) && pages[i].file == file && pages[i].file_page * PAGE >= size)
            model_drop(i);
    }
    return true;
}

/* Write-protects the file's mapped pages, and frees the frames of the others. */
static bool write_back(void)
{
    MUST(fdatasync(files[1]) == 0 && posix_fadvise(files[1], 0, 0, POSIX_FADV_DONTNEED) == 0);
    return true;
}

static struct run pick_huge_page(void)
{
    return (struct run){THP_FIRST + random_below(2) * HUGE_PAGES, HUGE_PAGES};
}

/* Leaves room for a new huge page, and sometimes first moves the old one in one piece. */
static bool renew_huge_page(void)
{
    struct run run = pick_huge_page(), other = {run.first ^ HUGE_PAGES, HUGE_PAGES};

    if (random_below(3) == 0 && !move(run, other, false))
        arena_map(other, MAP_PRIVATE, -1, 0);
    arena_map(run, MAP_PRIVATE, -1, 0);
    pick_next_near(run);
    return true;
}

/* The kernel may decline, for a reason that passes or because the range is in several mappings. */
static bool collapse(void)
{
    struct run run = pick_huge_page();

    drop_run((struct run){run.first + random_below(HUGE_PAGES), 1});
    arena_note(run);
    if (advise(run, MADV_COLLAPSE) != 0)
        return false;
    for (size_t i = 0; i < run.count; i++)
        pages[run.first + i].frame_from = WROTE_COLLAPSED;
    pick_next_near(run);
    return true;
}

static bool renew_hugetlb_page(void)
{
    struct run run = {HUGETLB_FIRST, HUGE_PAGES};

    if (is_mapped(&pages[run.first]) && random_below(2)) {
        arena_note(run);
        drop_run(run);
    } else {
        arena_map(run, MAP_PRIVATE | MAP_HUGETLB, -1, 0);
    }
    pick_next_near(run);
    return true;
}

static bool compact(void)
{
    static uint64_t before[ARENA_PAGES], after[ARENA_PAGES];

    arena_read_frames(before);
    write_setting("/proc/sys/vm/compact_memory", "1");
    arena_read_frames(after);
    for (size_t page = 0; page < ARENA_PAGES; page++) {
        if (before[page] && after[page] && before[page] != after[page]) {
            pages[page].frame_from = WROTE_MIGRATED;
            arena_note((struct run){page, 1});
            pick_next_near((struct run){page, 1});
        }
    }
    return true;
}

/* By the frames: Linux 6.12 shows KPF_KSM for every anonymous page. */
static void note_merged(struct run run)
{
    static uint64_t frames[ARENA_PAGES];

    arena_read_frames(frames);
    for (size_t page = run.first + 1; page < run.first + run.count; page++) {
        if (frames[page] && frames[page] == frames[page - 1])
            pages[page].frame_from = pages[page - 1].frame_from = WROTE_MERGED;
    }
}

static bool merge(void)
{
    char pattern[PAGE];
    struct run run;

    if (!pick(is_anonymous, THP_FIRST, MERGED_PAGES, &run) || run.count < 2)
        return false;
    memset(pattern, 1 + random_below(3), PAGE);
    for (size_t page = run.first; page < run.first + run.count; page++) {
        memcpy(arena_address(page), pattern, PAGE);
        model_write(page, 0, pattern, PAGE);
    }
    MUST(advise(run, MADV_MERGEABLE) == 0);

    unsigned long scans = read_setting(KSM "full_scans");

    write_setting(KSM "run", "1");
    while (read_setting(KSM "full_scans") < scans + KSM_SCANS)
        usleep(1000); /* KSM has nothing to wait on */
    write_setting(KSM "run", "0");
    note_merged(run);
    return true;
}

const struct operation mapping_operations[] = {
    {"mmap", 14, map_fixed, NO_WITNESS, false},
    {"munmap", 8, unmap, NO_WITNESS, false},
    {"mremap", 10, remap, NO_WITNESS, false},
    {"grow", 5, grow, NO_WITNESS, false},
    {"mprotect", 10, protect, NO_WITNESS, false},
    {"dontneed", 14, drop, NO_WITNESS, false},
    {"free", 8, free_lazily, DISCARDED, false},
    {"fork", 3, fork_or_end_child, WROTE_FORKED, false},
    {"punch", 6, punch_hole, NO_WITNESS, false},
    {"truncate", 3, truncate_file, NO_WITNESS, false},
    {"writeback", 3, write_back, NO_WITNESS, false},
    {"thp", 4, renew_huge_page, WROTE_THP, false},
    {"collapse", 4, collapse, WROTE_COLLAPSED, false},
    {"swap", 14, page_out, WROTE_SWAPPED, true},
    {"hugetlb", 2, renew_hugetlb_page, WROTE_HUGETLB, true},
    {"compact", 2, compact, WROTE_MIGRATED, true},
    {"ksm", 3, merge, WROTE_MERGED, true},
    {0},
};

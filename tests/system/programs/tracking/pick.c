/* Chooses the pages for an operation. */
#include <sys/mman.h>

#include "operations.h"

#define ATTEMPTS 32

static struct run focus = {0, 1};

bool is_readable(const struct page *page)
{
    return page->protection & PROT_READ;
}

bool is_writable(const struct page *page)
{
    return page->protection & PROT_WRITE;
}

bool is_file(const struct page *page)
{
    return page->kind != UNMAPPED && page->kind != ANONYMOUS;
}

void pick_next_near(struct run run)
{
    focus = run;
}

/* Most operations go to the first zone, which has the most variety. */
static size_t pick_page(size_t limit)
{
    if (random_below(2))
        return focus.first + random_below((focus.count + 1) / 2);
    return random_below(random_below(2) ? THP_FIRST : limit);
}

bool pick(bool (*suits)(const struct page *), size_t limit, size_t most, struct run *run)
{
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        size_t first = pick_page(limit), end = first + 1, wanted = 1 + random_below(most);

        if (first >= limit || !suits(&pages[first]))
            continue;
        while (end - first < wanted && end < limit && end != THP_FIRST && end != HUGETLB_FIRST &&
               pages[end].kind == pages[first].kind && suits(&pages[end]))
            end++;
        *run = (struct run){first, end - first};
        if (first < focus.first || end > focus.first + focus.count)
            focus = *run;
        arena_note(*run);
        return true;
    }
    return false;
}

void note_file(unsigned file, size_t position, size_t size)
{
    for (size_t i = 0; i < THP_FIRST; i++) {
        size_t start = pages[i].file_page * PAGE;

        if (is_file(&pages[i]) && pages[i].file == file && start < position + size &&
            position < start + PAGE)
            arena_note((struct run){i, 1});
    }
}

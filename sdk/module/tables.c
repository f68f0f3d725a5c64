/* SPDX-License-Identifier: MIT OR GPL-2.0 */
#include "tables.h"

#include <linux/fs.h>
#include <linux/hugetlb_inline.h>
#include <linux/pgtable.h>
#include <linux/rcupdate.h>

/* Empty entries are passed over in groups. */
#define GROUP BITS_PER_TYPE(u8)

/* An entry with PROT_NONE, or one that waits for a NUMA hinting fault, still has its frame. */
#define HAS_FRAME (_PAGE_PRESENT | _PAGE_PROTNONE)

/* What maps a window: a page table, a part of a huge page, or neither. */
struct view {
    const pte_t *table;
    spinlock_t *lock; /* held while there is a table */
    frame_t huge;     /* the first frame, FRAME_UNKNOWN or FRAME_NONE */
};

static __always_inline u64 any_of_group(const u64 *entries)
{
    return entries[0] | entries[1] | entries[2] | entries[3] | entries[4] | entries[5] |
           entries[6] | entries[7];
}

/* Processes can share the PMD tables of hugetlbfs, and mmap_lock does not keep those. */
static void begin_walk(struct vm_area_struct *vma)
{
    if (is_vm_hugetlb_page(vma))
        i_mmap_lock_read(vma->vm_file->f_mapping);
}

static void end_walk(struct vm_area_struct *vma)
{
    if (is_vm_hugetlb_page(vma))
        i_mmap_unlock_read(vma->vm_file->f_mapping);
}

/* Returns NULL if there is none, with the end of what the empty entry above it covers. */
static pud_t *find_pud(struct mm_struct *mm, unsigned long address, unsigned long *empty_end)
{
    pgd_t *pgd = pgd_offset(mm, address);
    p4d_t *p4d;

    if (pgd_none(*pgd)) {
        *empty_end = (address & PGDIR_MASK) + PGDIR_SIZE;
        return NULL;
    }
    p4d = p4d_offset(pgd, address);
    if (p4d_none(*p4d)) {
        *empty_end = (address & P4D_MASK) + P4D_SIZE;
        return NULL;
    }
    return pud_offset(p4d, address);
}

/* From an entry of a table on, the number of empty ones, up to about `most`. */
static unsigned long count_empty(const void *entry, unsigned long most)
{
    const u64 *first = entry, *next = first;
    const u64 *end = first + min(most, (PAGE_SIZE - offset_in_page(first)) / sizeof(u64));

    while (next + GROUP <= end && !any_of_group(next))
        next += GROUP;
    while (next < end && !READ_ONCE(*next))
        next++;
    return next - first;
}

/* Where the empty entries from an address on end, as far as one table shows. */
static unsigned long skip_empty(struct mm_struct *mm, unsigned long start, unsigned long end)
{
    unsigned long next, count;
    pud_t *entry = find_pud(mm, start, &next), pud;

    if (!entry)
        return next;
    pud = READ_ONCE(*entry);
    if (pud_none(pud)) {
        count = count_empty(entry, ((end - 1) >> PUD_SHIFT) - (start >> PUD_SHIFT) + 1);
        return (start & PUD_MASK) + max(count, 1UL) * PUD_SIZE;
    }
    if (!pud_present(pud) || pud_leaf(pud))
        return start;
    count =
        count_empty(pmd_offset(&pud, start), ((end - 1) >> PMD_SHIFT) - (start >> PMD_SHIFT) + 1);
    return max(start, (start & PMD_MASK) + count * PMD_SIZE);
}

unsigned long tables_next_used(struct vm_area_struct *vma, unsigned long start, unsigned long end)
{
    unsigned long next;

    begin_walk(vma);
    while (start < end && (next = skip_empty(vma->vm_mm, start, end)) != start)
        start = next;
    end_walk(vma);
    return min(start, end);
}

static frame_t huge_frame(unsigned long pfn)
{
    return frame_of(pfn + WINDOW_PAGES - 1) == FRAME_UNKNOWN ? FRAME_UNKNOWN : frame_of(pfn);
}

static bool is_table(pmd_t pmd)
{
    return pmd_present(pmd) && !pmd_leaf(pmd);
}

/*
 * Entries are read under their lock, because the kernel empties one for a moment to change its
 * protection. Returns false if the entry changed before that was taken.
 */
static bool view_pmd(struct mm_struct *mm, pmd_t *entry, struct view *view)
{
    pmd_t pmd = READ_ONCE(*entry);
    spinlock_t *lock;

    if (!is_table(pmd)) {
        lock = pmd_lock(mm, entry);
        pmd = *entry;
        spin_unlock(lock);
        if (is_table(pmd))
            return false;
        if (!pmd_none(pmd))
            view->huge = pmd_present(pmd) ? huge_frame(pmd_pfn(pmd)) : FRAME_UNKNOWN;
        return true;
    }
    lock = pte_lockptr(mm, &pmd);
    spin_lock(lock);
    if (!pmd_same(pmd, READ_ONCE(*entry))) {
        spin_unlock(lock);
        return false;
    }
    view->table = (const pte_t *)pmd_page_vaddr(pmd);
    view->lock = lock;
    return true;
}

static void open_view(struct vm_area_struct *vma, unsigned long base, struct view *view)
{
    unsigned long unused;
    pud_t *entry, pud;

    *view = (struct view){.huge = FRAME_NONE};
    begin_walk(vma);
    /* Since Linux 6.6 khugepaged frees page tables without mmap_lock, after a grace period. */
    rcu_read_lock();
    entry = find_pud(vma->vm_mm, base, &unused);
    if (!entry)
        return;
    pud = READ_ONCE(*entry);
    if (pud_none(pud))
        return;
    if (!pud_present(pud))
        view->huge = FRAME_UNKNOWN;
    else if (pud_leaf(pud))
        view->huge = huge_frame(pud_pfn(pud) + PHYS_PFN(base & ~PUD_MASK));
    else
        while (!view_pmd(vma->vm_mm, pmd_offset(&pud, base), view))
            cpu_relax();
}

static void close_view(struct vm_area_struct *vma, const struct view *view)
{
    if (view->table)
        spin_unlock(view->lock);
    rcu_read_unlock();
    end_walk(vma);
}

static __always_inline void take_entry(pte_t pte, unsigned int index, struct sample *sample)
{
    if (!(native_pte_val(pte) & HAS_FRAME))
        sample->frames[index] = FRAME_UNKNOWN;
    else
        sample->frames[index] = is_zero_pfn(pte_pfn(pte)) ? FRAME_ZERO : frame_of(pte_pfn(pte));
    __set_bit(index, sample->mapped);
}

static void take_huge_page(frame_t first, const struct window *window, struct sample *sample)
{
    for (unsigned int i = window->first; i < window->end; i++)
        sample->frames[i] = first == FRAME_UNKNOWN ? FRAME_UNKNOWN : first + i;
    bitmap_set(sample->mapped, window->first, window->end - window->first);
}

static bool take_table(const pte_t *table, const struct window *window, struct sample *sample)
{
    bool away = false;

    for (unsigned int i = window->first, end = window->end; i < end; i++) {
        pte_t pte = READ_ONCE(table[i]);

        if (pte_none(pte))
            continue;
        take_entry(pte, i, sample);
        away |= !(native_pte_val(pte) & HAS_FRAME);
    }
    return away;
}

bool tables_read(struct vm_area_struct *vma, const struct window *window, struct sample *sample)
{
    struct view view;
    bool away;

    bitmap_zero(sample->mapped, WINDOW_PAGES);
    open_view(vma, window->base, &view);
    away = view.table ? take_table(view.table, window, sample) : view.huge == FRAME_UNKNOWN;
    close_view(vma, &view);
    if (view.huge != FRAME_NONE)
        take_huge_page(view.huge, window, sample);
    return away;
}

static __always_inline u64 any_of_word(const u64 *entries)
{
    return any_of_group(entries) | any_of_group(entries + GROUP) |
           any_of_group(entries + 2 * GROUP) | any_of_group(entries + 3 * GROUP) |
           any_of_group(entries + 4 * GROUP) | any_of_group(entries + 5 * GROUP) |
           any_of_group(entries + 6 * GROUP) | any_of_group(entries + 7 * GROUP);
}

/* For a word of each bitmap, and its entries. */
static unsigned long find_new(const u64 *entries, unsigned long settled, unsigned long unknown)
{
    unsigned long found = 0;

    if (settled == ULONG_MAX || (!settled && !any_of_word(entries)))
        return 0;
    for (unsigned int first = 0; first < BITS_PER_LONG; first += GROUP, settled >>= GROUP) {
        if (!(u8)settled && !any_of_group(entries + first))
            continue;
        for (unsigned long holes = (u8)~settled; holes; holes &= holes - 1) {
            unsigned long i = first + __ffs(holes);

            if (entries[i] && ((entries[i] & HAS_FRAME) || !(unknown & BIT(i))))
                found |= BIT(i);
        }
    }
    return found;
}

static bool take_new_entries(const pte_t *table, const struct window *window,
                             const struct knowledge *known, struct sample *sample)
{
    unsigned int last_word = BIT_WORD(window->end - 1);
    bool any = false;

    for (unsigned int word = BIT_WORD(window->first); word <= last_word; word++) {
        unsigned long found = find_new((const u64 *)table + word * BITS_PER_LONG,
                                       known->settled[word], known->unknown[word]);

        for (; found; found &= found - 1) {
            unsigned int i = word * BITS_PER_LONG + __ffs(found);

            if (i >= window->first && i < window->end) {
                take_entry(READ_ONCE(table[i]), i, sample);
                any = true;
            }
        }
    }
    return any;
}

bool tables_read_new(struct vm_area_struct *vma, const struct window *window,
                     const struct knowledge *known, struct sample *sample)
{
    struct view view;
    bool any;

    bitmap_zero(sample->mapped, WINDOW_PAGES);
    open_view(vma, window->base, &view);
    any = view.table && take_new_entries(view.table, window, known, sample);
    close_view(vma, &view);
    if (view.huge == FRAME_NONE)
        return any;
    take_huge_page(view.huge, window, sample);
    return true;
}

/* SPDX-License-Identifier: MIT OR GPL-2.0 */
#include "pagecache.h"

#include <linux/fs.h>
#include <linux/pagemap.h>
#include <linux/xarray.h>

static pgoff_t file_index(const struct vm_area_struct *vma, unsigned long address)
{
    return vma->vm_pgoff + PHYS_PFN(address - vma->vm_start);
}

unsigned long pagecache_next_used(struct vm_area_struct *vma, unsigned long start,
                                  unsigned long end)
{
    pgoff_t first = file_index(vma, start), index = first;

    if (start >= end ||
        !xa_find(&vma->vm_file->f_mapping->i_pages, &index, file_index(vma, end - 1), XA_PRESENT))
        return end;
    return start + PFN_PHYS(max(index, first) - first);
}

void pagecache_read(struct vm_area_struct *vma, const struct window *window, struct sample *sample)
{
    pgoff_t first = file_index(vma, window_address(window, window->first));
    pgoff_t end = first + (window->end - window->first);
    frame_t *frames = &sample->frames[window->first];
    struct folio *folio;
    XA_STATE(state, &vma->vm_file->f_mapping->i_pages, first);

    /* Under the lock no folio leaves the file or is split, so none needs a reference. */
    xas_lock_irq(&state);
    xas_for_each(&state, folio, end - 1) {
        bool swapped = xa_is_value(folio);
        unsigned long count =
            swapped ? BIT(xa_get_order(state.xa, state.xa_index)) : folio_nr_pages(folio);
        pgoff_t head = round_down(state.xa_index, count);

        for (pgoff_t index = max(head, first); index < min(head + count, end); index++)
            frames[index - first] =
                swapped ? FRAME_UNKNOWN : frame_of(folio_pfn(folio) + (index - head));
    }
    xas_unlock_irq(&state);
}

/* SPDX-License-Identifier: MIT OR GPL-2.0 */
#include "areas.h"

#include <linux/capability.h>
#include <linux/cred.h>
#include <linux/fs.h>
#include <linux/hugetlb_inline.h>
#include <linux/magic.h>
#include <linux/mm.h>
#include <linux/version.h>

#include "memory.h"

#define FIRST_CAPACITY 32

int areas_init(struct areas *areas)
{
    areas->items = memory_alloc(FIRST_CAPACITY, sizeof(*areas->items));
    areas->capacity = FIRST_CAPACITY;
    return areas->items ? 0 : -ENOMEM;
}

void areas_destroy(struct areas *areas)
{
    kvfree(areas->items);
}

static bool grow(struct areas *areas)
{
    struct area *larger = memory_alloc(2 * areas->capacity, sizeof(*larger));

    if (!larger)
        return false;
    memcpy(larger, areas->items, areas->count * sizeof(*larger));
    kvfree(areas->items);
    areas->items = larger;
    areas->capacity *= 2;
    return true;
}

static bool is_in_memory(const struct inode *inode)
{
    unsigned long magic = inode->i_sb->s_magic;

    return magic == TMPFS_MAGIC || magic == RAMFS_MAGIC || magic == SECRETMEM_MAGIC;
}

/* The page cache shows what other processes use. Like mincore, keep that from a mere reader. */
static bool may_see_cache(const struct file *file)
{
    return (file->f_mode & FMODE_WRITE) || uid_eq(current_fsuid(), file->f_mapping->host->i_uid) ||
           ns_capable_noaudit(&init_user_ns, CAP_FOWNER);
}

static enum area_kind kind_of(struct vm_area_struct *vma)
{
    const struct inode *inode;

    if (vma->vm_flags & (VM_IO | VM_PFNMAP | VM_MIXEDMAP))
        return AREA_OPAQUE;
    /* Without a file, that leaves the kernel's constant code, such as the vDSO. */
    if (vma_is_anonymous(vma) || !vma->vm_file)
        return AREA_ANONYMOUS;
    inode = vma->vm_file->f_mapping->host;
    if (!S_ISREG(inode->i_mode) || IS_DAX(inode))
        return AREA_OPAQUE;
    return is_in_memory(inode) && may_see_cache(vma->vm_file) ? AREA_MEMORY_FILE : AREA_FILE;
}

static struct timespec64 change_time(const struct inode *inode)
{
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 6, 0)
    return inode_get_ctime(inode);
#else
    return inode->i_ctime;
#endif
}

/*
 * Whoever starts to write a file after this sets its change time. That shows, unless the coarse
 * clock still has the value that the file has already. Asking the page cache instead would tell
 * the tracker which pages other processes read.
 */
static void read_file_state(struct area *area, struct inode *inode)
{
    struct timespec64 now = current_time(inode);

    area->busy = inode_is_open_for_write(inode) || mapping_writably_mapped(inode->i_mapping);
    smp_rmb(); /* a writer sets the time before it closes the file */
    area->change_time = change_time(inode);
    area->busy |= timespec64_compare(&area->change_time, &now) >= 0;
}

static void read_area(struct area *area, struct vm_area_struct *vma)
{
    struct address_space *mapping;

    area->vma = vma;
    area->kind = kind_of(vma);
    if (area->kind != AREA_MEMORY_FILE && area->kind != AREA_FILE)
        return;
    mapping = vma->vm_file->f_mapping;
    area->mapping = mapping;
    area->inode_number = mapping->host->i_ino;
    area->offset = vma->vm_pgoff - PHYS_PFN(vma->vm_start);
    if (is_vm_hugetlb_page(vma))
        area->busy = READ_ONCE(mapping->nrpages) != 0;
    else if (area->kind == AREA_FILE && is_in_memory(mapping->host))
        area->busy = true; /* a write through a mapping need not set its change time */
    else if (area->kind == AREA_FILE)
        read_file_state(area, mapping->host);
}

void areas_read(struct areas *areas, struct mm_struct *mm, unsigned long start, unsigned long end)
{
    struct vm_area_struct *vma;
    VMA_ITERATOR(iterator, mm, start);

    areas->count = 0;
    for_each_vma_range(iterator, vma, end) {
        struct area *area;

        if (areas->count == areas->capacity && !grow(areas)) {
            areas->items[0] = (struct area){.start = start, .end = end, .kind = AREA_OPAQUE};
            areas->count = 1;
            return;
        }
        area = &areas->items[areas->count++];
        *area = (struct area){.start = max(vma->vm_start, start), .end = min(vma->vm_end, end)};
        read_area(area, vma);
    }
}

struct area *areas_find(const struct areas *areas, unsigned long address)
{
    size_t low = 0, high = areas->count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (areas->items[middle].end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return &areas->items[low];
}

bool area_continues(const struct area *old, const struct area *new)
{
    return old->kind == new->kind &&new->kind != AREA_OPAQUE && !old->incomplete &&
           old->mapping == new->mapping && old->inode_number == new->inode_number &&
           old->offset == new->offset;
}

bool area_file_changed(const struct area *old, const struct area *new)
{
    return old->busy || new->busy || !timespec64_equal(&old->change_time, &new->change_time);
}

/* SPDX-License-Identifier: MIT */
#include "refill.h"

#include <dlfcn.h>
#include <elf.h>
#include <stdint.h>

#define LARGEST_SMALL_OBJECT (LIBGC_BLOCK_SIZE / 2) /* larger ones are on no free list */

struct refill {
    const struct libgc *gc;
    void **global_list;
    void *first; /* already allocated */
    size_t object_size;
    bool from_new_block;
    void **result;
};

static const struct libgc *_Atomic enabled;

/* The code of GC_malloc_kind. While either is still 0, no caller lies in it. */
static uintptr_t allocator_start, allocator_size;

void refill_enable(const struct libgc *gc)
{
    const Elf64_Sym *symbol = NULL;
    Dl_info place;

    if (dladdr1((void *)gc->malloc_kind, &place, (void **)&symbol, RTLD_DL_SYMENT) && symbol) {
        allocator_start = (uintptr_t)gc->malloc_kind;
        allocator_size = symbol->st_size;
    }
    enabled = gc;
}

/* libgc links a new block from its last object down. Knowing that saves a walk, which would cost
 * more than tracking the block. Other threads can make this err, but only in libgc's statistics. */
static size_t bytes_left_in_new_block(const struct refill *refill)
{
    size_t offset = (uintptr_t)refill->first % LIBGC_BLOCK_SIZE;
    bool untouched = *refill->global_list == (char *)refill->first - refill->object_size;

    return refill->from_new_block && untouched ? offset : 0;
}

/* Leaves at most a block's worth in the list, and returns its bytes and the rest. */
static size_t cut_list(void *list, size_t object_size, void **rest)
{
    size_t bytes = object_size;
    void *last = list;

    for (; GC_NEXT(last) && bytes < LIBGC_BLOCK_SIZE; last = GC_NEXT(last))
        bytes += object_size;
    *rest = GC_NEXT(last);
    GC_NEXT(last) = NULL;
    return bytes;
}

/* Holds the allocation lock until the list is in `result`. A collection would not follow the
 * links of pointer-free objects from anywhere else. */
static void *take_global_list(void *argument)
{
    const struct refill *refill = argument;
    void *list = *refill->global_list;
    void *rest = NULL;
    size_t bytes = bytes_left_in_new_block(refill);

    if (list && bytes == 0)
        bytes = cut_list(list, refill->object_size, &rest);
    *refill->global_list = rest;
    refill->gc->incr_bytes_allocd(bytes);
    GC_NEXT(refill->first) = list;
    *refill->result = refill->first;
    return NULL;
}

static void refill_list(const struct libgc *gc, size_t size, int kind, void **result)
{
    /* libgc's own function also starts and advances collections here. */
    gc->collect_a_little();

    size_t free_before = gc->get_free_bytes();
    /* Fills the global list if it is empty. The size includes a byte that this call may add. */
    void *first = gc->generic_malloc(size - 1, kind);

    if (!first) {
        *result = NULL;
        return;
    }

    void **lists = kind == GC_I_NORMAL ? *gc->objfreelist_ptr : *gc->aobjfreelist_ptr;
    size_t object_size = gc->size(first);
    struct refill refill = {
        .gc = gc,
        .global_list = &lists[object_size / GC_GRANULE_BYTES],
        .first = first,
        .object_size = object_size,
        .from_new_block = free_before - gc->get_free_bytes() == LIBGC_BLOCK_SIZE,
        .result = result,
    };

    gc->call_with_alloc_lock(take_global_list, &refill);
    /* As libgc does here, so that dead frames keep no garbage alive. */
    gc->clear_stack(NULL);
}

void GC_generic_malloc_many(size_t size, int kind, void **result)
{
    const struct libgc *gc = enabled;

    if (gc && size <= LARGEST_SMALL_OBJECT && (kind == GC_I_NORMAL || kind == GC_I_PTRFREE))
        refill_list(gc, size, kind, result);
    else
        libgc_require()->generic_malloc_many(size, kind, result);
}

__attribute__((noinline)) static void pass_on_change(const void *object)
{
    libgc_require()->end_stubborn_change(object);
}

/* Other callers may mean an object that has not been written, but whose mark procedure will now
 * find something else. */
void GC_end_stubborn_change(const void *object)
{
    if ((uintptr_t)__builtin_return_address(0) - allocator_start >= allocator_size)
        pass_on_change(object);
}

/* SPDX-License-Identifier: MIT */
/* The process's own libgc, looked up at run time: the adapter must not bring one with it, and has
 * to reach the functions that it stands in for. The table is written once, and then only read. */
#pragma once

#include <stdbool.h>

#define GC_THREADS
#define GC_NO_THREAD_REDIRECTS
#include <gc/gc_inline.h>
#include <gc/gc_mark.h>

#define LIBGC_BLOCK_SIZE 4096U /* HBLKSIZE: the unit of its heap, with one dirty bit each */

/* Each member is libgc's symbol of that name with "GC_" before it. */
struct libgc {
    typeof(GC_call_with_alloc_lock) *call_with_alloc_lock;
    typeof(GC_clear_stack) *clear_stack;
    typeof(GC_collect_a_little) *collect_a_little;
    typeof(GC_enable_incremental) *enable_incremental;
    typeof(GC_end_stubborn_change) *end_stubborn_change;
    typeof(GC_generic_malloc) *generic_malloc;
    typeof(GC_generic_malloc_many) *generic_malloc_many;
    typeof(GC_get_free_bytes) *get_free_bytes;
    typeof(GC_get_manual_vdb_allowed) *get_manual_vdb_allowed;
    typeof(GC_get_on_collection_event) *get_on_collection_event;
    typeof(GC_get_version) *get_version;
    typeof(GC_init) *init;
    typeof(GC_is_incremental_mode) *is_incremental_mode;
    typeof(GC_is_init_called) *is_init_called;
    typeof(GC_malloc_kind) *malloc_kind;
    typeof(GC_set_manual_vdb_allowed) *set_manual_vdb_allowed;
    typeof(GC_set_on_collection_event) *set_on_collection_event;
    typeof(GC_size) *size;
    void **least_plausible_heap_addr;
    void **greatest_plausible_heap_addr;

    /* libgc exports these for inlined allocators, but installs no header for them. */
    void (*incr_bytes_allocd)(size_t bytes);
    void **const *aobjfreelist_ptr;
    void **const *objfreelist_ptr;

    bool supported; /* no member is NULL, and the adapter was written for this version */
};

/* NULL while no shared library of the process holds a libgc. */
const struct libgc *libgc_find(void);

/* For a caller that was itself called in libgc's name, and cannot go on without it. */
const struct libgc *libgc_require(void);

/* Whether libgc is among the libraries that follow the adapter in the search order. */
bool libgc_follows(void);

/* Whether calls of libgc's functions reach the adapter's functions of the same names. */
bool libgc_is_interposed(void);

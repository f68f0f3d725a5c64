/* SPDX-License-Identifier: MIT */
#include "libgc.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SUPPORTED_VERSION  0x0802 /* major and minor */
#define MICRO_VERSION_BITS 8
#define LANDMARK           "GC_get_version" /* every libgc has it, and the adapter does not */

#define FUNCTION(name)                                                                             \
    {                                                                                              \
        "GC_" #name, offsetof(struct libgc, name), false                                           \
    }
#define VARIABLE(name)                                                                             \
    {                                                                                              \
        "GC_" #name, offsetof(struct libgc, name), true                                            \
    }

static const struct symbol {
    const char *name;
    size_t offset;
    bool is_variable;
} symbols[] = {
    FUNCTION(call_with_alloc_lock),
    FUNCTION(clear_stack),
    FUNCTION(collect_a_little),
    FUNCTION(enable_incremental),
    FUNCTION(end_stubborn_change),
    FUNCTION(generic_malloc),
    FUNCTION(generic_malloc_many),
    FUNCTION(get_free_bytes),
    FUNCTION(get_manual_vdb_allowed),
    FUNCTION(get_on_collection_event),
    FUNCTION(get_version),
    FUNCTION(incr_bytes_allocd),
    FUNCTION(init),
    FUNCTION(is_incremental_mode),
    FUNCTION(is_init_called),
    FUNCTION(malloc_kind),
    FUNCTION(set_manual_vdb_allowed),
    FUNCTION(set_on_collection_event),
    FUNCTION(size),
    VARIABLE(aobjfreelist_ptr),
    VARIABLE(greatest_plausible_heap_addr),
    VARIABLE(least_plausible_heap_addr),
    VARIABLE(objfreelist_ptr),
};

static struct libgc table;
static atomic_bool table_filled;
static pthread_mutex_t fill_lock = PTHREAD_MUTEX_INITIALIZER;

struct nth_object {
    unsigned left;
    char path[PATH_MAX];
};

static int copy_nth_path(struct dl_phdr_info *object, size_t size, void *argument)
{
    struct nth_object *nth = argument;

    (void)size;
    if (nth->left-- > 0)
        return 0;
    snprintf(nth->path, sizeof(nth->path), "%s", object->dlpi_name);
    return 1;
}

/* A libgc that came with a plug-in is in no scope of the adapter's, yet its calls arrive here.
 * dlopen within dl_iterate_phdr would take the loader's locks in the wrong order. */
static void *search_loaded_objects(void)
{
    for (unsigned index = 1;; index++) { /* 0 is the program */
        struct nth_object nth = {.left = index};

        if (!dl_iterate_phdr(copy_nth_path, &nth))
            return NULL;

        void *handle = dlopen(nth.path, RTLD_LAZY | RTLD_NOLOAD);

        if (handle && dlsym(handle, LANDMARK))
            return handle; /* stays open, so that the table stays valid */
        if (handle)
            dlclose(handle);
    }
}

static struct libgc look_up(void *handle)
{
    struct libgc found = {.supported = true};

    for (size_t i = 0; i < sizeof(symbols) / sizeof(*symbols); i++) {
        /* If the program has a copy relocation for a variable, libgc's own copy is dead. */
        void *address = symbols[i].is_variable ? dlsym(RTLD_DEFAULT, symbols[i].name) : NULL;

        if (!address)
            address = dlsym(handle, symbols[i].name);
        if (!address)
            found.supported = false;
        memcpy((char *)&found + symbols[i].offset, &address, sizeof(address));
    }
    if (found.supported)
        found.supported = found.get_version() >> MICRO_VERSION_BITS == SUPPORTED_VERSION;
    return found;
}

const struct libgc *libgc_find(void)
{
    if (table_filled)
        return &table;

    void *handle = libgc_follows() ? RTLD_NEXT : search_loaded_objects();

    if (!handle)
        return NULL;

    /* Not under our lock: a constructor may call us while its thread holds the loader's. */
    struct libgc found = look_up(handle);

    pthread_mutex_lock(&fill_lock);
    if (!table_filled)
        table = found;
    table_filled = true;
    pthread_mutex_unlock(&fill_lock);
    return &table;
}

const struct libgc *libgc_require(void)
{
    const struct libgc *gc = libgc_find();

    if (!gc) {
        fputs("transom-gc: the program called libgc, but has not loaded it\n", stderr);
        abort();
    }
    return gc;
}

bool libgc_follows(void)
{
    return dlsym(RTLD_NEXT, LANDMARK) != NULL;
}

bool libgc_is_interposed(void)
{
    Dl_info first, adapter;

    return dladdr(dlsym(RTLD_DEFAULT, "GC_get_on_collection_event"), &first) &&
           dladdr(&table, &adapter) && first.dli_fbase == adapter.dli_fbase;
}

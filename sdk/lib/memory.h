/* SPDX-License-Identifier: MIT */
/* The library's own memory. It is never from malloc, which may be stopped, or write-protected. */
#ifndef TRANSOM_LIB_MEMORY_H
#define TRANSOM_LIB_MEMORY_H

#include <stddef.h>
#include <stdint.h>

#define TRANSOM_PAGE_SIZE UINT64_C(4096)

/* Zeroed pages, for munmap to free; or NULL and errno. */
void *transom_allocate(size_t size);

#endif

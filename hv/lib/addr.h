/* A type for each address space, so that the compiler refuses to mix them. */
#pragma once

#include "hv/lib/base.h"

#define PAGE_SIZE  (4 * KIB)
#define FRAME_SIZE (2 * MIB) /* the unit in which VMs own memory */

/* Guest-physical. */
typedef struct {
    uint64_t raw;
} gpa_t;

/* Host-physical. */
typedef struct {
    uint64_t raw;
} hpa_t;

static inline gpa_t gpa(uint64_t raw)
{
    return (gpa_t){raw};
}

static inline hpa_t hpa(uint64_t raw)
{
    return (hpa_t){raw};
}

/* The host maps its RAM and its image one to one. */
static inline void *hpa_to_pointer(hpa_t address)
{
    return (void *)(uintptr_t)address.raw;
}

/* Not for objects on a stack, which is mapped elsewhere, between guard pages. */
static inline hpa_t hpa_of(const void *pointer)
{
    return hpa((uintptr_t)pointer);
}

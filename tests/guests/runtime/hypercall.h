/* Transom's hypercalls. */
#pragma once

#include "guest-abi/transom/abi.h"
#include "tests/guests/runtime/x86.h"

/* The caller passes cpu_is_intel(), which costs an exit of its own. */
static inline int64_t hypercall_with(bool intel, uint64_t number, uint64_t rbx, uint64_t rcx)
{
    if (intel)
        asm volatile("vmcall" : "+a"(number) : "b"(rbx), "c"(rcx) : "memory");
    else
        asm volatile("vmmcall" : "+a"(number) : "b"(rbx), "c"(rcx) : "memory");
    return number;
}

static inline int64_t hypercall(bool intel, uint64_t number)
{
    return hypercall_with(intel, number, 0, 0);
}

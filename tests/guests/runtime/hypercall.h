/* Transom's hypercalls, without arguments. */
#pragma once

#include "guest-abi/transom/abi.h"
#include "tests/guests/runtime/x86.h"

/* The caller passes cpu_is_intel(), which costs an exit of its own. */
static inline int64_t hypercall(bool intel, uint64_t number)
{
    if (intel)
        asm volatile("vmcall" : "+a"(number)::"memory");
    else
        asm volatile("vmmcall" : "+a"(number)::"memory");
    return number;
}

/* CPUID's leaves, and names for its feature bits. */
#pragma once

#include "hv/lib/base.h"

struct cpuid_result {
    uint32_t eax, ebx, ecx, edx;
};

/* A CPU's control registers, and what CPUID says of it. */
#pragma once

#include "hv/lib/base.h"

/* On each CPU: turns on write protection, NX, SMEP, global pages, machine checks, and SSE and XSAVE
 * for the guests' sake. It leaves XCR0 and virtualization to their owners. */
void processor_init(void);

/* The first physical address that the CPU cannot form. */
uint64_t processor_address_limit(void);

/* Valid after the first processor_init(). */
const char *processor_name(void);

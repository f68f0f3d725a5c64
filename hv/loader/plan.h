/* Where everything goes in a VM's RAM. The configuration is checked with the same plan that the
 * loader later follows, so a VM that passes the check loads. */
#pragma once

#include "hv/loader/kernel.h"
#include "hv/platform.h"

/* All that the loader makes lies in the reserved range, clear of a display's memory and of the last
 * 64 KiB, which kernels search for signatures. So a kernel may load anywhere in usable RAM. */
#define PLAN_INFO    0xd0000 /* what the boot protocol hands to the kernel */
#define PLAN_CMDLINE 0xd1000 /* follows PLAN_INFO, so a protocol can put words before it */
#define PLAN_GDT     0xd2000
#define PLAN_PML4    0xd3000
#define PLAN_PDPT    0xd4000
#define PLAN_PD      0xd5000
#define PLAN_ACPI    PLATFORM_RSDP
#define PLAN_DSDT    (PLAN_ACPI + PAGE_SIZE)

#define PLAN_MAPPED GIB /* one to one, at a 64-bit entry point */

#define PLAN_MAX_REGIONS 5

/* The types of the BIOS's E820 call, which all three protocols use. */
enum region_type {
    REGION_RAM = 1,
    REGION_RESERVED = 2,
};

struct PACKED region {
    uint64_t start, size;
    uint32_t type;
};

struct plan {
    const struct vm_config *vm;
    struct kernel kernel;
    uint64_t initrd; /* its address, or 0 if there is none */
    struct region map[PLAN_MAX_REGIONS];
    unsigned region_count;
};

/* `vm` has a kernel. Returns NULL, or the key of the configuration that is at fault, and then
 * prints the cause to `why`. */
const char *plan_make(struct plan *plan, const struct vm_config *vm, struct sink *why);

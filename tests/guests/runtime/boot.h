/* What the loader told the guest, through Multiboot or PVH. Written once, before guest_main(). */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define BOOT_MAX_REGIONS 32
#define BOOT_MAX_MODULES 4
#define BOOT_REGION_RAM  1

struct boot_range {
    uint64_t start, size;
};

struct boot_region {
    uint64_t start, size;
    uint32_t type;
};

struct boot_info {
    const char *protocol;
    char cmdline[1024];
    uint64_t rsdp; /* 0 if the loader does not say */
    unsigned region_count, module_count;
    struct boot_region regions[BOOT_MAX_REGIONS];
    struct boot_range modules[BOOT_MAX_MODULES];
    /* Where the loader's own structures were: the main one, the strings and the lists. */
    unsigned structure_count;
    struct boot_range structures[5 + BOOT_MAX_MODULES];
};

extern struct boot_info boot_info;
extern char image_start[], image_end[];

/* Whether the command line has the word `key=a,b,...` with `item` in its list. */
bool boot_option_has(const char *key, const char *item);

/* The decimal number in the command line's word `key=N`, or `fallback`. */
uint64_t boot_number(const char *key, uint64_t fallback);

/* The end of the RAM that holds the image. */
uint64_t boot_low_ram_end(void);

/* Called by start.asm. */
_Noreturn void boot_from_multiboot(const void *information, uint32_t magic);
_Noreturn void boot_from_pvh(const void *information);

/* Loads a VM into real guest memory, and reads the result as its kernel would. */
#pragma once

#include "hv/loader/loader.h"
#include "tests/unit/loader/images.h"
#include "tests/unit/unit.h"

struct guest {
    struct image image;
    struct vm_config config;
    struct stage2 *memory;
    struct cpu_state cpu;
};

extern struct guest guest;

/* Sets `image` and `config`, which a test may change: 64M, one vCPU, no initrd, "quiet". */
void guest_prepare(enum image_kind kind);
void guest_add_initrd(size_t size);

/* Both give it new memory; guest_load() then runs the loader to its end. */
void guest_create(void);
void guest_load(void);

uint64_t guest_number(uint64_t address, size_t size);

/* Valid until the next call. */
const char *guest_string(uint64_t address);

bool guest_holds(uint64_t address, const void *bytes, size_t size);

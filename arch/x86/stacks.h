/* Each CPU's stacks. They are mapped in the upper half, with at least 32 KiB of unmapped addresses
 * below each, so that an overflow faults even if it is one large frame. */
#pragma once

#include "hv/lib/base.h"

/* All but the first are also indices into the interrupt stack table. */
enum stack_kind {
    STACK_MAIN,
    STACK_NMI,
    STACK_DOUBLE_FAULT,
    STACK_MACHINE_CHECK,
    STACK_KINDS
};

#define STACK_MAIN_SIZE      (32 * KIB)
#define STACK_EMERGENCY_SIZE (8 * KIB)
#define STACKS_SIZE          (STACK_MAIN_SIZE + (STACK_KINDS - 1) * STACK_EMERGENCY_SIZE)

struct stacks {
    uint64_t top[STACK_KINDS];
};

/* The stacks in STACKS_SIZE bytes of page-aligned memory, where they lie: without guards. */
struct stacks stacks_over(void *memory);

/* The same stacks at their guarded addresses. */
struct stacks stacks_map(void *memory, unsigned cpu);

bool stacks_hold(const struct stacks *stacks, uint64_t address, size_t size);
bool stacks_is_guard(const struct stacks *stacks, uint64_t address);

/* Abandons the current stack, and calls `function`, which must not return. */
NORETURN void stacks_switch(uint64_t top, void (*function)(void));

#include "arch/x86/stacks.h"

#include "arch/x86/paging.h"

#define REGION    0xffffff8000000000ULL
#define SLOT_SIZE (64 * KIB) /* a guard, then a stack */

static uint64_t size_of(enum stack_kind kind)
{
    return kind == STACK_MAIN ? STACK_MAIN_SIZE : STACK_EMERGENCY_SIZE;
}

struct stacks stacks_over(void *memory)
{
    struct stacks stacks;
    uint64_t top = (uintptr_t)memory;

    for (unsigned kind = 0; kind < STACK_KINDS; kind++) {
        top += size_of(kind);
        stacks.top[kind] = top;
    }
    return stacks;
}

struct stacks stacks_map(void *memory, unsigned cpu)
{
    struct stacks stacks = stacks_over(memory);

    for (unsigned kind = 0; kind < STACK_KINDS; kind++) {
        uint64_t top = REGION + (cpu * STACK_KINDS + kind + 1) * SLOT_SIZE;
        uint64_t size = size_of(kind);

        paging_map(top - size, hpa(stacks.top[kind] - size), size, PAGE_WRITE);
        stacks.top[kind] = top;
    }
    return stacks;
}

bool stacks_hold(const struct stacks *stacks, uint64_t address, size_t size)
{
    for (unsigned kind = 0; kind < STACK_KINDS; kind++) {
        if (address >= stacks->top[kind] - size_of(kind) && address <= stacks->top[kind] - size)
            return true;
    }
    return false;
}

bool stacks_is_guard(const struct stacks *stacks, uint64_t address)
{
    for (unsigned kind = 0; kind < STACK_KINDS; kind++) {
        if (address >= stacks->top[kind] - SLOT_SIZE && address < stacks->top[kind] - size_of(kind))
            return true;
    }
    return false;
}

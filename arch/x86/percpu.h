/* What each CPU keeps at its GS base. It is filled in while that CPU starts, and never changes
 * after that. */
#pragma once

#include "arch/x86/descriptors.h"
#include "hv/lib/limits.h"

struct percpu {
    struct percpu *self;
    unsigned index;
    uint32_t apic_id;
    unsigned node;
    struct stacks stacks;
    struct descriptors descriptors;
};

extern struct percpu *percpu_table[MAX_CPUS];

/* The boot CPU's first call. From here on, a fault or a panic is reported. */
void percpu_init_boot(void);

/* Once the host's page tables are in use: moves the boot CPU to its guarded stacks, where it calls
 * `function`, which must not return. */
NORETURN void percpu_guard_boot(void (*function)(void));

/* Makes another CPU's data and stacks, on its node. Panics when out of memory. */
struct percpu *percpu_create(unsigned index, uint32_t apic_id, unsigned node);

/* On the CPU that it belongs to. */
void percpu_load(struct percpu *cpu);

/* Code never moves to another CPU in the middle of a function, so the compiler may keep these. */
static inline struct percpu *this_cpu(void)
{
    struct percpu *self;

    __asm__("mov %%gs:%c1, %0" : "=r"(self) : "i"(offsetof(struct percpu, self)));
    return self;
}

static inline unsigned this_cpu_index(void)
{
    unsigned index;

    __asm__("mov %%gs:%c1, %0" : "=r"(index) : "i"(offsetof(struct percpu, index)));
    return index;
}

static inline struct percpu *percpu_of(unsigned cpu)
{
    return percpu_table[cpu];
}

/* What each CPU keeps at its GS base. The boot CPU fills it in before it starts that CPU, and it
 * never changes after that. */
#pragma once

#include "hv/lib/limits.h"

struct percpu {
    struct percpu *self;
    unsigned index;
    uint32_t apic_id;
    unsigned node;
};

extern struct percpu *percpu_table[MAX_CPUS];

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

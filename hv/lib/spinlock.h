/* A fair lock. Interrupts are off wherever one is taken. A zeroed lock is free. */
#pragma once

#include "hv/lib/base.h"

struct spinlock {
    _Atomic uint16_t next, owner;
};

static inline void cpu_relax(void)
{
    __builtin_ia32_pause();
}

static inline void spin_lock(struct spinlock *lock)
{
    uint16_t ticket = atomic_fetch_add_explicit(&lock->next, 1, memory_order_relaxed);

    while (unlikely(atomic_load_explicit(&lock->owner, memory_order_acquire) != ticket))
        cpu_relax();
}

static inline void spin_unlock(struct spinlock *lock)
{
    uint16_t ticket = atomic_load_explicit(&lock->owner, memory_order_relaxed);

    atomic_store_explicit(&lock->owner, ticket + 1, memory_order_release);
}

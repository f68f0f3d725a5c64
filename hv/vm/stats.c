#include "hv/vm/stats.h"

#define IN_TURN BIT(0)

const char *const exit_reason_names[EXIT_REASONS] = {
    [EXIT_CPUID] = "cpuid",
    [EXIT_HYPERCALL] = "hypercall",
    [EXIT_IO] = "io",
    [EXIT_MMIO] = "mmio",
    [EXIT_MEMORY_FAULT] = "memory-fault",
    [EXIT_LOG_FULL] = "log-full",
    [EXIT_MSR_READ] = "msr-read",
    [EXIT_MSR_WRITE] = "msr-write",
    [EXIT_HALT] = "halt",
    [EXIT_INTERRUPT] = "interrupt",
    [EXIT_EXCEPTION] = "exception",
    [EXIT_INTERRUPT_WINDOW] = "interrupt-window",
    [EXIT_NMI_WINDOW] = "nmi-window",
    [EXIT_APIC] = "apic",
    [EXIT_CONTROL_REGISTER] = "control-register",
    [EXIT_XSETBV] = "xsetbv",
    [EXIT_TSC] = "tsc",
    [EXIT_CACHE_FLUSH] = "cache-flush",
    [EXIT_FORBIDDEN] = "forbidden",
    [EXIT_FATAL] = "fatal",
};

void stats_begin_turn(struct vcpu_stats *stats)
{
    atomic_store_explicit(&stats->busy, stats->busy - 2 * host_now() + IN_TURN,
                          memory_order_relaxed);
}

void stats_end_turn(struct vcpu_stats *stats)
{
    atomic_store_explicit(&stats->busy, stats->busy + 2 * host_now() - IN_TURN,
                          memory_order_relaxed);
}

uint64_t stats_busy_ticks(const struct vcpu_stats *stats)
{
    uint64_t busy = stats->busy;

    return (busy & IN_TURN ? busy + 2 * host_now() : busy) / 2;
}

void stats_trace(struct vcpu_stats *stats, enum exit_reason reason, uint64_t rip, uint64_t detail)
{
    stats->trace[stats->traced % TRACE_LENGTH] =
        (struct trace_record){.time = host_now(), .rip = rip, .detail = detail, .reason = reason};
    stats->traced++;
}

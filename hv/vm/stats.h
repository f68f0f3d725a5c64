/* What a vCPU has done. It belongs to the VM, and outlives the vCPU. Only the vCPU writes it, but
 * for `tracing`; readers take no lock, so they may see one exit half counted. */
#pragma once

#include "hv/host.h"

enum exit_reason {
    EXIT_CPUID,
    EXIT_HYPERCALL,
    EXIT_IO,
    EXIT_MMIO,
    EXIT_MEMORY_FAULT,
    EXIT_LOG_FULL,
    EXIT_MSR_READ,
    EXIT_MSR_WRITE,
    EXIT_HALT,
    EXIT_INTERRUPT,
    EXIT_EXCEPTION,
    EXIT_INTERRUPT_WINDOW,
    EXIT_NMI_WINDOW,
    EXIT_APIC,
    EXIT_CONTROL_REGISTER,
    EXIT_XSETBV,
    EXIT_TSC,
    EXIT_CACHE_FLUSH,
    EXIT_FORBIDDEN,
    EXIT_FATAL,
    EXIT_REASONS,
};

extern const char *const exit_reason_names[EXIT_REASONS];

struct exit_counter {
    uint64_t count;
    uint64_t cycles; /* from the exit until the vCPU enters again or gives up its CPU */
};

#define TRACE_LENGTH 32

struct trace_record {
    uint64_t time, rip;
    uint64_t detail; /* the leaf, the MSR, or what the CPU reported */
    enum exit_reason reason;
};

struct vcpu_stats {
    _Alignas(CACHE_LINE) struct exit_counter exits[EXIT_REASONS];
    uint64_t emulated, refused;

    /* Twice the ticks that it has run. During a turn bit 0 is set and the turn's start is taken
     * off, so that one load gives a reader a consistent answer. */
    _Atomic uint64_t busy;

    _Atomic bool tracing;
    _Atomic uint64_t traced; /* records ever made; the last TRACE_LENGTH are kept */
    struct trace_record trace[TRACE_LENGTH];
};

void stats_begin_turn(struct vcpu_stats *stats);
void stats_end_turn(struct vcpu_stats *stats);
uint64_t stats_busy_ticks(const struct vcpu_stats *stats);

void stats_trace(struct vcpu_stats *stats, enum exit_reason reason, uint64_t rip, uint64_t detail);

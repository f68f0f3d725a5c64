/* hv/host.h on Linux. Nothing happens by itself: a test sets the inputs in `fake_host`, calls the
 * code under test, and reads what that did from the same place. Link fake_host. */
#pragma once

#include <setjmp.h>

#include "hv/host.h"
#include "hv/lib/limits.h"

#define FAKE_HOST_CPUID_LEAVES 128
#define FAKE_HOST_ANY_SUBLEAF  UINT32_MAX

struct fake_cpu {
    unsigned node;
    unsigned kicks, idles, interrupt_windows;
    uint64_t alarm; /* NEVER unless set. The test calls timer_interrupt() itself. */
};

struct fake_cpuid {
    uint32_t leaf, subleaf;
    struct cpuid_result result;
};

struct fake_host {
    unsigned cpu_count, cpu_index;
    struct fake_cpu cpus[MAX_CPUS];
    void (*on_idle)(void);             /* optional: what happens while the CPU sleeps */
    void (*on_interrupt_window)(void); /* optional: and between two steps of its work */

    uint64_t now, ticks_per_second;
    uint64_t wall_time_at_zero; /* the wall clock follows `now` from here */

    char output[256 * KIB]; /* of the console; kept terminated */
    size_t output_length;
    size_t output_room; /* what the console takes until the test gives it more */
    uint8_t input[64 * KIB];
    size_t input_length, input_read;

    bool supervised;
    char reports[16 * KIB]; /* a line each, while supervised; kept terminated */

    jmp_buf *on_power_off; /* where host_power_off() jumps to; without it, it panics */
    unsigned power_off_status;

    struct host_facts facts;
    uint64_t filled_bytes; /* by host_fill() */
    struct fake_cpuid cpuid[FAKE_HOST_CPUID_LEAVES];
    unsigned cpuid_count;
};

extern struct fake_host fake_host;

/* The state at the program's start: one CPU, time 0 on a clock of 1 GHz, an empty console that
 * takes everything, a supervisor, and zeros in every CPUID leaf. */
void fake_host_reset(void);

/* The latest setting that matches counts. */
void fake_host_set_cpuid(uint32_t leaf, uint32_t subleaf, struct cpuid_result result);

/* Adds to what host_console_read() gives. The test calls console_interrupt() itself. */
void fake_host_type(const char *text);

void fake_host_clear_output(void);

/* For tests/unit/fake/memory.c: a private, anonymous mapping, in which host_fill() may zero pages
 * by giving them back to Linux. So gigabytes of guest RAM cost a test nothing. */
void fake_host_set_ram(void *start, size_t size);

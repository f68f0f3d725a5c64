/* What hv/ needs of the machine, apart from virtualization (hv/vm/backend.h).
 * arch/ and drivers/ implement it in the image, tests/unit/fake on Linux. */
#pragma once

#include "hv/lib/format.h"
#include "hv/x86/cpuid.h"

/* CPUs are numbered from 0, the boot CPU, without gaps. */
unsigned host_cpu_count(void);
unsigned host_cpu_index(void);
unsigned host_cpu_node(unsigned cpu);

/* Interrupts another CPU, which leaves its guest or host_idle(). If it is in the hypervisor, the
 * interrupt waits and ends its next entry or idle at once. */
void host_kick(unsigned cpu);

/* Sleeps with interrupts on until one has been served. */
void host_idle(void);

/* Serves the interrupts that are waiting. The caller holds no lock. */
void host_take_interrupts(void);

/* The TSC, which is invariant and agrees between CPUs. Host time is counted in these ticks. */
uint64_t host_now(void);
uint64_t host_ticks_per_second(void);

/* Has this CPU call timer_interrupt() once, at `deadline` or at once if that has passed. It may
 * come early. Replaces the previous deadline; NEVER cancels it. */
void host_set_alarm(uint64_t deadline);

/* Nanoseconds since 1970, UTC. */
uint64_t host_wall_time(void);

struct cpuid_result host_cpuid(uint32_t leaf, uint32_t subleaf);

/* Sets `size` bytes, a multiple of 8, to a repeated value, as fast as this CPU can. */
void host_fill(void *to, uint64_t value, size_t size);

/* The physical console; one task at a time uses it. Neither call waits: each returns how many
 * bytes it moved. After a short count the driver calls console_interrupt() when it can go on. */
size_t host_console_write(const uint8_t *bytes, size_t count);
size_t host_console_read(uint8_t *bytes, size_t count);

/* Tells whoever supervises this machine of an event, in one line. Does nothing if nobody does. */
PRINTF(1, 2) void host_report(const char *format, ...);
bool host_is_supervised(void);

/* Lets the console's transmitter empty, reports `status`, and turns the machine off. */
NORETURN void host_power_off(unsigned status);

/* Facts for `info`. The strings last for ever. */
struct host_facts {
    const char *cpu_name;
    const char *apic_mode;  /* "xapic" or "x2apic" */
    const char *timer_mode; /* "tsc-deadline" or "one-shot" */
    uint64_t ram_bytes;     /* all that the firmware reports as usable */
    uint64_t image_bytes;   /* the image, and all else of the host's own that is not on the heap */
    uint64_t module_bytes;  /* the files that the boot loader brought */
};

struct host_facts host_facts(void);

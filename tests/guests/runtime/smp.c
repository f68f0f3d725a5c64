#include "tests/guests/runtime/guest.h"

#define STACK_SIZE (8 * KIB)

struct cpu {
    uint32_t apic_id;
    _Atomic bool online;
    struct smp_start_state start_state;
    void (*_Atomic job)(void);
};

extern const char smp_trampoline[], smp_trampoline_end[];

unsigned smp_count;
void *smp_next_stack; /* read by start.asm */

static struct cpu cpus[SMP_MAX_CPUS];
static ALIGNED(16) char stacks[SMP_MAX_CPUS][STACK_SIZE];
static unsigned next_cpu;
static bool next_wants_x2apic;

static void on_wake_up(struct trap_frame *)
{
    apic_eoi();
}

void smp_init(void)
{
    cpus[smp_count++].apic_id = apic_id();
    for (unsigned i = 0; smp_count < SMP_MAX_CPUS; i++) {
        const struct madt_entry *entry = acpi_madt_entry(MADT_LOCAL_APIC, i);

        if (!entry)
            break;
        if (entry->cpu.flags & MADT_ENABLED && entry->cpu.apic_id != cpus[0].apic_id)
            cpus[smp_count++].apic_id = entry->cpu.apic_id;
    }
    trap_set_handler(VECTOR_WAKE_UP, on_wake_up);
}

uint32_t smp_apic_id(unsigned cpu)
{
    return cpus[cpu].apic_id;
}

struct smp_start_state smp_start_state(unsigned cpu)
{
    return cpus[cpu].start_state;
}

void smp_enter(uint32_t cr0, uint32_t edx)
{
    struct cpu *self = &cpus[next_cpu];

    trap_init_cpu(next_cpu);
    if (next_wants_x2apic)
        apic_enable_x2apic();
    else
        apic_enable();
    self->start_state = (struct smp_start_state){cr0, edx, read_dr7()};
    self->job = NULL;
    self->online = true;
    for (;;) {
        while (!self->job)
            wait_for_interrupt();
        self->job();
        cli();
        self->job = NULL;
    }
}

void smp_start(unsigned cpu)
{
    uint32_t startup = APIC_STARTUP | APIC_ASSERT | SMP_TRAMPOLINE_PAGE / PAGE_SIZE;

    memcpy(POINTER(SMP_TRAMPOLINE_PAGE), smp_trampoline, smp_trampoline_end - smp_trampoline);
    next_cpu = cpu;
    next_wants_x2apic = apic_is_x2apic();
    smp_next_stack = stacks[cpu] + STACK_SIZE;
    cpus[cpu].online = false;

    /* The sequence of Intel's SDM, vol. 3, "Typical BSP Initialization Sequence". */
    apic_send(cpus[cpu].apic_id, APIC_INIT | APIC_ASSERT);
    clock_delay_ms(10);
    apic_send(cpus[cpu].apic_id, startup);
    clock_delay_ms(1);
    apic_send(cpus[cpu].apic_id, startup);
    if (!EXPECT_SOON(cpus[cpu].online))
        check_abort("a CPU did not start");
}

void smp_start_all(void)
{
    for (unsigned cpu = 1; cpu < smp_count; cpu++)
        smp_start(cpu);
}

void smp_fork(unsigned cpu, void (*job)(void))
{
    cpus[cpu].job = job;
    apic_send(cpus[cpu].apic_id, APIC_ASSERT | VECTOR_WAKE_UP);
}

void smp_join(unsigned cpu)
{
    if (!EXPECT_SOON(!cpus[cpu].job))
        check_abort("a CPU did not finish its job");
}

void smp_call_each(void (*job)(void))
{
    job();
    for (unsigned cpu = 1; cpu < smp_count; cpu++) {
        smp_fork(cpu, job);
        smp_join(cpu);
    }
}

void smp_call_all(void (*job)(void))
{
    for (unsigned cpu = 1; cpu < smp_count; cpu++)
        smp_fork(cpu, job);
    job();
    for (unsigned cpu = 1; cpu < smp_count; cpu++)
        smp_join(cpu);
}

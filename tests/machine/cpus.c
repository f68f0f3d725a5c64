/* The CPUs, and the interrupts between them. */
#include "arch/x86/apic.h"
#include "arch/x86/instructions.h"
#include "arch/x86/interrupts.h"
#include "arch/x86/percpu.h"
#include "arch/x86/smp.h"
#include "hv/host.h"
#include "hv/x86/cpu.h"
#include "tests/machine/check.h"

#define VECTOR_TEST 0x50
#define ISR_WORDS   8

static unsigned visits;
static uint64_t last_time, boot_cr4;
static _Atomic unsigned received[MAX_CPUS];

static void check_own_state(void)
{
    struct percpu *cpu = percpu_of(host_cpu_index());
    struct PACKED {
        uint16_t limit;
        uint64_t base;
    } gdtr;
    uint64_t stack = (uintptr_t)&gdtr, now = rdtsc_ordered();

    CHECK_EQUAL(host_cpu_index(), visits++);
    CHECK(cpu == this_cpu() && cpu->apic_id == apic_read_id());
    CHECK(cpu->stacks.top[STACK_MAIN] - stack < STACK_MAIN_SIZE);
    __asm__ volatile("sgdt %0" : "=m"(gdtr));
    CHECK_EQUAL(gdtr.base, descriptors_gdt_base());
    CHECK_EQUAL(read_cr0() & (CR0_WP | CR0_CD | CR0_NW | CR0_TS), CR0_WP);
    CHECK_EQUAL(read_cr4(), boot_cr4);
    CHECK(!(__builtin_ia32_readeflags_u64() & RFLAGS_IF));
    CHECK(now >= last_time);
    last_time = now;
}

static void every_cpu_runs_in_turn_with_its_own_state(void)
{
    boot_cr4 = read_cr4();
    smp_call_all(check_own_state);
    CHECK_EQUAL(visits, host_cpu_count());
}

static void count_and_wake_boot_cpu(void)
{
    received[host_cpu_index()]++;
    host_kick(0);
}

static void every_cpu_answers_the_ipis_meant_for_it(void)
{
    interrupt_set_handler(VECTOR_TEST, count_and_wake_boot_cpu);
    for (unsigned cpu = 0; cpu < host_cpu_count(); cpu++) {
        for (unsigned sent = 1; sent <= cpu + 2; sent++) {
            apic_send_ipi(cpu, VECTOR_TEST);
            while (received[cpu] < sent)
                host_idle();
        }
    }
    for (unsigned cpu = 0; cpu < host_cpu_count(); cpu++)
        CHECK_EQUAL(received[cpu], cpu + 2);
}

static void waiting_interrupt_ends_idle_and_gets_its_eoi(void)
{
    static const uint8_t vectors[] = {VECTOR_KICK, VECTOR_POSTED, VECTOR_TEST + 1};

    /* Once every CPU has come back from its handler, no kick is on its way. */
    smp_call_all(take_interrupts);
    take_interrupts();
    for (unsigned i = 0; i < ARRAY_SIZE(vectors); i++) {
        apic_send_ipi(0, vectors[i]);
        host_idle();
        for (unsigned word = 0; word < ISR_WORDS; word++)
            CHECK_EQUAL(apic_read(APIC_ISR + word * APIC_REGISTER_STRIDE), 0);
    }
}

static void clobber_scratch_registers(void)
{
    __asm__ volatile(".irp reg, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11; mov $0, %%\\reg; .endr"
                     :
                     :
                     : "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11");
}

static void interrupt_keeps_the_scratch_registers(void)
{
    uint64_t sum;

    interrupt_set_handler(VECTOR_TEST, clobber_scratch_registers);
    apic_send_ipi(0, VECTOR_TEST);
    /* They get 1 to 9, and are then read as the digits of one number. */
    __asm__ volatile("xor %0, %0\n"
                     ".irp reg, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11\n"
                     "inc %0; mov %0, %%\\reg\n"
                     ".endr\n"
                     "sti; hlt; cli; xor %0, %0\n"
                     ".irp reg, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11\n"
                     "shl $4, %0; add %%\\reg, %0\n"
                     ".endr"
                     : "=&b"(sum)
                     :
                     : "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "memory");
    CHECK_EQUAL(sum, 0x123456789);
}

/* The CPU pushes SS first, so that word shows that an NMI has used the stack. */
static void stray_nmis_come_on_their_own_stack_and_are_ignored(void)
{
    volatile uint64_t *pushed_ss = (uint64_t *)this_cpu()->stacks.top[STACK_NMI] - 1;

    for (unsigned i = 0; i < 2; i++) {
        *pushed_ss = UINT64_MAX;
        apic_send(apic_read_id(), field_make(APIC_NMI, APIC_DELIVERY_MODE));
        while (*pushed_ss == UINT64_MAX)
            continue;
        CHECK_EQUAL((uint16_t)*pushed_ss, HOST_DS);
    }
}

static void cpuid_leaves_that_are_absent_are_zero(void)
{
    struct cpuid_result absent = host_cpuid(cpuid(CPUID_VENDOR, 0).eax + 1, 0);

    CHECK(!(absent.eax | absent.ebx | absent.ecx | absent.edx));
    CHECK(host_cpuid(CPUID_EXTENDED_FEATURES, 0).edx & CPUID_EXT_EDX_NX);
}

const struct test cpu_tests[] = {
    TEST(every_cpu_runs_in_turn_with_its_own_state),
    TEST(every_cpu_answers_the_ipis_meant_for_it),
    TEST(waiting_interrupt_ends_idle_and_gets_its_eoi),
    TEST(interrupt_keeps_the_scratch_registers),
    TEST(stray_nmis_come_on_their_own_stack_and_are_ignored),
    TEST(cpuid_leaves_that_are_absent_are_zero),
    {0},
};

/*
 * A guest that does its worst, as `act=NAME` chooses. It prints "begins" first. If the act comes
 * to an end, the guest prints "survived" and stays as the act left it. Needs two CPUs.
 */
#include "tests/guests/hostile/acts.h"

#define VECTOR_STORM 0x60

static void triple_fault(void)
{
    asm volatile("lidt %0; ud2" ::"m"((struct table_pointer){0}));
}

static void fetch_from_nothing(void)
{
    ((void (*)(void))UNMAPPED_ADDRESS)();
}

static void page_table_in_nothing(void)
{
    paging_root[1] = UNMAPPED_ADDRESS | PTE_ALL;
    FAULT_OF("testb $0, (%0)", "r"(PAGING_ROOT_SPAN));
}

static void stack_in_nothing(void)
{
    trap_set_ist(POINTER(UNMAPPED_ADDRESS + PAGE_SIZE));
    trap_idt[VECTOR_UD].ist = 1;
    FAULT_OF("ud2", );
}

static void idt_in_nothing(void)
{
    struct table_pointer idt = {sizeof(trap_idt) - 1, UNMAPPED_ADDRESS};

    asm volatile("lidt %0; ud2" ::"m"(idt));
}

/* Handlers of #DB. If one ever gets to run, it raises the next #DB itself. */
extern const char write_watched[], rearm_breakpoint[];
asm(".pushsection .text\n"
    "write_watched: mov %rax, (%rdi); jmp write_watched\n"
    ".balign 16\n"
    "rearm_breakpoint: mov %rsi, %dr7; mov %rdi, %dr7; jmp rearm_breakpoint\n"
    ".popsection");

static ALIGNED(PAGE_SIZE) char debug_stack[PAGE_SIZE];

static void handle_db_with(const void *handler, void *stack_top)
{
    trap_set_ist(stack_top);
    trap_set_gate(VECTOR_DB, handler);
    trap_idt[VECTOR_DB].ist = 1;
}

/* The handler's first instruction has a breakpoint, at an address that no other guest runs. */
static void endless_db(void)
{
    uintptr_t offset = (uintptr_t)rearm_breakpoint % PAGE_SIZE;
    char *handler =
        (char *)paging_map(0, ((uintptr_t)rearm_breakpoint - offset) | PTE_ALL) + offset;

    handle_db_with(handler, debug_stack + PAGE_SIZE);
    write_dr0((uintptr_t)handler);
    asm volatile("jmp *%0" ::"r"(handler), "S"(DR7_CLEAR), "D"(DR7_CLEAR | DR7_EXEC(0)) : "memory");
}

/* Delivering #DB writes to a watched stack slot, which raises the next (CVE-2015-8104). */
static void endless_db_on_the_stack(void)
{
    char *slot = debug_stack + PAGE_SIZE - sizeof(uint64_t);

    handle_db_with(write_watched, debug_stack + PAGE_SIZE);
    write_dr0((uintptr_t)slot);
    write_dr7(DR7_CLEAR | DR7_WRITE8(0));
    asm volatile("jmp write_watched" ::"D"(slot) : "memory");
}

static void spin(void)
{
    for (;;)
        asm volatile("");
}

static void halt(void)
{
    halt_forever();
}

/* On QEMU as it comes, one CPU's FXRSTOR corrupts the entries and exits of another. */
static void restore_storm(void)
{
    static ALIGNED(16) uint8_t area[512];

    write_cr4(read_cr4() | CR4_OSFXSR);
    for (;;) {
        for (unsigned i = 0; i < 100; i++)
            asm volatile("fxrstor %0" ::"m"(area));
        cpuid(0, 0);
    }
}

static void endless_string(void)
{
    for (;;)
        memset(POINTER(UNMAPPED_ADDRESS), 0, GIB);
}

static void endless_wbinvd(void)
{
    for (;;)
        asm volatile("wbinvd");
}

static void end_interrupt(struct trap_frame *)
{
    apic_eoi();
}

static void timer_storm(void)
{
    trap_set_handler(VECTOR_STORM, end_interrupt);
    if (smp_index() == 0) {
        ioapic_route(acpi_isa_pin(PIT_IRQ), smp_apic_id(1), VECTOR_STORM);
        pit_program(0, PIT_RATE_GENERATOR, 2);
    }
    apic_write(APIC_TIMER_DIVIDE, APIC_DIVIDE_BY_1);
    apic_write(APIC_LVT_TIMER, APIC_PERIODIC | VECTOR_STORM);
    apic_write(APIC_TIMER_INITIAL, 1);
    for (;;)
        wait_for_interrupt();
}

static void ipi_storm(void)
{
    trap_set_handler(VECTOR_STORM, end_interrupt);
    trap_set_handler(VECTOR_NMI, end_interrupt);
    sti();
    for (;;) {
        apic_send(0, APIC_TO_ALL | APIC_ASSERT | VECTOR_STORM);
        apic_send(0, APIC_TO_OTHERS | APIC_ASSERT | APIC_NMI);
    }
}

static void startup_storm(void)
{
    const uint8_t jump_to_itself[] = {0xeb, 0xfe};

    memcpy(POINTER(SMP_TRAMPOLINE_PAGE), jump_to_itself, sizeof(jump_to_itself));
    for (;;) {
        apic_send(0, APIC_TO_OTHERS | APIC_ASSERT | APIC_INIT);
        apic_send(0, APIC_TO_OTHERS | APIC_ASSERT | APIC_STARTUP | SMP_TRAMPOLINE_PAGE / PAGE_SIZE);
    }
}

/* Does not wait for the UART, as a driver would. */
static void console_flood(void)
{
    static const char line[] = "flood flood flood flood flood flood flood flood flood flood\n";

    for (;;) {
        const char *next = line;
        size_t left = sizeof(line) - 1;

        asm volatile("rep outsb" : "+S"(next), "+c"(left) : "d"(COM1 + UART_DATA) : "memory");
    }
}

#define ON_BOOT_CPU(act)                                                                           \
    {                                                                                              \
#act, act, false                                                                           \
    }
#define ON_EVERY_CPU(act)                                                                          \
    {                                                                                              \
#act, act, true                                                                            \
    }

static const struct act {
    const char *name;
    void (*run)(void);
    bool everywhere;
} acts[] = {
    ON_BOOT_CPU(triple_fault),
    ON_BOOT_CPU(fetch_from_nothing),
    ON_BOOT_CPU(page_table_in_nothing),
    ON_BOOT_CPU(stack_in_nothing),
    ON_BOOT_CPU(idt_in_nothing),
    ON_BOOT_CPU(task_switch),
    ON_BOOT_CPU(bad_xcr0),
    ON_BOOT_CPU(bad_msrs),
    ON_BOOT_CPU(bad_cr0),
    ON_BOOT_CPU(bad_control_registers),
    ON_BOOT_CPU(bad_xapic),
    ON_BOOT_CPU(bad_x2apic),
    ON_BOOT_CPU(bad_ports),
    ON_BOOT_CPU(unmapped_data),
    ON_BOOT_CPU(endless_ac),
    ON_BOOT_CPU(endless_db),
    ON_BOOT_CPU(endless_db_on_the_stack),
    ON_BOOT_CPU(startup_storm),
    ON_BOOT_CPU(console_flood),
    ON_EVERY_CPU(spin),
    ON_EVERY_CPU(halt),
    ON_EVERY_CPU(restore_storm),
    ON_EVERY_CPU(endless_string),
    ON_EVERY_CPU(endless_wbinvd),
    ON_EVERY_CPU(timer_storm),
    ON_EVERY_CPU(ipi_storm),
};

static _Atomic bool parked;

/* With interrupts off, for it has no handlers for the vectors that an act may send it. */
static void park(void)
{
    parked = true;
    halt_forever();
}

static void perform(const struct act *act)
{
    if (act->everywhere) {
        smp_call_all(act->run);
        return;
    }
    smp_fork(1, park);
    EXPECT_SOON(parked);
    act->run();
}

int guest_main(void)
{
    for (const struct act *act = acts; act < acts + ARRAY_SIZE(acts); act++) {
        if (!boot_option_has("act", act->name))
            continue;
        smp_start_all();
        printf("begins\n");
        console_flush();
        perform(act);
        printf("survived\n");
        halt_forever();
    }
    check_abort("the command line names no act");
}

/*
 * Exceptions, interrupts and NMIs arrive where the manuals say, also next to instructions that
 * leave the guest. Needs two CPUs and 16 MiB.
 */
#include "tests/guests/runtime/guest.h"

#define VECTOR_TEST         0x40
#define UNKNOWN_MSR         0x12345678
#define IDT_ERROR_CODE(n)   ((n) << 3 | 2)
#define SELECTOR_BEYOND_GDT 0xfff8
#define FRAME_SIZE          (2 * MIB)

static _Atomic unsigned count;
static volatile struct trap_frame seen;

static void record(struct trap_frame *frame)
{
    seen = *frame;
    count++;
}

static void record_interrupt(struct trap_frame *frame)
{
    record(frame);
    apic_eoi();
}

static void watch(unsigned vector, void (*handler)(struct trap_frame *))
{
    count = 0;
    trap_set_handler(vector, handler);
}

static void make_interrupt_pending(void)
{
    watch(VECTOR_TEST, record_interrupt);
    apic_send(0, APIC_TO_SELF | APIC_ASSERT | VECTOR_TEST);
    EXPECT_SOON(apic_test(APIC_IRR, VECTOR_TEST));
}

static void send_nmi(unsigned cpu)
{
    apic_send(smp_apic_id(cpu), APIC_NMI | APIC_ASSERT);
}

/* Gives a hypervisor every chance to deliver something that it should hold back. */
static void exit_a_few_times(void)
{
    for (unsigned i = 0; i < 20; i++)
        cpuid(0, 0);
}

#define EXPECT_FAULT(expression, expected_vector, expected_code)                                   \
    ({                                                                                             \
        struct fault fault = (expression);                                                         \
        EXPECT_EQ(fault.vector, expected_vector);                                                  \
        EXPECT_EQ(fault.error_code, expected_code);                                                \
        EXPECT_EQ(fault.offset, 0);                                                                \
    })

static void faults_carry_their_error_codes(void)
{
    EXPECT_FAULT(FAULT_OF("divl %0", "r"(0)), VECTOR_DE, 0);
    EXPECT_FAULT(FAULT_OF("ud2", ), VECTOR_UD, 0);
    EXPECT_FAULT(FAULT_OF("mov %0, %%es", "r"(SELECTOR_BEYOND_GDT)), VECTOR_GP,
                 SELECTOR_BEYOND_GDT);
    EXPECT_FAULT(FAULT_OF("mov %0, %%es", "r"(SELECTOR_ABSENT)), VECTOR_NP, SELECTOR_ABSENT);
    EXPECT_FAULT(FAULT_OF("mov %0, %%ss", "r"(SELECTOR_ABSENT)), VECTOR_SS, SELECTOR_ABSENT);
    EXPECT_FAULT(FAULT_OF("testb $0, (%0)", "a"(NON_CANONICAL)), VECTOR_GP, 0);
    write_cr0(read_cr0() | CR0_TS);
    EXPECT_FAULT(FAULT_OF("fnop", ), VECTOR_NM, 0);
    write_cr0(read_cr0() & ~CR0_TS);
}

static void page_faults_report_cause_and_address(void)
{
    static ALIGNED(PAGE_SIZE) char page[PAGE_SIZE];
    char *absent = paging_map(0, 0), *read_only = paging_map(1, (uintptr_t)page | PTE_PRESENT);

    EXPECT_FAULT(FAULT_OF("testb $0, 5(%0)", "r"(absent)), VECTOR_PF, 0);
    exit_a_few_times();
    EXPECT_EQ(read_cr2(), (uintptr_t)absent + 5);
    EXPECT_FAULT(FAULT_OF("movb $0, (%0)", "r"(read_only)), VECTOR_PF, PF_PRESENT | PF_WRITE);
    EXPECT_EQ(read_cr2(), (uintptr_t)read_only);

    trap_enter_user();
    struct fault from_user = FAULT_OF("testb $0, (%0)", "r"(read_only));
    trap_leave_user();
    EXPECT_FAULT(from_user, VECTOR_PF, PF_PRESENT | PF_USER);
}

static void misaligned_access_in_ring_3_raises_ac(void)
{
    uint64_t words[2] = {0};

    write_cr0(read_cr0() | CR0_AM);
    trap_enter_user();
    /* Compiled code may itself be misaligned, so none runs with the flag set. */
    asm volatile("pushf; pushf; orq %1, (%%rsp); popf\n" TRY("movl $1, 1(%0)") "popf" ::"r"(words),
                 "i"(RFLAGS_AC)
                 : "memory");
    trap_leave_user();
    write_cr0(read_cr0() & ~CR0_AM);

    struct fault misaligned = trap_take_fault();
    EXPECT_FAULT(misaligned, VECTOR_AC, 0);
    EXPECT_EQ(words[0], 0);
}

static void privileged_instructions_fault_in_ring_3(void)
{
    trap_enter_user();
    struct fault faults[] = {
        FAULT_OF("hlt", ),
        FAULT_OF("wbinvd", ),
        FAULT_OF("wrmsr", "c"(MSR_TSC), "a"(0), "d"(0)),
        FAULT_OF("out %%al, %%dx", "d"(COM1 + UART_SCRATCH), "a"(0)),
        FAULT_OF("mov %0, %%cr8", "r"(0UL)),
        FAULT_OF("mov %0, %%dr7", "r"(DR7_CLEAR)),
    };
    trap_leave_user();
    for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
        EXPECT_FAULT(faults[i], VECTOR_GP, 0);
}

static void refused_msr_write_faults_at_the_instruction(void)
{
    EXPECT_FAULT(FAULT_OF("wrmsr", "c"(UNKNOWN_MSR), "a"(0), "d"(0)), VECTOR_GP, 0);
}

static void on_double_fault(struct trap_frame *frame)
{
    record(frame);
    frame->rip = frame->rsi;
}

#define EXPECT_DOUBLE_FAULT(instruction, ...)                                                      \
    ({                                                                                             \
        watch(VECTOR_DF, on_double_fault);                                                         \
        trap_idt[VECTOR_GP].present = false;                                                       \
        asm volatile("lea 1f(%%rip), %%rsi; " instruction "; 1:" ::__VA_ARGS__ : "rsi", "memory"); \
        trap_idt[VECTOR_GP].present = true;                                                        \
        trap_set_handler(VECTOR_DF, NULL);                                                         \
        EXPECT_EQ(count, 1);                                                                       \
        EXPECT_EQ(seen.error_code, 0);                                                             \
    })

static void fault_while_delivering_gp_becomes_df(void)
{
    EXPECT_DOUBLE_FAULT("movb $0, (%0)", "a"(NON_CANONICAL));
}

static void fault_while_delivering_an_injected_gp_becomes_df(void)
{
    EXPECT_DOUBLE_FAULT("wrmsr", "c"(UNKNOWN_MSR), "a"(0), "d"(0));
}

/* Runs instructions that may change RAX to RDX, and gives the address behind `first`. */
#define ADDRESS_AFTER(first, rest, c, d)                                                           \
    ({                                                                                             \
        uint64_t address_, c_ = (c), d_ = (d);                                                     \
        asm volatile("lea 1f(%%rip), %0\n" first "\n1: " rest                                      \
                     : "=&r"(address_), "+c"(c_), "+d"(d_)::"rax", "rbx", "memory");               \
        address_;                                                                                  \
    })

#define EXPECT_ONE_EVENT_AFTER(...)                                                                \
    ({                                                                                             \
        uint64_t expected_rip = ADDRESS_AFTER(__VA_ARGS__);                                        \
        EXPECT_EQ(count, 1);                                                                       \
        EXPECT_EQ(seen.rip, expected_rip);                                                         \
    })

static void software_interrupts_return_behind_the_instruction(void)
{
    watch(VECTOR_BP, record);
    EXPECT_ONE_EVENT_AFTER("int3", "nop", 0, 0);
    watch(VECTOR_TEST, record);
    EXPECT_ONE_EVENT_AFTER("int $0x40", "nop", 0, 0);
    trap_set_handler(VECTOR_BP, NULL);
}

static void software_interrupts_obey_the_gates_privilege(void)
{
    trap_enter_user();
    struct fault refused = FAULT_OF("int %0", "i"(VECTOR_TEST));
    trap_leave_user();
    EXPECT_FAULT(refused, VECTOR_GP, IDT_ERROR_CODE(VECTOR_TEST));
}

static void interrupt_waits_until_if_is_set(void)
{
    make_interrupt_pending();
    exit_a_few_times();
    EXPECT_EQ(count, 0);
    EXPECT_ONE_EVENT_AFTER("pushf; or %%rcx, (%%rsp); popf", "nop; cli", RFLAGS_IF, 0);
}

static void sti_shadow_covers_exactly_one_instruction(void)
{
    make_interrupt_pending();
    EXPECT_ONE_EVENT_AFTER("sti; nop", "nop; cli", 0, 0);
    make_interrupt_pending();
    EXPECT_ONE_EVENT_AFTER("xor %%eax, %%eax; sti; cpuid", "nop; cli", 0, 0);
    make_interrupt_pending();
    EXPECT_ONE_EVENT_AFTER("sti; in %%dx, %%al", "nop; cli", 0, COM1 + UART_SCRATCH);
    make_interrupt_pending();
    EXPECT_ONE_EVENT_AFTER("sti; rdmsr", "nop; cli", MSR_APIC_BASE, 0);
    make_interrupt_pending();
    EXPECT_ONE_EVENT_AFTER("sti; mov (%%rdx), %%eax", "nop; cli", 0, IOAPIC_ADDRESS);
}

static void sti_then_cli_lets_no_interrupt_in(void)
{
    make_interrupt_pending();
    asm volatile("sti; cli" ::: "memory");
    EXPECT_EQ(count, 0);
    take_interrupts();
    EXPECT_EQ(count, 1);
}

static void hlt_returns_at_once_for_a_pending_interrupt(void)
{
    make_interrupt_pending();
    EXPECT_ONE_EVENT_AFTER("sti; hlt", "cli", 0, 0);
}

static void hlt_sleeps_until_the_timer(void)
{
    watch(VECTOR_TEST, record_interrupt);
    apic_write(APIC_LVT_TIMER, VECTOR_TEST);
    apic_write(APIC_TIMER_DIVIDE, APIC_DIVIDE_BY_1);
    apic_write(APIC_TIMER_INITIAL, 1000000);
    EXPECT_ONE_EVENT_AFTER("sti; hlt", "cli", 0, 0);
}

static _Atomic bool awake;

static void sleep_with_interrupts_off(void)
{
    asm volatile("hlt" ::: "memory");
    awake = true;
}

static void nmi_wakes_a_cpu_halted_with_interrupts_off(void)
{
    watch(VECTOR_NMI, record);
    smp_fork(1, sleep_with_interrupts_off);
    clock_delay_ms(20);
    EXPECT(!awake);
    /* An NMI that comes before the HLT does not end it. */
    for (unsigned sent = 1; !awake && EXPECT(sent < 1000); sent++) {
        send_nmi(1);
        EXPECT_SOON(count == sent);
        clock_delay_ms(5);
    }
    smp_join(1);
}

static volatile unsigned count_in_first_nmi;

static void send_more_nmis(struct trap_frame *)
{
    if (++count > 1)
        return;
    for (unsigned i = 0; i < 3; i++) {
        send_nmi(0);
        exit_a_few_times();
    }
    count_in_first_nmi = count;
}

static void blocked_nmis_merge_into_one_that_follows_iret(void)
{
    watch(VECTOR_NMI, send_more_nmis);
    send_nmi(0);
    EXPECT_SOON(count >= 2);
    exit_a_few_times();
    EXPECT_EQ(count_in_first_nmi, 1);
    EXPECT_EQ(count, 2);
}

static void unblock_by_a_fault(struct trap_frame *)
{
    if (++count > 1)
        return;
    send_nmi(0);
    FAULT_OF("ud2", );
    exit_a_few_times();
    count_in_first_nmi = count;
}

static void any_iret_unblocks_nmis(void)
{
    watch(VECTOR_NMI, unblock_by_a_fault);
    send_nmi(0);
    EXPECT_SOON(count == 2);
    EXPECT_EQ(count_in_first_nmi, 2);
}

/* A hypervisor that maps memory on demand is interrupted in the middle of the delivery. */
static void use_untouched_stack(unsigned vector)
{
    static uintptr_t top = 2 * FRAME_SIZE;

    top += FRAME_SIZE;
    trap_set_ist(POINTER(top));
    trap_set_gate(vector, trap_stub(vector));
    trap_idt[vector].ist = 1;
}

static void events_reach_an_untouched_stack(void)
{
    use_untouched_stack(VECTOR_NP);
    EXPECT_FAULT(FAULT_OF("mov %0, %%es", "r"(SELECTOR_ABSENT)), VECTOR_NP, SELECTOR_ABSENT);

    use_untouched_stack(VECTOR_TEST);
    watch(VECTOR_TEST, record);
    EXPECT_ONE_EVENT_AFTER("int $0x40", "nop", 0, 0);

    use_untouched_stack(VECTOR_TEST);
    make_interrupt_pending();
    EXPECT_ONE_EVENT_AFTER("sti; nop", "nop; cli", 0, 0);

    use_untouched_stack(VECTOR_NMI);
    watch(VECTOR_NMI, record);
    send_nmi(0);
    EXPECT_SOON(count == 1);
    trap_idt[VECTOR_NP].ist = trap_idt[VECTOR_TEST].ist = trap_idt[VECTOR_NMI].ist = 0;
}

/* A handler alone on its page, which is used only through the window. */
extern const char lonely_handler[];
asm(".pushsection .text.lonely, \"ax\"\n"
    ".balign 4096\n"
    "lonely_handler: incq (%rdx); iretq\n"
    ".balign 4096\n"
    ".popsection");

static void interrupt_reaches_an_untouched_handler(void)
{
    uint64_t calls = 0;

    trap_set_gate(VECTOR_TEST, paging_map(2, (uintptr_t)lonely_handler | PTE_PRESENT));
    make_interrupt_pending();
    asm volatile("sti; nop; nop; cli" ::"d"(&calls) : "memory");
    apic_eoi();
    trap_set_gate(VECTOR_TEST, trap_stub(VECTOR_TEST));
    EXPECT_EQ(calls, 1);
    EXPECT(paging_window[2] & PTE_ACCESSED);
}

int guest_main(void)
{
    smp_start_all();
    RUN(faults_carry_their_error_codes);
    RUN(page_faults_report_cause_and_address);
    RUN(misaligned_access_in_ring_3_raises_ac);
    RUN(privileged_instructions_fault_in_ring_3);
    RUN(refused_msr_write_faults_at_the_instruction);
    RUN(fault_while_delivering_gp_becomes_df);
    RUN(fault_while_delivering_an_injected_gp_becomes_df);
    RUN(software_interrupts_return_behind_the_instruction);
    RUN(software_interrupts_obey_the_gates_privilege);
    RUN(interrupt_waits_until_if_is_set);
    RUN(sti_shadow_covers_exactly_one_instruction);
    RUN(sti_then_cli_lets_no_interrupt_in);
    RUN(hlt_returns_at_once_for_a_pending_interrupt);
    RUN(hlt_sleeps_until_the_timer);
    RUN_IF(smp_count > 1, nmi_wakes_a_cpu_halted_with_interrupts_off);
    RUN(blocked_nmis_merge_into_one_that_follows_iret);
    RUN(any_iret_unblocks_nmis);
    RUN(events_reach_an_untouched_stack);
    RUN(interrupt_reaches_an_untouched_handler);
    return check_status();
}

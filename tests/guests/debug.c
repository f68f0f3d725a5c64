/* Single steps, breakpoints and the debug registers, above all next to instructions that exit. */
#include "tests/guests/runtime/guest.h"

#define DR6_CAUSES (DR6_B(0) | DR6_B(1) | DR6_B(2) | DR6_B(3) | DR6_BD | DR6_BS)
#define SET_TF     "pushf; orq $0x100, (%%rsp); popf\n"

static volatile uint64_t watched[4];
static volatile struct {
    unsigned count;
    uint64_t rip, dr6, dr7;
} seen;

static void on_debug(struct trap_frame *frame)
{
    seen.count++;
    seen.rip = frame->rip;
    seen.dr7 = read_dr7();
    seen.dr6 = read_dr6();
    write_dr6(DR6_CLEAR);
    frame->rflags = (frame->rflags & ~RFLAGS_TF) | RFLAGS_RF;
}

/* `first` and `rest` may change RAX to RDX, and find the address between them in RSI. */
#define EXPECT_DB_BETWEEN(first, rest, a, c, d, causes)                                            \
    ({                                                                                             \
        uint64_t between, a_ = (a), c_ = (c), d_ = (d);                                            \
        seen.count = 0;                                                                            \
        asm volatile("lea 1f(%%rip), %%rsi\n" first "\n1: " rest "; nop; nop"                      \
                     : "=&S"(between), "+a"(a_), "+c"(c_), "+d"(d_)::"rbx", "memory");             \
        EXPECT_EQ(seen.count, 1);                                                                  \
        EXPECT_EQ(seen.rip, between);                                                              \
        EXPECT_EQ(seen.dr6 &DR6_CAUSES, causes);                                                   \
    })

#define EXPECT_STEP(instruction, a, c, d) EXPECT_DB_BETWEEN(SET_TF instruction, "", a, c, d, DR6_BS)

static void debug_registers_start_clear(void)
{
    EXPECT_EQ(read_dr0() | read_dr1() | read_dr2() | read_dr3(), 0);
    EXPECT_EQ(read_dr6(), DR6_CLEAR);
    EXPECT_EQ(read_dr7(), DR7_CLEAR);
}

static void debug_registers_keep_their_values_across_exits(void)
{
    write_dr0(0x1000);
    write_dr1(0xffff800000002000);
    write_dr2(0x7fff00003000);
    write_dr3(0x4000);
    write_dr6(DR6_CLEAR | DR6_B(2));
    write_dr7(DR7_CLEAR | DR7_WRITE8(1));
    cpuid(0, 0);
    EXPECT_EQ(read_dr0(), 0x1000);
    EXPECT_EQ(read_dr1(), 0xffff800000002000);
    EXPECT_EQ(read_dr2(), 0x7fff00003000);
    EXPECT_EQ(read_dr3(), 0x4000);
    EXPECT_EQ(read_dr6(), DR6_CLEAR | DR6_B(2));
    EXPECT_EQ(read_dr7(), DR7_CLEAR | DR7_WRITE8(1));
    write_dr7(DR7_CLEAR);
    write_dr6(DR6_CLEAR);
}

static void upper_halves_of_dr6_and_dr7_are_reserved(void)
{
    EXPECT_EQ(FAULT_OF("mov %0, %%dr6", "r"(DR6_CLEAR | BIT(32))).vector, VECTOR_GP);
    EXPECT_EQ(FAULT_OF("mov %0, %%dr7", "r"(DR7_CLEAR | BIT(32))).vector, VECTOR_GP);
}

static void single_step_stops_behind_a_plain_instruction(void)
{
    EXPECT_STEP("nop", 0, 0, 0);
}

static void single_step_stops_behind_a_skipped_instruction(void)
{
    EXPECT_STEP("cpuid", 0, 0, 0);
    EXPECT_STEP(".byte 0x2e, 0x2e; cpuid", 0, 0, 0);
    EXPECT_STEP("rdmsr", 0, MSR_APIC_BASE, 0);
    EXPECT_STEP("wrmsr", rdmsr(MSR_EFER), MSR_EFER, 0);
    EXPECT_STEP("in %%dx, %%al", 0, 0, COM1 + UART_SCRATCH);
    EXPECT_STEP("out %%al, %%dx", 0, 0, COM1 + UART_SCRATCH);
}

static void single_step_stops_behind_an_emulated_instruction(void)
{
    EXPECT_STEP("mov (%%rdx), %%eax", 0, 0, IOAPIC_ADDRESS);
    EXPECT_STEP("mov %%eax, (%%rdx)", 0, 0, IOAPIC_ADDRESS);
    EXPECT_STEP("mov (%%rdx), %%eax", 0, 0, APIC_ADDRESS + APIC_TIMER_CURRENT);
}

static void mov_ss_delays_a_single_step_by_one_instruction(void)
{
    EXPECT_STEP("mov %%edx, %%ss; nop", 0, 0, SELECTOR_KERNEL_DATA);
    EXPECT_STEP("mov %%edx, %%ss; cpuid", 0, 0, SELECTOR_KERNEL_DATA);
}

static void single_step_works_in_an_sti_shadow(void)
{
    EXPECT_DB_BETWEEN(SET_TF "sti", "cpuid; cli", 0, 0, 0, DR6_BS);
}

static void data_breakpoints_name_their_register(void)
{
    write_dr0((uintptr_t)&watched[0]);
    write_dr1((uintptr_t)&watched[1]);
    write_dr2((uintptr_t)&watched[2]);
    write_dr3((uintptr_t)&watched[3]);
    write_dr7(DR7_CLEAR | DR7_WRITE8(0) | DR7_WRITE8(1) | DR7_WRITE8(2) | DR7_WRITE8(3));
    for (unsigned i = 0; i < ARRAY_SIZE(watched); i++) {
        cpuid(0, 0);
        EXPECT_DB_BETWEEN("mov (%%rdx), %%rbx; mov %%rax, (%%rdx)", "", i + 1, 0,
                          (uintptr_t)&watched[i], DR6_B(i));
        EXPECT_EQ(watched[i], i + 1);
    }
    write_dr7(DR7_CLEAR);
}

/* The handler sets RF, which must let the CPUID run, and be gone when it has been skipped. */
static void instruction_breakpoint_fires_once_before_an_exit(void)
{
    EXPECT_DB_BETWEEN("mov %%rsi, %%dr0; mov %%rdx, %%dr7; nop", "cpuid", 0, 0,
                      DR7_CLEAR | DR7_EXEC(0), DR6_B(0));
    write_dr7(DR7_CLEAR);
}

static void skipping_an_instruction_clears_rf(void)
{
    uint64_t leaf = 0, dr7 = DR7_CLEAR | DR7_EXEC(0) | DR7_EXEC(1);

    seen.count = 0;
    asm volatile("lea 1f(%%rip), %%rcx; mov %%rcx, %%dr0\n"
                 "lea 2f(%%rip), %%rcx; mov %%rcx, %%dr1\n"
                 "mov %%rdx, %%dr7; nop\n"
                 "1: cpuid\n"
                 "2: nop"
                 : "+a"(leaf), "+d"(dr7)::"rbx", "rcx", "memory");
    write_dr7(DR7_CLEAR);
    EXPECT_EQ(seen.count, 2);
}

static void general_detect_guards_the_debug_registers(void)
{
    EXPECT_DB_BETWEEN("mov %%rdx, %%dr7", "mov %%dr0, %%rax", 0, 0, DR7_CLEAR | DR7_GD, DR6_BD);
    EXPECT_EQ(seen.dr7, DR7_CLEAR);
}

static void int1_traps_and_leaves_dr6_alone(void)
{
    EXPECT_DB_BETWEEN(".byte 0xf1", "", 0, 0, 0, 0);
}

int guest_main(void)
{
    trap_set_handler(VECTOR_DB, on_debug);
    RUN(debug_registers_start_clear);
    RUN(debug_registers_keep_their_values_across_exits);
    RUN(upper_halves_of_dr6_and_dr7_are_reserved);
    RUN(single_step_stops_behind_a_plain_instruction);
    RUN(single_step_stops_behind_a_skipped_instruction);
    RUN(single_step_stops_behind_an_emulated_instruction);
    RUN(mov_ss_delays_a_single_step_by_one_instruction);
    RUN(single_step_works_in_an_sti_shadow);
    RUN(data_breakpoints_name_their_register);
    RUN(instruction_breakpoint_fires_once_before_an_exit);
    RUN(skipping_an_instruction_clears_rf);
    RUN(general_detect_guards_the_debug_registers);
    RUN(int1_traps_and_leaves_dr6_alone);
    return check_status();
}

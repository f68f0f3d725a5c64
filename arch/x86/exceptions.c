/* The host expects no exception: each is a panic that says what happened, and where. */
#include "arch/x86/backtrace.h"
#include "arch/x86/instructions.h"
#include "arch/x86/interrupts.h"
#include "arch/x86/percpu.h"
#include "hv/x86/cpu.h"

#define PF_PRESENT BIT(0)
#define PF_WRITE   BIT(1)
#define PF_FETCH   BIT(4)

/* As vectors.asm and the CPU push it. */
struct exception_frame {
    uint64_t gpr[GPRS]; /* RSP's slot means nothing */
    uint64_t vector, error_code, rip, cs, rflags, rsp, ss;
};

NORETURN void exception_report(struct exception_frame *frame);

static const char *const names[VECTOR_FIRST_INTERRUPT] = {
    [VECTOR_DE] = "divide error",         [VECTOR_DB] = "debug exception",
    [VECTOR_BP] = "breakpoint",           [VECTOR_UD] = "invalid opcode",
    [VECTOR_NM] = "device not available", [VECTOR_DF] = "double fault",
    [VECTOR_TS] = "invalid TSS",          [VECTOR_NP] = "segment not present",
    [VECTOR_SS] = "stack fault",          [VECTOR_GP] = "general protection fault",
};

static void describe_page_fault(struct sink *out, uint64_t error_code, uint64_t address)
{
    const char *access = error_code & PF_WRITE ? "write to" : "read of";

    print(out, "page fault: %s %s address 0x%lx", error_code & PF_FETCH ? "execution of" : access,
          error_code & PF_PRESENT ? "protected" : "unmapped", address);
}

/* A fault in a guard is a double fault, unless there was still room to deliver it. */
static void describe(struct sink *out, const struct exception_frame *frame)
{
    uint64_t cr2 = read_cr2();
    bool sets_cr2 = frame->vector == VECTOR_PF || frame->vector == VECTOR_DF;

    if (sets_cr2 && stacks_is_guard(&this_cpu()->stacks, cr2))
        print(out, "stack overflow");
    else if (frame->vector == VECTOR_PF)
        describe_page_fault(out, frame->error_code, cr2);
    else if (names[frame->vector])
        print(out, "%s", names[frame->vector]);
    else
        print(out, "exception %lu", frame->vector);
}

static void print_registers(struct sink *out, const struct exception_frame *frame)
{
    static const char labels[GPRS][4] = {"rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi",
                                         "r8",  "r9",  "r10", "r11", "r12", "r13", "r14", "r15"};

    for (unsigned i = 0; i < GPRS; i++)
        print(out, "%s  %-3s %016lx", i % 4 ? "" : "\n", labels[i],
              i == RSP ? frame->rsp : frame->gpr[i]);
    print(out, "\n  rip %016lx  rflags 0x%lx  error code 0x%lx", frame->rip, frame->rflags,
          frame->error_code);
}

void exception_report(struct exception_frame *frame)
{
    char chars[768];
    struct text message = text_over(chars, sizeof(chars));

    if (frame->vector == VECTOR_MC)
        interrupt_machine_check();
    describe(&message.sink, frame);
    print(&message.sink, " in ");
    backtrace_print_symbol(&message.sink, frame->rip);
    print_registers(&message.sink, frame);
    panic("%s", chars);
}

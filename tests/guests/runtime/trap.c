#include "tests/guests/runtime/guest.h"

#define STUB_SIZE          16
#define RING0_STACK_SIZE   (4 * KIB)
#define GATE_INTERRUPT     0xe
#define TSS_PRESENT_UNUSED 0x89ULL

struct PACKED tss {
    uint32_t reserved0;
    uint64_t rsp[3], reserved1, ist[7], reserved2;
    uint16_t reserved3, io_map_base;
};

struct fixup {
    uint64_t start, end;
};

extern const char trap_stubs[VECTOR_COUNT][STUB_SIZE];
extern const struct fixup trap_fixups_start[], trap_fixups_end[];

ALIGNED(PAGE_SIZE) struct trap_gate trap_idt[VECTOR_COUNT];

static uint64_t gdt[(SELECTOR_TSS + SMP_MAX_CPUS * TSS_DESCRIPTOR_SIZE) / 8] = {
    [SELECTOR_KERNEL_CODE / 8] = 0x00af9b000000ffff,
    [SELECTOR_KERNEL_DATA / 8] = 0x00cf93000000ffff,
    [SELECTOR_ABSENT / 8] = 0x00cf13000000ffff,
    [SELECTOR_USER_DATA / 8] = 0x00cff3000000ffff,
    [SELECTOR_USER_CODE / 8] = 0x00affb000000ffff,
    [SELECTOR_CONFORMING / 8] = 0x00af9f000000ffff,
};
static struct tss tasks[SMP_MAX_CPUS];
static ALIGNED(16) char ring0_stacks[SMP_MAX_CPUS][RING0_STACK_SIZE];
static struct fault faults[SMP_MAX_CPUS];
static void (*volatile handlers[VECTOR_COUNT])(struct trap_frame *);

const void *trap_stub(unsigned vector)
{
    return trap_stubs[vector];
}

void trap_set_gate(unsigned vector, const void *entry)
{
    uintptr_t offset = (uintptr_t)entry;

    trap_idt[vector] = (struct trap_gate){
        .offset_low = offset,
        .offset_middle = offset >> 16,
        .offset_high = offset >> 32,
        .selector = SELECTOR_KERNEL_CODE,
        .type = GATE_INTERRUPT,
        .present = true,
    };
}

void trap_set_handler(unsigned vector, void (*handler)(struct trap_frame *))
{
    handlers[vector] = handler;
}

void trap_set_ist(void *top)
{
    tasks[smp_index()].ist[0] = (uintptr_t)top;
}

static void on_leave_user(struct trap_frame *frame)
{
    frame->cs = SELECTOR_KERNEL_CODE;
    frame->ss = SELECTOR_KERNEL_DATA;
}

static void on_spurious(struct trap_frame *)
{
}

void trap_init(void)
{
    for (unsigned vector = 0; vector < VECTOR_COUNT; vector++)
        trap_set_gate(vector, trap_stub(vector));
    trap_idt[VECTOR_LEAVE_USER].dpl = 3;
    trap_set_handler(VECTOR_LEAVE_USER, on_leave_user);
    trap_set_handler(VECTOR_SPURIOUS, on_spurious);
}

void trap_init_cpu(unsigned cpu)
{
    struct table_pointer gdtr = {sizeof(gdt) - 1, (uintptr_t)gdt};
    struct table_pointer idtr = {sizeof(trap_idt) - 1, (uintptr_t)trap_idt};
    uint16_t selector = SELECTOR_TSS + cpu * TSS_DESCRIPTOR_SIZE;

    faults[cpu].vector = NO_FAULT;
    tasks[cpu].rsp[0] = (uintptr_t)ring0_stacks[cpu] + RING0_STACK_SIZE;
    tasks[cpu].io_map_base = sizeof(struct tss);
    /* The image lies below 16 MiB, so the base's first field is enough. */
    gdt[selector / 8] =
        TSS_PRESENT_UNUSED << 40 | (uintptr_t)&tasks[cpu] << 16 | (sizeof(struct tss) - 1);
    asm volatile("lgdt %0; lidt %1; ltr %2" ::"m"(gdtr), "m"(idtr), "r"(selector) : "memory");
}

static bool recover(struct trap_frame *frame)
{
    if (frame->vector >= VECTOR_FIRST_INTERRUPT || frame->vector == VECTOR_NMI)
        return false;
    /* Backwards, because the end of one TRY() can be the start of the next. */
    for (size_t i = trap_fixups_end - trap_fixups_start; i-- > 0;) {
        const struct fixup *fixup = &trap_fixups_start[i];

        if (frame->rip < fixup->start || frame->rip > fixup->end)
            continue;
        faults[smp_index()] = (struct fault){frame->vector, frame->error_code,
                                             frame->rip - fixup->start, frame->rflags};
        frame->rip = fixup->end;
        frame->rflags &= ~RFLAGS_TF;
        return true;
    }
    return false;
}

void trap_dispatch(struct trap_frame *frame)
{
    void (*handler)(struct trap_frame *) = handlers[frame->vector];

    if (handler) {
        handler(frame);
        return;
    }
    if (recover(frame))
        return;
    printf("CPU %u: vector %lu, error code %#lx, RIP %#lx, RSP %#lx, CR2 %#lx\n", smp_index(),
           frame->vector, frame->error_code, frame->rip, frame->rsp, read_cr2());
    check_abort("an unexpected exception or interrupt");
}

struct fault trap_take_fault(void)
{
    struct fault fault = faults[smp_index()];

    faults[smp_index()] = (struct fault){.vector = NO_FAULT};
    return fault;
}

unsigned try_rdmsr(uint32_t msr, uint64_t *value)
{
    uint32_t low = 0, high = 0;

    asm volatile(TRY("rdmsr") : "+a"(low), "+d"(high) : "c"(msr) : "memory");
    *value = (uint64_t)high << 32 | low;
    return trap_take_fault().vector;
}

unsigned try_wrmsr(uint32_t msr, uint64_t value)
{
    return FAULT_OF("wrmsr", "c"(msr), "a"((uint32_t)value), "d"(value >> 32)).vector;
}

unsigned try_xsetbv(uint32_t index, uint64_t value)
{
    return FAULT_OF("xsetbv", "c"(index), "a"((uint32_t)value), "d"(value >> 32)).vector;
}

void trap_enter_user(void)
{
    asm volatile("mov %%rsp, %%rax\n"
                 "push %0; push %%rax; pushf; push %1; push $1f\n"
                 "iretq\n"
                 "1:" ::"i"(SELECTOR_USER_DATA),
                 "i"(SELECTOR_USER_CODE)
                 : "rax", "memory");
}

void trap_leave_user(void)
{
    asm volatile("int %0" ::"i"(VECTOR_LEAVE_USER) : "memory");
}

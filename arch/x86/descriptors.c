#include "arch/x86/descriptors.h"

#include "arch/x86/percpu.h"
#include "hv/x86/cpu.h"

#define VECTORS   256
#define STUB_SIZE 16

/* SDM vol. 3, "Segment Descriptors" and "64-Bit Mode IDT". */
#define FLAT_CODE_64    0x00af9b000000ffffULL
#define FLAT_DATA       0x00cf93000000ffffULL
#define BASE_LOW        BITS(39, 16)
#define BASE_HIGH       BITS(63, 56)
#define ACCESS          BITS(47, 40)
#define ACCESS_FREE_TSS 0x89
#define ACCESS_GATE     0x8e /* an interrupt gate: interrupts stay off */

struct gate {
    uint16_t offset_low, selector;
    uint8_t ist, access;
    uint16_t offset_middle;
    uint32_t offset_high, reserved;
};

struct PACKED table_register {
    uint16_t limit;
    uint64_t base;
};

_Static_assert(sizeof(struct host_tss) == HOST_TSS_LIMIT + 1, "the TSS's layout");

/* In vectors.asm. */
extern const char vector_stubs[VECTORS][STUB_SIZE];

static _Alignas(sizeof(struct gate)) struct gate idt[VECTORS];

void descriptors_build_idt(void)
{
    for (unsigned vector = 0; vector < VECTORS; vector++) {
        uint64_t stub = (uintptr_t)vector_stubs[vector];

        idt[vector] = (struct gate){
            .offset_low = stub,
            .offset_middle = stub >> 16,
            .offset_high = stub >> 32,
            .selector = HOST_CS,
            .access = ACCESS_GATE,
        };
    }
    /* These can come when the stack pointer is of no use. */
    idt[VECTOR_NMI].ist = STACK_NMI;
    idt[VECTOR_DF].ist = STACK_DOUBLE_FAULT;
    idt[VECTOR_MC].ist = STACK_MACHINE_CHECK;
}

static void fill(struct descriptors *own, const struct stacks *stacks)
{
    uint64_t tss = (uintptr_t)&own->tss;

    own->tss.io_map_base = sizeof(own->tss);
    for (unsigned kind = STACK_MAIN + 1; kind < STACK_KINDS; kind++)
        own->tss.ist[kind] = stacks->top[kind];
    own->gdt[HOST_CS / 8] = FLAT_CODE_64;
    own->gdt[HOST_DS / 8] = FLAT_DATA;
    own->gdt[HOST_TSS / 8] = HOST_TSS_LIMIT | field_make(ACCESS_FREE_TSS, ACCESS) |
                             field_make(tss, BASE_LOW) | field_make(tss >> 24, BASE_HIGH);
    own->gdt[HOST_TSS / 8 + 1] = tss >> 32;
}

/* CS and SS need no reload: start.asm's GDT has the same descriptors at the same selectors. */
void descriptors_load(struct descriptors *own, const struct stacks *stacks)
{
    struct table_register gdtr = {sizeof(own->gdt) - 1, (uintptr_t)own->gdt};
    struct table_register idtr = {sizeof(idt) - 1, (uintptr_t)idt};

    fill(own, stacks);
    __asm__ volatile("lgdt %0; ltr %w1; lldt %w2; lidt %3"
                     :
                     : "m"(gdtr), "r"(HOST_TSS), "r"(0), "m"(idtr)
                     : "memory");
}

uint64_t descriptors_gdt_base(void)
{
    return (uintptr_t)this_cpu()->descriptors.gdt;
}

uint64_t descriptors_idt_base(void)
{
    return (uintptr_t)idt;
}

uint64_t descriptors_tss_base(void)
{
    return (uintptr_t)&this_cpu()->descriptors.tss;
}

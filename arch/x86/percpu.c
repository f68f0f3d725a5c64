#include "arch/x86/percpu.h"

#include "arch/x86/instructions.h"
#include "hv/host.h"
#include "hv/mem/heap.h"
#include "hv/x86/msr.h"

static struct percpu boot_cpu = {.self = &boot_cpu};
static _Alignas(PAGE_SIZE) uint8_t boot_stacks[STACKS_SIZE];

/* For boot/entry.asm: the top of the main stack, which comes first. */
extern uint8_t *const percpu_boot_stack;
uint8_t *const percpu_boot_stack = boot_stacks + STACK_MAIN_SIZE;

struct percpu *percpu_table[MAX_CPUS];

void percpu_load(struct percpu *cpu)
{
    wrmsr(MSR_GS_BASE, (uintptr_t)cpu);
    descriptors_load(&cpu->descriptors, &cpu->stacks);
}

void percpu_init_boot(void)
{
    percpu_table[0] = &boot_cpu;
    boot_cpu.stacks = stacks_over(boot_stacks);
    descriptors_build_idt();
    percpu_load(&boot_cpu);
}

void percpu_guard_boot(void (*function)(void))
{
    boot_cpu.stacks = stacks_map(boot_stacks, 0);
    percpu_load(&boot_cpu);
    stacks_switch(boot_cpu.stacks.top[STACK_MAIN], function);
}

struct percpu *percpu_create(unsigned index, uint32_t apic_id, unsigned node)
{
    uint8_t *memory = heap_alloc(STACKS_SIZE + sizeof(struct percpu), node, NULL);

    if (!memory)
        panic("there is too little memory for the stacks of CPU %u", index);

    struct percpu *cpu = (struct percpu *)(memory + STACKS_SIZE);

    *cpu = (struct percpu){cpu, index, apic_id, node, .stacks = stacks_map(memory, index)};
    percpu_table[index] = cpu;
    return cpu;
}

unsigned host_cpu_index(void)
{
    return this_cpu_index();
}

unsigned host_cpu_node(unsigned cpu)
{
    return percpu_of(cpu)->node;
}

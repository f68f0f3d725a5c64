#include "hv/lib/log.h"
#include "hv/vm/vm.h"

static const char *const gpr_names[GPRS] = {
    "rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi",
    "r8",  "r9",  "r10", "r11", "r12", "r13", "r14", "r15",
};

void vcpu_dump(const struct vcpu *vcpu)
{
    const struct cpu_state *cpu = &vcpu->cpu;
    const struct event *event = &vcpu->events.injecting;

    log_message("  vcpu %u at %04x:%016lx in ring %u, rflags %lx", vcpu->index,
                cpu->segment[SEG_CS].selector, cpu->rip, cpu_privilege(cpu), cpu->rflags);
    for (unsigned i = 0; i < GPRS; i += 4)
        log_message("  %-3s %016lx %-3s %016lx %-3s %016lx %-3s %016lx", gpr_names[i], cpu->gpr[i],
                    gpr_names[i + 1], cpu->gpr[i + 1], gpr_names[i + 2], cpu->gpr[i + 2],
                    gpr_names[i + 3], cpu->gpr[i + 3]);
    log_message("  cr0 %016lx cr2 %016lx cr3 %016lx cr4 %016lx", cpu->cr0, vcpu->cr2, cpu->cr3,
                cpu->cr4);
    log_message("  efer %lx gdtr %lx+%x idtr %lx+%x", cpu->efer, cpu->gdtr.base, cpu->gdtr.limit,
                cpu->idtr.base, cpu->idtr.limit);
    if (event->valid)
        log_message("  while it took vector %u", event->vector);
}

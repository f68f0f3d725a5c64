#include "tests/unit/fake/backend.h"

#include <stdlib.h>
#include <string.h>

#define NOT_CURRENT 0xdeaddeaddeaddead
#define CLASS       0xf0

struct fake_backend fake_backend;

static struct fake_vcpu *current[MAX_CPUS];

static struct fake_vcpu *loaded_here(struct vcpu *vcpu)
{
    ASSERT(vcpu->loaded && fake_of(vcpu)->cpu == host_cpu_index());
    return fake_of(vcpu);
}

static void spoil_registers(struct cpu_state *cpu)
{
    cpu->gpr[RSP] = cpu->rip = cpu->rflags = cpu->cr0 = cpu->cr3 = cpu->cr4 = NOT_CURRENT;
    memset(cpu->segment, 0xff, sizeof(cpu->segment));
}

static void load(struct vcpu *vcpu)
{
    struct fake_vcpu *fake = current[host_cpu_index()] = fake_of(vcpu);

    if (vcpu->loaded) {
        loaded_here(vcpu);
        return;
    }
    fake->cpu = host_cpu_index();
    fake->registers = vcpu->cpu;
    fake->shadow = vcpu->events.shadow;
    fake->nmi_masked = vcpu->events.nmi_masked;
    fake->xcr0 = vcpu->xcr0;
    vcpu->stale = STALE_MSRS | STALE_APIC | STALE_TLB;
    vcpu->loaded = true;
}

static void read_registers(struct vcpu *vcpu)
{
    struct cpu_state cpu = loaded_here(vcpu)->registers;

    for (unsigned i = 0; i < GPRS; i++) {
        if (i != RSP)
            cpu.gpr[i] = vcpu->cpu.gpr[i];
    }
    cpu.efer = bits_assign(vcpu->cpu.efer, EFER_LMA, cpu.efer & EFER_LMA);
    vcpu->cpu = cpu;
}

static void write_registers(struct vcpu *vcpu)
{
    struct fake_vcpu *fake = loaded_here(vcpu);

    fake->registers.gpr[RSP] = vcpu->cpu.gpr[RSP];
    fake->registers.rflags = vcpu->cpu.rflags;
}

static void drain_log(struct vcpu *vcpu)
{
    struct fake_mmu *mmu = loaded_here(vcpu)->mmu;

    if (mmu) {
        write_log_see(vcpu, mmu->log, mmu->logged);
        mmu->logged = 0;
    }
}

static void evict(struct vcpu *vcpu)
{
    struct fake_vcpu *fake = fake_of(vcpu);

    if (!vcpu->loaded)
        return;
    read_registers(vcpu);
    vcpu->events.shadow = fake->shadow;
    vcpu->events.nmi_masked = fake->nmi_masked;
    vcpu->xcr0 = fake->xcr0;
    drain_log(vcpu);
    free(fake->mmu);
    fake->mmu = NULL;
    vcpu->loaded = false;
}

static void skip(struct vcpu *vcpu, unsigned length)
{
    struct fake_vcpu *fake = loaded_here(vcpu);

    fake->registers.rip += length;
    fake->shadow = 0;
}

static unsigned blocking(struct vcpu *vcpu)
{
    const struct fake_vcpu *fake = loaded_here(vcpu);

    return (fake->registers.rflags & RFLAGS_IF ? 0 : BLOCKED_BY_IF) |
           (fake->shadow ? BLOCKED_BY_SHADOW : 0) | (fake->nmi_masked ? BLOCKED_BY_NMI : 0);
}

static uint32_t level_triggered(const struct lapic *lapic, unsigned word)
{
    return lapic_get(lapic, lapic_vector_register(APIC_TMR, 32 * word));
}

static void flush(struct fake_vcpu *fake)
{
    if (!fake->mmu) {
        fake->mmu = malloc(sizeof(*fake->mmu));
        ASSERT(fake->mmu);
        fake_mmu_init(fake->mmu, backend.stage2.format, stage2_root(fake->vcpu.vm->memory));
        fake->mmu->logs_writes = backend.stage2.logs_writes;
    }
    fake_mmu_flush(fake->mmu);
}

static void refresh(struct fake_vcpu *fake)
{
    struct vcpu *vcpu = &fake->vcpu;

    if (vcpu->stale & STALE_MSRS) {
        fake->registers.efer =
            bits_assign(vcpu->cpu.efer, EFER_LMA, fake->registers.efer & EFER_LMA);
        fake->pat = vcpu->msrs.pat;
        fake->tsc_offset = vcpu_tsc_offset(vcpu);
        fake->x2apic = lapic_is_x2apic(&vcpu->lapic);
    }
    if (vcpu->stale & STALE_APIC) {
        fake->rvi = lapic_highest_vector(&vcpu->lapic, APIC_IRR);
        fake->svi = lapic_highest_vector(&vcpu->lapic, APIC_ISR);
        for (unsigned i = 0; i < ARRAY_SIZE(fake->eoi_exits); i++)
            fake->eoi_exits[i] = level_triggered(&vcpu->lapic, i);
    }
    if (vcpu->stale & STALE_TLB)
        flush(fake);
    vcpu->stale = 0;
}

static void check_copies(const struct fake_vcpu *fake)
{
    const struct vcpu *vcpu = &fake->vcpu;

    ASSERT(vcpu->events.activity == ACTIVITY_RUNNING && !vcpu->events.injecting.valid);
    ASSERT(!((fake->registers.efer ^ vcpu->cpu.efer) & ~EFER_LMA));
    ASSERT(fake->pat == vcpu->msrs.pat && fake->tsc_offset == vcpu_tsc_offset(vcpu));
    ASSERT(fake->x2apic == lapic_is_x2apic(&vcpu->lapic));
    if (!backend.apicv)
        return;
    ASSERT(fake->rvi == lapic_highest_vector(&vcpu->lapic, APIC_IRR));
    ASSERT(fake->svi == lapic_highest_vector(&vcpu->lapic, APIC_ISR));
    for (unsigned i = 0; i < ARRAY_SIZE(fake->eoi_exits); i++)
        ASSERT(fake->eoi_exits[i] == level_triggered(&vcpu->lapic, i));
}

static void take(struct fake_vcpu *fake, struct event event)
{
    ASSERT(fake_backend.taken_count < FAKE_EVENTS);
    fake_backend.taken[fake_backend.taken_count++] =
        (struct fake_event){fake->vcpu.vm, fake->vcpu.index, event};
    fake->shadow = 0;
    fake->nmi_masked |= event.type == EVENT_NMI;
}

static void assign_vector(struct lapic *lapic, enum apic_register first, uint8_t vector, bool set)
{
    unsigned offset = lapic_vector_register(first, vector);

    lapic_set(lapic, offset, bits_assign(lapic_get(lapic, offset), BIT(vector % 32), set));
}

/* SDM 3C, "Posted-Interrupt Processing". */
static void process_notification(struct fake_vcpu *fake)
{
    struct lapic *lapic = &fake->vcpu.lapic;
    struct posted_interrupts *posted = &lapic->inbox.posted;

    fake_backend.notified[fake->cpu] = false;
    posted->outstanding = 0;
    for (unsigned word = 0; word < LAPIC_VECTOR_WORDS; word++) {
        for (uint64_t set = atomic_exchange(&posted->requests[word], 0); set; set &= set - 1) {
            uint8_t vector = 64 * word + lowest_bit(set);

            assign_vector(lapic, APIC_IRR, vector, true);
            fake->rvi = MAX(fake->rvi, vector);
        }
    }
}

static bool is_interruptible(struct vcpu *vcpu)
{
    return !(blocking(vcpu) & (BLOCKED_BY_IF | BLOCKED_BY_SHADOW));
}

/* SDM 3C, "Virtual-Interrupt Delivery". */
static void deliver_virtual_interrupt(struct fake_vcpu *fake)
{
    struct lapic *lapic = &fake->vcpu.lapic;
    unsigned priority = MAX(lapic_get(lapic, APIC_TPR) & CLASS, fake->svi & CLASS);

    if (!is_interruptible(&fake->vcpu) || (fake->rvi & CLASS) <= priority)
        return;
    fake->svi = fake->rvi;
    assign_vector(lapic, APIC_ISR, fake->svi, true);
    assign_vector(lapic, APIC_IRR, fake->svi, false);
    fake->rvi = lapic_highest_vector(lapic, APIC_IRR);
    take(fake, (struct event){.valid = true, .type = EVENT_INTERRUPT, .vector = fake->svi});
}

static enum exit_action end_slice(struct vcpu *vcpu)
{
    fake_of(vcpu)->spinning = true;
    vcpu->task.slice_left = 0;
    vcpu->task.requests |= TASK_PREEMPT;
    return EXIT_RESUME;
}

static enum exit_action resume(struct vcpu *)
{
    return EXIT_RESUME;
}

/* Runs the guest until something makes it exit. */
static struct fake_step next_exit(struct fake_vcpu *fake)
{
    struct vcpu *vcpu = &fake->vcpu;

    while (!vcpu->task.requests) {
        struct fake_step step = fake_backend.step;

        if (fake_backend.notified[fake->cpu])
            process_notification(fake);
        if ((vcpu->events.windows & WINDOW_NMI) && !fake->nmi_masked && !fake->shadow)
            return (struct fake_step){.exit = exit_window, .reason = EXIT_NMI_WINDOW};
        if ((vcpu->events.windows & WINDOW_INTERRUPT) && is_interruptible(vcpu))
            return (struct fake_step){.exit = exit_window, .reason = EXIT_INTERRUPT_WINDOW};
        if (backend.apicv)
            deliver_virtual_interrupt(fake);
        if (step.vcpu != vcpu)
            return (struct fake_step){.exit = fake_backend.always ? fake_backend.always : end_slice,
                                      .reason = EXIT_INTERRUPT};
        fake_backend.step.vcpu = NULL;
        if (step.in_guest)
            step.in_guest(fake);
        if (step.exit)
            return step;
    }
    return (struct fake_step){.exit = resume, .reason = EXIT_INTERRUPT};
}

static void inject(struct fake_vcpu *fake, struct event *event)
{
    ASSERT(event->type != EVENT_INTERRUPT || is_interruptible(&fake->vcpu));
    ASSERT(event->type != EVENT_NMI || (!fake->nmi_masked && !fake->shadow));
    take(fake, *event);
    event->valid = false;
}

static void run(struct vcpu *vcpu)
{
    struct fake_vcpu *fake = loaded_here(vcpu);

    if (backend.apicv) {
        fake->rvi = MAX(fake->rvi, vcpu->lapic.raised);
        vcpu->lapic.raised = 0;
        lapic_start_listening(vcpu);
    }
    refresh(fake);
    if (vcpu->events.injecting.valid)
        inject(fake, &vcpu->events.injecting);
    do {
        check_copies(fake);

        struct fake_step step = next_exit(fake);

        fake->spinning = false;
        spoil_registers(&vcpu->cpu);
        vcpu_open_exit(vcpu, step.reason);
        if (vcpu->stats->tracing && step.vcpu)
            exit_trace(vcpu, step.reason, fake->registers.rip, 0);
        if (step.exit(vcpu) == EXIT_SKIP_INSTRUCTION)
            skip(vcpu, FAKE_INSTRUCTION_LENGTH);
    } while (vcpu_can_reenter(vcpu));
    if (backend.apicv)
        lapic_stop_listening(vcpu);
}

static uint64_t read_cr4(struct vcpu *vcpu)
{
    return loaded_here(vcpu)->registers.cr4;
}

static uint32_t read_pkru(void)
{
    return 0;
}

static void write_xcr0(uint64_t value)
{
    current[host_cpu_index()]->xcr0 = value;
}

static void notify(unsigned cpu)
{
    ASSERT(backend.apicv && cpu != host_cpu_index());
    fake_backend.notified[cpu] = true;
    fake_backend.notifications++;
}

void fake_backend_reset(void)
{
    fake_backend = (struct fake_backend){0};
    backend = (struct backend){
        .name = "fake",
        .vcpu_size = sizeof(struct fake_vcpu),
        .stage2.gigabyte_pages = true,
        .vpid = true,
        .rdtscp = true,
        .invpcid = true,
        .xsaves = true,
        .xcr0 = XSTATE_X87 | XSTATE_SSE | XSTATE_AVX | XSTATE_AVX512 | XSTATE_PKRU,
        .arch_capabilities = UINT64_MAX,
        .load = load,
        .evict = evict,
        .run = run,
        .read_registers = read_registers,
        .write_registers = write_registers,
        .skip = skip,
        .blocking = blocking,
        .read_cr4 = read_cr4,
        .read_pkru = read_pkru,
        .write_xcr0 = write_xcr0,
        .drain_log = drain_log,
        .notify = notify,
    };
}

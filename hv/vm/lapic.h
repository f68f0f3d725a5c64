/* A vCPU's local APIC (SDM 3A, chapter 11): lapic.c has its registers and priorities, lapic_timer.c
 * its timer, and lapic_bus.c the messages between APICs.
 *
 * The registers have the layout of VMX's virtual-APIC page, so that the CPU can work on them. Only
 * the vCPU writes them. Senders read the few that address it, and write only to its inbox, without
 * a lock. Where there are no posted interrupts, the vCPU empties the same inbox itself. */
#pragma once

#include "hv/lib/addr.h"
#include "hv/lib/state.h"
#include "hv/sched/timer.h"
#include "hv/x86/apic.h"

struct vcpu;
struct vm;

#define LAPIC_VECTORS      256
#define LAPIC_FIRST_VECTOR 16 /* those below are illegal */
#define LAPIC_VECTOR_WORDS (LAPIC_VECTORS / 64)

#define LAPIC_ERROR_SEND_VECTOR    BIT(5)
#define LAPIC_ERROR_RECEIVE_VECTOR BIT(6)

/* VMX's posted-interrupt descriptor (SDM 3C, table 30-1). */
struct posted_interrupts {
    _Alignas(64) _Atomic uint64_t requests[LAPIC_VECTOR_WORDS];
    _Atomic uint8_t outstanding; /* bit 0; the rest of the byte is for the IOMMU, and stays 0 */
};

struct lapic_inbox {
    struct posted_interrupts posted;
    /* Set while the CPU would take posted interrupts if it were notified. */
    _Atomic bool listening;

    /* Interrupts that cannot be posted, since they may change the TMR, and their trigger modes. */
    _Atomic uint64_t held[LAPIC_VECTOR_WORDS], held_level[LAPIC_VECTOR_WORDS];
    _Atomic uint32_t nmis;
    _Atomic uint32_t startup; /* lapic_bus.c's SIGNAL_ bits */
};

struct lapic {
    uint32_t *page;
    uint64_t base;   /* IA32_APIC_BASE */
    uint32_t errors; /* since the ESR was last written */
    uint8_t raised;  /* the highest vector set in the IRR since the back end last looked */

    uint64_t tsc_deadline; /* or 0 */
    uint64_t count_end;    /* on the VM's clock, when the current count reaches zero; or 0 */
    struct timer timer;

    struct lapic_inbox inbox;
};

/* The first covers a struct lapic, the second its page. */
extern const struct state_table lapic_state, lapic_page_state;

static inline uint32_t lapic_get(const struct lapic *lapic, unsigned offset)
{
    return __atomic_load_n(&lapic->page[offset / sizeof(uint32_t)], __ATOMIC_RELAXED);
}

static inline void lapic_set(struct lapic *lapic, unsigned offset, uint32_t value)
{
    __atomic_store_n(&lapic->page[offset / sizeof(uint32_t)], value, __ATOMIC_RELAXED);
}

/* For the IRR, the ISR and the TMR, which have 32 vectors in each register. */
static inline unsigned lapic_vector_register(enum apic_register first, uint8_t vector)
{
    return first + vector / 32 * APIC_REGISTER_STRIDE;
}

static inline bool lapic_test_vector(const struct lapic *lapic, enum apic_register first,
                                     uint8_t vector)
{
    return lapic_get(lapic, lapic_vector_register(first, vector)) >> (vector % 32) & 1;
}

/* 0 if there is none. */
uint8_t lapic_highest_vector(const struct lapic *lapic, enum apic_register first);

static inline bool lapic_is_x2apic(const struct lapic *lapic)
{
    return lapic->base & APIC_BASE_X2APIC;
}

/* lapic.c */
void lapic_power_on(struct vcpu *vcpu);
void lapic_reset(struct vcpu *vcpu);

bool lapic_claims(const struct lapic *lapic, gpa_t address);
void lapic_mmio(struct vcpu *vcpu, gpa_t address, unsigned size, bool write, uint64_t *value);

/* False means #GP. */
[[nodiscard]] bool lapic_write_base(struct vcpu *vcpu, uint64_t value);
[[nodiscard]] bool lapic_read_msr(struct vcpu *vcpu, uint32_t msr, uint64_t *value);
[[nodiscard]] bool lapic_write_msr(struct vcpu *vcpu, uint32_t msr, uint64_t value);
[[nodiscard]] bool lapic_write_icr_msr(struct vcpu *vcpu, uint64_t value);
[[nodiscard]] bool lapic_write_cr8(struct vcpu *vcpu, uint64_t value);
uint64_t lapic_read_cr8(const struct lapic *lapic);

/* The callers of these two see to it that events_evaluate() follows. */
void lapic_raise(struct vcpu *vcpu, uint8_t vector, bool level);
void lapic_report_error(struct vcpu *vcpu, uint32_t error);

bool lapic_passes_extint(const struct lapic *lapic);
bool lapic_has_interrupt(const struct lapic *lapic);
uint8_t lapic_acknowledge(struct lapic *lapic);

/* lapic_timer.c */

/* Raises the interrupt if it is due, and has VCPU_TIMER requested when it next will be. */
void lapic_timer_update(struct vcpu *vcpu);
uint32_t lapic_timer_count(struct vcpu *vcpu);
void lapic_timer_write(struct vcpu *vcpu, enum apic_register offset, uint32_t value);
void lapic_timer_write_deadline(struct vcpu *vcpu, uint64_t deadline);

/* lapic_bus.c */

/* From any CPU. Returns whether an APIC accepted. */
bool lapic_deliver(struct vm *vm, struct apic_message message);
/* `command` is the ICR's lower half. */
void lapic_send(struct vcpu *sender, uint32_t command, uint32_t destination);

/* Empty the inbox: the first of posted interrupts, the second of all else, on VCPU_MESSAGE. */
void lapic_collect_posted(struct vcpu *vcpu);
void lapic_collect_messages(struct vcpu *vcpu);

/* A back end with APICv brackets its run() with these. */
void lapic_start_listening(struct vcpu *vcpu);
void lapic_stop_listening(struct vcpu *vcpu);

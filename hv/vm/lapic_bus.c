#include "hv/vm/vm.h"

#define SIGNAL_VECTOR  BITS(7, 0)
#define SIGNAL_STARTUP BIT(8)
#define SIGNAL_INIT    BIT(9)

#define DFR_FLAT BITS(31, 28)

/* We set `outstanding` and then read `listening`; lapic_stop_listening() does the opposite. A
 * notification that finds its CPU in the hypervisor waits there for the next entry. */
static void post(struct vcpu *vcpu, uint8_t vector)
{
    struct lapic_inbox *inbox = &vcpu->lapic.inbox;

    atomic_fetch_or(&inbox->posted.requests[vector / 64], BIT(vector % 64));
    if (atomic_exchange(&inbox->posted.outstanding, 1))
        return;
    if (inbox->listening) {
        unsigned cpu = vcpu->task.cpu;

        if (likely(cpu != host_cpu_index())) {
            backend.notify(cpu);
            return;
        }
    }
    vcpu_request(vcpu, VCPU_EVENT);
}

void lapic_start_listening(struct vcpu *vcpu)
{
    atomic_store_explicit(&vcpu->lapic.inbox.listening, true, memory_order_relaxed);
}

void lapic_stop_listening(struct vcpu *vcpu)
{
    vcpu->lapic.inbox.listening = false;
    if (unlikely(vcpu->lapic.inbox.posted.outstanding))
        vcpu_request_self(vcpu, VCPU_EVENT);
}

static NOINLINE void hold(struct vcpu *vcpu, uint8_t vector, bool level)
{
    struct lapic_inbox *inbox = &vcpu->lapic.inbox;

    if (level)
        atomic_fetch_or(&inbox->held_level[vector / 64], BIT(vector % 64));
    else
        atomic_fetch_and(&inbox->held_level[vector / 64], ~BIT(vector % 64));
    atomic_fetch_or(&inbox->held[vector / 64], BIT(vector % 64));
    vcpu_request(vcpu, VCPU_MESSAGE);
}

static bool takes_interrupts(const struct vcpu *vcpu)
{
    return lapic_get(&vcpu->lapic, APIC_SVR) & APIC_SVR_ENABLE;
}

static bool accept_interrupt(struct vcpu *vcpu, uint8_t vector, bool level)
{
    if (unlikely(!takes_interrupts(vcpu)))
        return false;
    if (unlikely(level || vector < LAPIC_FIRST_VECTOR ||
                 lapic_test_vector(&vcpu->lapic, APIC_TMR, vector)))
        hold(vcpu, vector, level);
    else
        post(vcpu, vector);
    return true;
}

/* Only the first SIPI after an INIT counts. */
static void signal_startup(struct lapic_inbox *inbox, uint8_t vector)
{
    uint32_t old = inbox->startup;

    while (!(old & SIGNAL_STARTUP) &&
           !atomic_compare_exchange_weak(&inbox->startup, &old, old | SIGNAL_STARTUP | vector))
        continue;
}

static bool accept(struct vcpu *vcpu, struct apic_message message)
{
    struct lapic_inbox *inbox = &vcpu->lapic.inbox;

    if (!(vcpu->lapic.base & APIC_BASE_ENABLE))
        return false;
    switch (message.mode) {
    case APIC_FIXED:
    case APIC_LOWEST_PRIORITY:
        return accept_interrupt(vcpu, message.vector, message.level);
    case APIC_NMI:
        inbox->nmis++;
        break;
    case APIC_INIT:
        inbox->startup = SIGNAL_INIT;
        break;
    case APIC_STARTUP:
        vcpu->vm->clock.may_hold = false;
        signal_startup(inbox, message.vector);
        break;
    default: /* the platform has no SMM, and the 8259 is wired to LINT0 only */
        return false;
    }
    vcpu_request(vcpu, VCPU_MESSAGE);
    return true;
}

static bool is_in_logical_set(const struct lapic *lapic, uint32_t destination)
{
    uint32_t id = lapic_get(lapic, APIC_LDR);

    if (lapic_is_x2apic(lapic))
        return id >> 16 == destination >> 16 && (id & destination & BITS(15, 0));
    id = field_get(id, XAPIC_ID);
    if ((lapic_get(lapic, APIC_DFR) & DFR_FLAT) == DFR_FLAT)
        return id & destination;
    return id >> 4 == destination >> 4 && (id & destination & BITS(3, 0));
}

/* NULL if there is none. */
static struct vcpu *find_by_id(const struct vm *vm, uint32_t id)
{
    /* The inverse of platform_apic_id(); an odd ID comes out far too large. */
    uint32_t index = __builtin_rotateright32(id, 1);

    /* The remainder keeps a mispredicted check within the array. */
    return index < vm->vcpu_count ? vm->vcpus[index % MAX_VCPUS] : NULL;
}

/* A set of vCPUs has a bit for each index. */
static uint64_t everyone(const struct vm *vm)
{
    return BITS(vm->vcpu_count - 1, 0);
}

static uint64_t addressees(const struct vm *vm, struct apic_message message)
{
    uint64_t set = 0;

    if (message.destination == X2APIC_BROADCAST)
        return everyone(vm);
    if (!message.logical) {
        const struct vcpu *vcpu = find_by_id(vm, message.destination);

        return vcpu ? BIT(vcpu->index) : 0;
    }
    vm_for_each_vcpu(vcpu, vm) {
        if (is_in_logical_set(&vcpu->lapic, message.destination))
            set |= BIT(vcpu->index);
    }
    return set;
}

static uint64_t least_busy(const struct vm *vm, uint64_t set)
{
    uint64_t choice = 0;
    uint32_t lowest = UINT32_MAX;

    for (; set; set &= set - 1) {
        const struct vcpu *vcpu = vm->vcpus[lowest_bit(set)];
        uint32_t priority = lapic_get(&vcpu->lapic, APIC_TPR);

        if (takes_interrupts(vcpu) && priority < lowest) {
            lowest = priority;
            choice = BIT(vcpu->index);
        }
    }
    return choice;
}

static bool deliver_to(struct vm *vm, uint64_t set, struct apic_message message)
{
    bool accepted = false;

    if (message.mode == APIC_LOWEST_PRIORITY)
        set = least_busy(vm, set);
    for (; set; set &= set - 1)
        accepted |= accept(vm->vcpus[lowest_bit(set)], message);
    return accepted;
}

bool lapic_deliver(struct vm *vm, struct apic_message message)
{
    return deliver_to(vm, addressees(vm, message), message);
}

static NOINLINE void send_any(struct vcpu *sender, uint32_t command, uint32_t destination)
{
    struct vm *vm = sender->vm;
    struct apic_message message = {
        .destination = destination,
        .vector = command,
        .mode = field_get(command, APIC_DELIVERY_MODE),
        .logical = command & APIC_LOGICAL,
    };
    enum apic_shorthand shorthand = field_get(command, APIC_ICR_SHORTHAND);
    uint64_t self = BIT(sender->index);
    uint64_t set = shorthand == APIC_TO_DESTINATION ? addressees(vm, message)
                   : shorthand == APIC_TO_SELF      ? self
                   : shorthand == APIC_TO_ALL       ? everyone(vm)
                                                    : everyone(vm) & ~self;

    /* "INIT level de-assert" only resets arbitration IDs, which no APIC has any longer. */
    if (message.mode == APIC_INIT && (command & (APIC_LEVEL | APIC_ICR_ASSERT)) == APIC_LEVEL)
        return;
    if (message.mode <= APIC_LOWEST_PRIORITY && message.vector < LAPIC_FIRST_VECTOR) {
        lapic_report_error(sender, LAPIC_ERROR_SEND_VECTOR);
        vcpu_request_self(sender, VCPU_EVENT);
    }
    deliver_to(vm, set, message);
}

void lapic_send(struct vcpu *sender, uint32_t command, uint32_t destination)
{
    struct vcpu *receiver = find_by_id(sender->vm, destination);
    uint8_t vector = command;

    /* Nearly every IPI is a fixed one, to one physical ID. */
    if (likely(receiver && !(command & (APIC_DELIVERY_MODE | APIC_LOGICAL | APIC_ICR_SHORTHAND)) &&
               vector >= LAPIC_FIRST_VECTOR))
        accept_interrupt(receiver, vector, false);
    else
        send_any(sender, command, destination);
}

static void raise_all(struct vcpu *vcpu, _Atomic uint64_t *vectors, _Atomic uint64_t *levels)
{
    for (unsigned word = 0; word < LAPIC_VECTOR_WORDS; word++) {
        if (!vectors[word])
            continue;
        for (uint64_t set = atomic_exchange(&vectors[word], 0); set; set &= set - 1) {
            unsigned bit = lowest_bit(set);

            lapic_raise(vcpu, 64 * word + bit, levels && (levels[word] & BIT(bit)));
        }
    }
}

void lapic_collect_posted(struct vcpu *vcpu)
{
    struct posted_interrupts *posted = &vcpu->lapic.inbox.posted;

    if (!posted->outstanding)
        return;
    /* First, so that a sender whose vector we miss notifies us again. */
    posted->outstanding = 0;
    raise_all(vcpu, posted->requests, NULL);
}

void lapic_collect_messages(struct vcpu *vcpu)
{
    struct lapic_inbox *inbox = &vcpu->lapic.inbox;
    uint32_t signals = atomic_exchange(&inbox->startup, 0);

    raise_all(vcpu, inbox->held, inbox->held_level);
    events_add_nmis(vcpu, atomic_exchange(&inbox->nmis, 0));
    if (signals & SIGNAL_INIT)
        vcpu_take_init(vcpu);
    if (signals & SIGNAL_STARTUP)
        vcpu_take_startup(vcpu, signals & SIGNAL_VECTOR);
}

#include "hv/vm/lapic.h"

#include "hv/lib/string.h"
#include "hv/vm/vm.h"

#define VERSION        0x50014 /* integrated, with six LVT entries */
#define PRIORITY_CLASS BITS(7, 4)
#define SVR_FOCUS      BIT(9)
#define LVT_REMOTE_IRR BIT(14)
#define DFR_MODEL      BITS(31, 28)
#define DIVIDE_BITS    (BIT(3) | BITS(1, 0))

#define LVT_BITS  (APIC_VECTOR | APIC_MASKED)
#define LINT_BITS (LVT_BITS | APIC_DELIVERY_MODE | APIC_ACTIVE_LOW | APIC_LEVEL)
#define ICR_BITS                                                                                   \
    (APIC_VECTOR | APIC_DELIVERY_MODE | APIC_LOGICAL | APIC_ICR_ASSERT | APIC_LEVEL |              \
     APIC_ICR_SHORTHAND)

enum access {
    XAPIC_READ = BIT(0),
    XAPIC_WRITE = BIT(1),
    X2APIC_READ = BIT(2),
    X2APIC_WRITE = BIT(3),
    READ = XAPIC_READ | X2APIC_READ,
    WRITE = XAPIC_WRITE | X2APIC_WRITE,
};

struct register_rule {
    uint8_t access;
    uint32_t writable;
    uint32_t read_only; /* a write of any other bit to the MSR raises #GP */
};

#define SLOT(offset) ((offset) / APIC_REGISTER_STRIDE)

static const struct register_rule rules[SLOT(APIC_REGISTERS_END)] = {
    [SLOT(APIC_ID)] = {READ, 0, 0},
    [SLOT(APIC_VERSION)] = {READ, 0, 0},
    [SLOT(APIC_TPR)] = {READ | WRITE, APIC_VECTOR, 0},
    [SLOT(APIC_PPR)] = {READ, 0, 0},
    [SLOT(APIC_EOI)] = {WRITE, 0, 0},
    [SLOT(APIC_LDR)] = {READ | XAPIC_WRITE, XAPIC_ID, 0},
    [SLOT(APIC_DFR)] = {XAPIC_READ | XAPIC_WRITE, DFR_MODEL, 0},
    [SLOT(APIC_SVR)] = {READ | WRITE, APIC_VECTOR | APIC_SVR_ENABLE | SVR_FOCUS, 0},
    [SLOT(APIC_ISR)... SLOT(APIC_ESR) - 1] = {READ, 0, 0},
    [SLOT(APIC_ESR)] = {READ | WRITE, 0, 0},
    [SLOT(APIC_ICR)] = {READ | WRITE, ICR_BITS, 0},
    [SLOT(APIC_ICR_HIGH)] = {XAPIC_READ | XAPIC_WRITE, XAPIC_ID, 0},
    [SLOT(APIC_LVT_TIMER)] = {READ | WRITE, LVT_BITS | APIC_LVT_TIMER_MODE, APIC_SEND_PENDING},
    [SLOT(APIC_LVT_THERMAL)] = {READ | WRITE, LVT_BITS | APIC_DELIVERY_MODE, APIC_SEND_PENDING},
    [SLOT(APIC_LVT_PERFORMANCE)] = {READ | WRITE, LVT_BITS | APIC_DELIVERY_MODE, APIC_SEND_PENDING},
    [SLOT(APIC_LVT_LINT0)] = {READ | WRITE, LINT_BITS, APIC_SEND_PENDING | LVT_REMOTE_IRR},
    [SLOT(APIC_LVT_LINT1)] = {READ | WRITE, LINT_BITS, APIC_SEND_PENDING | LVT_REMOTE_IRR},
    [SLOT(APIC_LVT_ERROR)] = {READ | WRITE, LVT_BITS, APIC_SEND_PENDING},
    [SLOT(APIC_TIMER_INITIAL)] = {READ | WRITE, UINT32_MAX, 0},
    [SLOT(APIC_TIMER_CURRENT)] = {READ, 0, 0},
    [SLOT(APIC_TIMER_DIVIDE)] = {READ | WRITE, DIVIDE_BITS, 0},
    [SLOT(APIC_SELF_IPI)] = {X2APIC_WRITE, APIC_VECTOR, 0},
};

static const struct state_field fields[] = {
    STATE_INTEGER(struct lapic, base),
    STATE_INTEGER(struct lapic, errors),
    STATE_INTEGER(struct lapic, tsc_deadline),
    STATE_INTEGER(struct lapic, count_end),
    STATE_INTEGERS(struct lapic, inbox.posted.requests),
    STATE_INTEGER(struct lapic, inbox.posted.outstanding),
    STATE_INTEGERS(struct lapic, inbox.held),
    STATE_INTEGERS(struct lapic, inbox.held_level),
    STATE_INTEGER(struct lapic, inbox.nmis),
    STATE_INTEGER(struct lapic, inbox.startup),
};

const struct state_table lapic_state = STATE_TABLE("lapic", fields);

static const struct state_field page_fields[] = {
    {"registers", 0, sizeof(uint32_t), APIC_REGISTERS_END / sizeof(uint32_t), NULL},
};

const struct state_table lapic_page_state = STATE_TABLE("lapic-page", page_fields);

static void assign_vector(struct lapic *lapic, enum apic_register first, uint8_t vector, bool set)
{
    unsigned offset = lapic_vector_register(first, vector);

    lapic_set(lapic, offset, bits_assign(lapic_get(lapic, offset), 1U << (vector % 32), set));
}

uint8_t lapic_highest_vector(const struct lapic *lapic, enum apic_register first)
{
    for (int base = LAPIC_VECTORS - 32; base >= 0; base -= 32) {
        uint32_t vectors = lapic_get(lapic, lapic_vector_register(first, base));

        if (vectors)
            return base + highest_bit(vectors);
    }
    return 0;
}

static uint8_t processor_priority(const struct lapic *lapic)
{
    uint8_t task = lapic_get(lapic, APIC_TPR);
    uint8_t in_service = lapic_highest_vector(lapic, APIC_ISR) & PRIORITY_CLASS;

    return MAX(task, in_service);
}

bool lapic_has_interrupt(const struct lapic *lapic)
{
    uint8_t class = lapic_highest_vector(lapic, APIC_IRR) & PRIORITY_CLASS;

    return class && class > processor_priority(lapic);
}

uint8_t lapic_acknowledge(struct lapic *lapic)
{
    uint8_t vector = lapic_highest_vector(lapic, APIC_IRR);

    assign_vector(lapic, APIC_IRR, vector, false);
    assign_vector(lapic, APIC_ISR, vector, true);
    return vector;
}

bool lapic_passes_extint(const struct lapic *lapic)
{
    uint32_t lint0 = lapic_get(lapic, APIC_LVT_LINT0);

    return !(lapic->base & APIC_BASE_ENABLE) ||
           (!(lint0 & APIC_MASKED) && field_get(lint0, APIC_DELIVERY_MODE) == APIC_EXTINT);
}

static void request_service(struct vcpu *vcpu, uint8_t vector, bool level)
{
    struct lapic *lapic = &vcpu->lapic;

    if (unlikely(lapic_test_vector(lapic, APIC_TMR, vector) != level)) {
        assign_vector(lapic, APIC_TMR, vector, level);
        vcpu->stale |= STALE_APIC;
    }
    assign_vector(lapic, APIC_IRR, vector, true);
    lapic->raised = MAX(lapic->raised, vector);
}

void lapic_report_error(struct vcpu *vcpu, uint32_t error)
{
    uint32_t entry = lapic_get(&vcpu->lapic, APIC_LVT_ERROR);

    vcpu->lapic.errors |= error;
    if (entry & APIC_MASKED)
        return;
    if ((entry & APIC_VECTOR) >= LAPIC_FIRST_VECTOR)
        request_service(vcpu, entry, false);
    else
        vcpu->lapic.errors |= LAPIC_ERROR_RECEIVE_VECTOR;
}

void lapic_raise(struct vcpu *vcpu, uint8_t vector, bool level)
{
    if (likely(vector >= LAPIC_FIRST_VECTOR))
        request_service(vcpu, vector, level);
    else
        lapic_report_error(vcpu, LAPIC_ERROR_RECEIVE_VECTOR);
}

static void end_interrupt(struct vcpu *vcpu)
{
    uint8_t vector = lapic_highest_vector(&vcpu->lapic, APIC_ISR);

    if (vector == 0)
        return;
    assign_vector(&vcpu->lapic, APIC_ISR, vector, false);
    vcpu->stale |= STALE_APIC;
    if (lapic_test_vector(&vcpu->lapic, APIC_TMR, vector))
        board_end_of_interrupt(&vcpu->vm->board, vector);
}

static void write_lvt(struct vcpu *vcpu, enum apic_register offset, uint32_t value)
{
    if (!(lapic_get(&vcpu->lapic, APIC_SVR) & APIC_SVR_ENABLE))
        value |= APIC_MASKED;
    if (offset == APIC_LVT_TIMER)
        lapic_timer_write(vcpu, offset, value);
    else
        lapic_set(&vcpu->lapic, offset, value);
}

static void write_svr(struct vcpu *vcpu, uint32_t value)
{
    lapic_set(&vcpu->lapic, APIC_SVR, value);
    for (unsigned lvt = APIC_LVT_TIMER; lvt <= APIC_LVT_ERROR; lvt += APIC_REGISTER_STRIDE)
        write_lvt(vcpu, lvt, lapic_get(&vcpu->lapic, lvt));
}

static void write_xapic_icr(struct vcpu *vcpu, uint32_t value)
{
    uint32_t destination = field_get(lapic_get(&vcpu->lapic, APIC_ICR_HIGH), XAPIC_ID);

    lapic_set(&vcpu->lapic, APIC_ICR, value);
    lapic_send(vcpu, value, destination == XAPIC_BROADCAST ? X2APIC_BROADCAST : destination);
}

/* `value` has only writable bits. */
static void write_register(struct vcpu *vcpu, unsigned offset, uint32_t value)
{
    struct lapic *lapic = &vcpu->lapic;

    switch (offset) {
    case APIC_EOI:
        end_interrupt(vcpu);
        break;
    case APIC_DFR:
        lapic_set(lapic, offset, value | ~DFR_MODEL);
        break;
    case APIC_SVR:
        write_svr(vcpu, value);
        break;
    case APIC_ESR:
        lapic_set(lapic, offset, lapic->errors);
        lapic->errors = 0;
        break;
    case APIC_ICR:
        write_xapic_icr(vcpu, value);
        break;
    case APIC_LVT_TIMER ... APIC_LVT_ERROR:
        write_lvt(vcpu, offset, value);
        break;
    case APIC_TIMER_INITIAL:
    case APIC_TIMER_DIVIDE:
        lapic_timer_write(vcpu, offset, value);
        break;
    case APIC_SELF_IPI:
        lapic_send(vcpu, value | field_make(APIC_TO_SELF, APIC_ICR_SHORTHAND), 0);
        break;
    default:
        lapic_set(lapic, offset, value);
    }
    vcpu_request_self(vcpu, VCPU_EVENT);
}

static uint32_t read_register(struct vcpu *vcpu, unsigned offset)
{
    if (offset == APIC_PPR)
        return processor_priority(&vcpu->lapic);
    if (offset == APIC_TIMER_CURRENT)
        return lapic_timer_count(vcpu);
    return lapic_get(&vcpu->lapic, offset);
}

static bool allows(unsigned offset, enum access access)
{
    return offset < APIC_REGISTERS_END && (rules[SLOT(offset)].access & access);
}

bool lapic_claims(const struct lapic *lapic, gpa_t address)
{
    return (lapic->base & APIC_BASE_ENABLE) && !lapic_is_x2apic(lapic) &&
           align_down(address.raw, PAGE_SIZE) == align_down(lapic->base, PAGE_SIZE);
}

/* The manual defines only aligned accesses of four bytes. Other writes are dropped. */
void lapic_mmio(struct vcpu *vcpu, gpa_t address, unsigned size, bool write, uint64_t *value)
{
    unsigned within = address.raw % APIC_REGISTER_STRIDE;
    unsigned offset = address.raw % PAGE_SIZE - within;

    if (write) {
        if (within == 0 && size == sizeof(uint32_t) && allows(offset, XAPIC_WRITE))
            write_register(vcpu, offset, *value & rules[SLOT(offset)].writable);
    } else if (within < sizeof(uint32_t) && allows(offset, XAPIC_READ)) {
        *value = (read_register(vcpu, offset) >> (8 * within)) & BITS(8 * size - 1, 0);
    } else {
        *value = 0;
    }
}

static unsigned msr_offset(uint32_t msr)
{
    return (msr - MSR_X2APIC_FIRST) * APIC_REGISTER_STRIDE;
}

bool lapic_read_msr(struct vcpu *vcpu, uint32_t msr, uint64_t *value)
{
    unsigned offset = msr_offset(msr);

    if (!lapic_is_x2apic(&vcpu->lapic) || !allows(offset, X2APIC_READ))
        return false;
    *value = read_register(vcpu, offset);
    if (offset == APIC_ICR)
        *value |= (uint64_t)lapic_get(&vcpu->lapic, APIC_ICR_HIGH) << 32;
    return true;
}

bool lapic_write_icr_msr(struct vcpu *vcpu, uint64_t value)
{
    if (unlikely(!lapic_is_x2apic(&vcpu->lapic) || ((uint32_t)value & ~ICR_BITS)))
        return false;
    lapic_set(&vcpu->lapic, APIC_ICR, value);
    lapic_set(&vcpu->lapic, APIC_ICR_HIGH, value >> 32);
    lapic_send(vcpu, value, value >> 32);
    return true;
}

bool lapic_write_msr(struct vcpu *vcpu, uint32_t msr, uint64_t value)
{
    unsigned offset = msr_offset(msr);

    if (offset == APIC_ICR)
        return lapic_write_icr_msr(vcpu, value);
    if (!lapic_is_x2apic(&vcpu->lapic) || !allows(offset, X2APIC_WRITE))
        return false;

    const struct register_rule *rule = &rules[SLOT(offset)];

    if (value & ~(uint64_t)(rule->writable | rule->read_only))
        return false;
    write_register(vcpu, offset, value & rule->writable);
    return true;
}

uint64_t lapic_read_cr8(const struct lapic *lapic)
{
    return field_get(lapic_get(lapic, APIC_TPR), PRIORITY_CLASS);
}

bool lapic_write_cr8(struct vcpu *vcpu, uint64_t value)
{
    if (value > field_get(PRIORITY_CLASS, PRIORITY_CLASS))
        return false;
    write_register(vcpu, APIC_TPR, field_make(value, PRIORITY_CLASS));
    return true;
}

static void set_identity(struct vcpu *vcpu)
{
    struct lapic *lapic = &vcpu->lapic;
    uint32_t id = platform_apic_id(vcpu->index);

    if (lapic_is_x2apic(lapic)) {
        lapic_set(lapic, APIC_ID, id);
        lapic_set(lapic, APIC_LDR, (id / 16) << 16 | 1U << (id % 16));
    } else {
        lapic_set(lapic, APIC_ID, field_make(id, XAPIC_ID));
    }
}

void lapic_reset(struct vcpu *vcpu)
{
    struct lapic *lapic = &vcpu->lapic;

    lapic_collect_posted(vcpu);
    memset(lapic->page, 0, APIC_REGISTERS_END);
    lapic->errors = lapic->raised = 0;
    lapic->tsc_deadline = lapic->count_end = 0;
    set_identity(vcpu);
    lapic_set(lapic, APIC_VERSION, VERSION);
    lapic_set(lapic, APIC_DFR, UINT32_MAX);
    lapic_set(lapic, APIC_SVR, APIC_VECTOR);
    for (unsigned lvt = APIC_LVT_TIMER; lvt <= APIC_LVT_ERROR; lvt += APIC_REGISTER_STRIDE)
        lapic_set(lapic, lvt, APIC_MASKED);
    vcpu->stale |= STALE_APIC;
}

void lapic_power_on(struct vcpu *vcpu)
{
    struct lapic *lapic = &vcpu->lapic;

    lapic->base = PLATFORM_LAPIC | APIC_BASE_ENABLE | (vcpu->index == 0 ? APIC_BASE_BSP : 0);
    lapic_reset(vcpu);
    if (vcpu->index != 0)
        return;
    /* Virtual-wire mode, as firmware leaves the first CPU. */
    lapic_set(lapic, APIC_SVR, APIC_VECTOR | APIC_SVR_ENABLE);
    lapic_set(lapic, APIC_LVT_LINT0, field_make(APIC_EXTINT, APIC_DELIVERY_MODE));
    lapic_set(lapic, APIC_LVT_LINT1, field_make(APIC_NMI, APIC_DELIVERY_MODE));
}

/* SDM 3A, figure 11-27: x2APIC mode is entered from xAPIC mode only, and left by disabling. */
static bool mode_change_is_valid(uint64_t old, uint64_t new)
{
    if (new &APIC_BASE_X2APIC)
        return new &old &APIC_BASE_ENABLE;
    return !(old & APIC_BASE_X2APIC) || !(new &APIC_BASE_ENABLE);
}

bool lapic_write_base(struct vcpu *vcpu, uint64_t value)
{
    struct lapic *lapic = &vcpu->lapic;
    uint64_t defined = model_page_address_mask(&vcpu->vm->model) | APIC_BASE_ENABLE |
                       APIC_BASE_X2APIC | APIC_BASE_BSP;

    if ((value & ~defined) || !mode_change_is_valid(lapic->base, value))
        return false;
    lapic->base = bits_assign(value, APIC_BASE_BSP, vcpu->index == 0);
    if (value & APIC_BASE_ENABLE)
        set_identity(vcpu);
    else
        lapic_reset(vcpu);
    vcpu_mark_stale(vcpu, STALE_APIC | STALE_MSRS);
    return true;
}

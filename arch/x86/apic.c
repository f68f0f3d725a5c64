#include "arch/x86/apic.h"

#include "arch/x86/instructions.h"
#include "arch/x86/interrupts.h"
#include "arch/x86/paging.h"
#include "arch/x86/percpu.h"
#include "hv/host.h"
#include "hv/lib/log.h"
#include "hv/lib/spinlock.h"

#define BASE_ADDRESS    BITS(51, 12)
#define VERSION_MAX_LVT BITS(23, 16)
#define LVT_CMCI        0x2f0
#define ISR_WORDS       8

static bool x2apic;
static volatile uint32_t *xapic;

bool apic_is_x2apic(void)
{
    return x2apic;
}

uint32_t apic_read(enum apic_register offset)
{
    return x2apic ? rdmsr(X2APIC_MSR(offset)) : xapic[offset / sizeof(*xapic)];
}

void apic_write(enum apic_register offset, uint32_t value)
{
    if (likely(x2apic))
        wrmsr(X2APIC_MSR(offset), value);
    else
        xapic[offset / sizeof(*xapic)] = value;
}

uint32_t apic_read_id(void)
{
    return x2apic ? apic_read(APIC_ID) : field_get(apic_read(APIC_ID), XAPIC_ID);
}

static void send_xapic(uint32_t apic_id, uint32_t command)
{
    while (xapic[APIC_ICR / sizeof(*xapic)] & APIC_SEND_PENDING)
        cpu_relax();
    atomic_signal_fence(memory_order_seq_cst);
    xapic[APIC_ICR_HIGH / sizeof(*xapic)] = field_make(apic_id, XAPIC_ID);
    xapic[APIC_ICR / sizeof(*xapic)] = command;
}

void apic_send(uint32_t apic_id, uint32_t command)
{
    if (unlikely(!x2apic)) {
        send_xapic(apic_id, command);
        return;
    }
    /* This WRMSR does not serialize (SDM vol. 3, "MSR Access in x2APIC Mode"). */
    mfence();
    lfence();
    __asm__ volatile("wrmsr" : : "c"(X2APIC_MSR(APIC_ICR)), "a"(command), "d"(apic_id) : "memory");
}

void apic_send_ipi(unsigned cpu, uint8_t vector)
{
    apic_send(percpu_of(cpu)->apic_id, vector);
}

void host_kick(unsigned cpu)
{
    apic_send_ipi(cpu, VECTOR_KICK);
}

void apic_choose_mode(bool want_x2apic)
{
    uint64_t base = rdmsr(MSR_APIC_BASE);

    x2apic = want_x2apic && (cpuid(CPUID_FEATURES, 0).ecx & CPUID_1_ECX_X2APIC);

    /* The mode may be locked, and the firmware chooses it when the IDs need it. */
    if (!x2apic && (base & APIC_BASE_X2APIC)) {
        log_message("x2apic = off is ignored: the firmware has turned x2APIC on");
        x2apic = true;
    }
    if (!x2apic)
        xapic = paging_map_device(base & BASE_ADDRESS, PAGE_SIZE);
    ASSERT(x2apic || xapic);
}

static void mask_local_interrupts(void)
{
    /* An APIC with fewer entries lacks the last of these. */
    static const uint16_t entries[] = {
        APIC_LVT_TIMER,       APIC_LVT_LINT0,   APIC_LVT_LINT1, APIC_LVT_ERROR,
        APIC_LVT_PERFORMANCE, APIC_LVT_THERMAL, LVT_CMCI,
    };
    unsigned last = field_get(apic_read(APIC_VERSION), VERSION_MAX_LVT);

    for (unsigned i = 0; i <= last && i < ARRAY_SIZE(entries); i++) {
        uint32_t entry = apic_read(entries[i]);

        /* Such an entry belongs to the firmware. */
        if (field_get(entry, APIC_DELIVERY_MODE) != APIC_SMI)
            apic_write(entries[i], APIC_MASKED | VECTOR_SPURIOUS);
    }
}

/* An interrupt that the last owner left in service would block its own and all lower classes. */
static void end_stale_interrupts(void)
{
    for (unsigned word = ISR_WORDS; word-- > 0;) {
        for (uint32_t bits = apic_read(APIC_ISR + word * APIC_REGISTER_STRIDE); bits;
             bits &= bits - 1)
            apic_write(APIC_EOI, 0);
    }
}

void apic_init(void)
{
    uint64_t base = rdmsr(MSR_APIC_BASE) | APIC_BASE_ENABLE;

    /* There is no direct step from disabled to x2APIC. */
    wrmsr(MSR_APIC_BASE, base);
    if (x2apic)
        wrmsr(MSR_APIC_BASE, base | APIC_BASE_X2APIC);
    mask_local_interrupts();
    apic_write(APIC_SVR, APIC_SVR_ENABLE | VECTOR_SPURIOUS);
    apic_write(APIC_TPR, 0);
    end_stale_interrupts();
}

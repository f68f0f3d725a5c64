#include "tests/guests/runtime/guest.h"

static bool x2apic[SMP_MAX_CPUS];

/* Left to itself, the compiler may fold an access into an instruction other than MOV. */
static uint32_t mmio_read(uintptr_t address)
{
    uint32_t value;

    asm volatile("movl (%1), %0" : "=r"(value) : "r"(address) : "memory");
    return value;
}

static void mmio_write(uintptr_t address, uint32_t value)
{
    asm volatile("movl %0, (%1)" ::"r"(value), "r"(address) : "memory");
}

void apic_enable(void)
{
    x2apic[smp_index()] = rdmsr(MSR_APIC_BASE) & APIC_BASE_EXTD;
    apic_write(APIC_SVR, APIC_SVR_ENABLE | VECTOR_SPURIOUS);
}

void apic_enable_x2apic(void)
{
    wrmsr(MSR_APIC_BASE, rdmsr(MSR_APIC_BASE) | APIC_BASE_EXTD);
    apic_enable();
}

bool apic_is_x2apic(void)
{
    return x2apic[smp_index()];
}

uint32_t apic_read(enum apic_register reg)
{
    return apic_is_x2apic() ? rdmsr(APIC_MSR(reg)) : mmio_read(APIC_ADDRESS + reg);
}

void apic_write(enum apic_register reg, uint32_t value)
{
    if (apic_is_x2apic())
        wrmsr(APIC_MSR(reg), value);
    else
        mmio_write(APIC_ADDRESS + reg, value);
}

uint32_t apic_id(void)
{
    return apic_read(APIC_ID) >> (apic_is_x2apic() ? 0 : APIC_XAPIC_SHIFT);
}

void apic_eoi(void)
{
    apic_write(APIC_EOI, 0);
}

bool apic_test(enum apic_register first, unsigned vector)
{
    return apic_read(first + vector / 32 * APIC_STRIDE) & BIT(vector % 32);
}

void apic_send(uint32_t destination, uint32_t command)
{
    if (apic_is_x2apic()) {
        /* This WRMSR does not wait for earlier stores. */
        asm volatile("mfence; lfence" ::: "memory");
        wrmsr(APIC_MSR(APIC_ICR), (uint64_t)destination << 32 | command);
        return;
    }
    while (apic_read(APIC_ICR) & APIC_BUSY)
        pause();
    apic_write(APIC_ICR_HIGH, destination << APIC_XAPIC_SHIFT);
    apic_write(APIC_ICR, command);
}

uint32_t ioapic_read(unsigned reg)
{
    mmio_write(IOAPIC_ADDRESS + IOAPIC_SELECT, reg);
    return mmio_read(IOAPIC_ADDRESS + IOAPIC_WINDOW);
}

void ioapic_write(unsigned reg, uint32_t value)
{
    mmio_write(IOAPIC_ADDRESS + IOAPIC_SELECT, reg);
    mmio_write(IOAPIC_ADDRESS + IOAPIC_WINDOW, value);
}

void ioapic_route(unsigned pin, uint32_t destination, uint32_t entry)
{
    ioapic_write(IOAPIC_ENTRY(pin) + 1, destination << APIC_XAPIC_SHIFT);
    ioapic_write(IOAPIC_ENTRY(pin), entry);
}

void pic_mask_all(void)
{
    outb(PIC_MASTER + PIC_DATA, UINT8_MAX);
    outb(PIC_SLAVE + PIC_DATA, UINT8_MAX);
}

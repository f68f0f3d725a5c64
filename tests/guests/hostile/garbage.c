/* Bad values for all that a guest can write. Only those that would end or reboot it are left out.
 */
#include "tests/guests/hostile/acts.h"

#define APIC_PAGE_REGISTERS 0x40
#define APIC_DELIVERY_MODE  (7 << 8)
#define IOAPIC_REGISTERS    0x100
#define ECAM_ADDRESS        0xe0000000
#define CPUID_ADDRESS_SIZES 0x80000008
#define KEYBOARD_COMMAND    0x64
#define PORT_A              0x92
#define ISA_PORTS           0x400
#define PCI_CONFIG_ADDRESS  0xcf8
#define PCI_CONFIG_DATA     0xcfc
#define ROUNDS              20

static uint64_t next_random(void)
{
    static uint64_t state = 0x2545f4914f6cdd1d;

    state ^= state << 13;
    state ^= state >> 7;
    state ^= state << 17;
    return state;
}

/* In turn: no bits, all bits, one bit, a few, and about half. */
static uint64_t next_value(void)
{
    static unsigned turn;
    uint64_t a = next_random(), b = next_random();
    const uint64_t values[] = {0, UINT64_MAX, BIT(a % 64), a & b & UINT32_MAX, a};

    return values[turn++ % ARRAY_SIZE(values)];
}

static void ignore(struct trap_frame *)
{
}

void bad_xcr0(void)
{
    write_cr4(read_cr4() | CR4_OSFXSR | CR4_OSXSAVE);
    for (uint64_t low = 0; low < BIT(10); low++) {
        try_xsetbv(0, low);
        try_xsetbv(0, low ^ next_value());
        try_xsetbv(next_value(), low);
        cpuid(CPUID_XSAVE, 0);
    }
}

/* CPUID's exit makes the hypervisor enter again with whatever it has accepted. */
static void spoil_msr(uint32_t msr)
{
    uint64_t before;

    if (try_rdmsr(msr, &before) != NO_FAULT) {
        try_wrmsr(msr, next_value());
        return;
    }
    for (unsigned i = 0; i < 64 + ROUNDS; i++) {
        if (try_wrmsr(msr, i < 64 ? before ^ BIT(i) : next_value()) == NO_FAULT) {
            cpuid(0, 0);
            try_wrmsr(msr, before);
        }
    }
}

void bad_msrs(void)
{
    static const struct {
        uint32_t first, count;
    } ranges[] = {{0, 0x2000},          {0x40000000, 0x200},  {0x4b564d00, 0x10},
                  {0xc0000000, 0x2000}, {0xc0010000, 0x2000}, {0xffffff00, 0x100}};

    for (size_t i = 0; i < ARRAY_SIZE(ranges); i++) {
        for (uint32_t offset = 0; offset < ranges[i].count; offset++)
            spoil_msr(ranges[i].first + offset);
    }
}

/* The OUT is for its exit, as the CPUID above. */
#define SPOIL_REGISTER(name, value)                                                                \
    FAULT_OF("mov %0, %%" #name "; outb %%al, $0x80; mov %1, %%" #name, "r"((uint64_t)(value)),    \
             "r"(read_##name()))

/* Some bits would fairly end the guest: all its pages are user pages, for one. */
void bad_cr0(void)
{
    for (unsigned bit = 0; bit < 64; bit++) {
        if (BIT(bit) != CR0_PG)
            SPOIL_REGISTER(cr0, read_cr0() ^ BIT(bit));
    }
}

void bad_control_registers(void)
{
    for (unsigned bit = 0; bit < 64; bit++) {
        if (!(BIT(bit) & (CR4_SMEP | CR4_SMAP)))
            SPOIL_REGISTER(cr4, read_cr4() ^ BIT(bit));
        SPOIL_REGISTER(cr8, BIT(bit));
        SPOIL_REGISTER(dr6, BIT(bit));
    }
}

static bool starts_a_cpu(uint64_t command)
{
    return (command & APIC_DELIVERY_MODE) == APIC_INIT ||
           (command & APIC_DELIVERY_MODE) == APIC_STARTUP;
}

/* For a register in which these bits may be a delivery mode. */
static uint64_t next_command(void)
{
    uint64_t value = next_value();

    return starts_a_cpu(value) ? value | APIC_DELIVERY_MODE : value;
}

static void poke_at_every_width(uintptr_t address)
{
    FAULT_OF("movl %k1, (%0)", "r"(address), "r"(next_command()));
    FAULT_OF("movq %q1, (%0)", "r"(address), "r"(next_command()));
    FAULT_OF("movb %b1, 3(%0)", "r"(address), "r"(next_value()));
    FAULT_OF("testw $0, 1(%0); testl $0, (%0); testq $0, 4(%0)", "r"(address));
}

void bad_xapic(void)
{
    trap_set_handler(VECTOR_NMI, ignore);
    for (unsigned round = 0; round < ROUNDS; round++) {
        for (unsigned i = 0; i < APIC_PAGE_REGISTERS; i++)
            poke_at_every_width(APIC_ADDRESS + i * APIC_STRIDE);
        poke_at_every_width(APIC_ADDRESS + PAGE_SIZE - APIC_STRIDE);
    }
    for (unsigned i = 0; i < 4 * IOAPIC_REGISTERS; i++) {
        ioapic_write(i % IOAPIC_REGISTERS, next_command());
        poke_at_every_width(IOAPIC_ADDRESS + IOAPIC_WINDOW);
    }
}

void bad_x2apic(void)
{
    trap_set_handler(VECTOR_NMI, ignore);
    apic_enable_x2apic();
    for (unsigned round = 0; round < 4 * ROUNDS; round++) {
        for (unsigned i = 0; i <= APIC_PAGE_REGISTERS; i++) {
            uint64_t value;

            try_wrmsr(MSR_X2APIC + i, next_command());
            try_rdmsr(MSR_X2APIC + i, &value);
        }
        try_wrmsr(MSR_TSC_DEADLINE, next_value());
    }
}

/* Whether an access of up to four bytes reaches the console, or a port that ends the guest. */
static bool is_spared(unsigned port)
{
    return port + 3 - COM1 < 8 + 3 || port + 3 - EXIT_PORT < 4 + 3 ||
           port + 3 - KEYBOARD_COMMAND <= 3 || port + 3 - PORT_A <= 3;
}

void bad_ports(void)
{
    for (unsigned i = 0; i < 5 * ISA_PORTS; i++) {
        unsigned port = i % ISA_PORTS;

        if (is_spared(port))
            continue;
        outb(port, next_value());
        outw(port, next_value());
        outl(port, next_value());
        inl(port);
    }
    for (unsigned i = 0; i < 10 * ROUNDS; i++) {
        outl(PCI_CONFIG_ADDRESS, next_value() | BIT(31));
        outl(PCI_CONFIG_DATA, next_value());
        inl(PCI_CONFIG_DATA + i % 4);
    }
    inl(UINT16_MAX);
    outl(UINT16_MAX, 0);
}

void unmapped_data(void)
{
    unsigned address_bits = (uint8_t)cpuid(CPUID_ADDRESS_SIZES, 0).eax;

    for (unsigned i = 0; i < 50 * ROUNDS; i++) {
        uint64_t page = (next_value() | 4 * GIB) & (BIT(address_bits) - PAGE_SIZE);
        char *mapped = paging_map(0, page | PTE_ALL);

        poke_at_every_width((uintptr_t)mapped + next_random() % (PAGE_SIZE - 16));
        EXPECT_EQ(*(volatile uint8_t *)mapped, UINT8_MAX);
        poke_at_every_width(ECAM_ADDRESS + next_random() % MIB);
    }
}

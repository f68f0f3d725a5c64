#include "tests/guests/steady/state.h"

#define WORDS(bytes)   ((bytes) / sizeof(uint64_t))
#define ADDRESS_BITS   (BIT(47) - 1)
#define FRAME_SIZE     (2 * MIB)
#define FIRST_FREE_RAM (4 * MIB)
#define SLICE_SIZE     512 /* of each frame, for each CPU */
#define SPARE_ENTRY    IOAPIC_ENTRY(23)
#define SPARE_RTC_BYTE 0x40
#define FCW_RESET      0x37f
#define MXCSR_RESET    0x1f80
#define MXCSR_ROUNDING (3 << 13)
#define DR6_HITS       0xf
#define DR7_LENGTHS    0xcccc0000
#define PAT_LOW_HALF   0x00070406
#define PAT_HIGH_TYPES 0x0505050500000000 /* UC, WC, WT or WP in entries that no page uses */

/* No breakpoint is enabled. With any other kind, QEMU would disarm those of another guest. */
#define DR7_ALL_FOR_PORTS 0x22220000

struct xsave_area {
    uint16_t fcw, fsw;
    uint8_t ftw, reserved[19];
    uint32_t mxcsr, mxcsr_mask;
    uint64_t st[8][2], xmm[16][2], unused[12];
    uint64_t xstate_bv, header_rest[7];
    uint64_t extended[WORDS(2304)];
};

static const uint32_t address_msrs[] = {MSR_LSTAR, MSR_CSTAR, MSR_FS_BASE, MSR_GS_BASE,
                                        MSR_KERNEL_GS_BASE};
static const uint32_t narrow_msrs[] = {MSR_SYSENTER_ESP, MSR_SYSENTER_EIP, MSR_FMASK, MSR_TSC_AUX};

static ALIGNED(64) struct xsave_area expected_vectors[SMP_MAX_CPUS], found_vectors[SMP_MAX_CPUS];
static uint64_t xcr0[SMP_MAX_CPUS];

static uint64_t value_at(uint64_t stamp, uint64_t place)
{
    return (stamp + place) * 0x9e3779b97f4a7c15;
}

static void fill(uint64_t *words, size_t count, uint64_t stamp)
{
    for (size_t i = 0; i < count; i++)
        words[i] = value_at(stamp, i);
}

/* Neighbours differ in XCR0 too, where the CPU has anything beyond AVX. */
void state_prepare_cpu(uint64_t seed)
{
    uint64_t wanted = XCR0_X87 | XCR0_SSE | XCR0_AVX;

    if ((seed + smp_index()) % 3)
        wanted |= XCR0_AVX512 | XCR0_PKRU;
    write_cr4(read_cr4() | CR4_DE | CR4_OSFXSR | CR4_OSXSAVE);
    xcr0[smp_index()] = wanted & cpuid(CPUID_XSAVE, 0).eax;
    xsetbv(xcr0[smp_index()]);
    if (cpuid(CPUID_XSAVE, 0).ebx > sizeof(struct xsave_area))
        check_abort("the XSAVE area is too small");
}

static void save_vectors(struct xsave_area *area)
{
    memset(area, 0, sizeof(*area));
    asm volatile("xsave64 %0" : "+m"(*area) : "a"(UINT32_MAX), "d"(0));
}

static void load_vectors(uint64_t stamp)
{
    struct xsave_area *area = &expected_vectors[smp_index()];

    *area = (struct xsave_area){
        .fcw = FCW_RESET,
        .ftw = UINT8_MAX,
        .mxcsr = MXCSR_RESET | (stamp & MXCSR_ROUNDING),
        .xstate_bv = xcr0[smp_index()],
    };
    fill((uint64_t *)area->st, WORDS(sizeof(area->st) + sizeof(area->xmm)), stamp);
    fill(area->extended, ARRAY_SIZE(area->extended), ~stamp);
    asm volatile("xrstor64 %0" ::"m"(*area), "a"(UINT32_MAX), "d"(0));
    /* The registers keep only some of those bytes. */
    save_vectors(area);
    EXPECT_EQ(area->extended[0], value_at(~stamp, 0));
}

static void check_vectors(uint64_t)
{
    const uint64_t *expected = (const uint64_t *)&expected_vectors[smp_index()];
    const uint64_t *found = (const uint64_t *)&found_vectors[smp_index()];

    EXPECT_EQ(xgetbv(), xcr0[smp_index()]);
    save_vectors(&found_vectors[smp_index()]);
    for (size_t i = 0; i < WORDS(sizeof(struct xsave_area)); i++) {
        if (!EXPECT_EQ(found[i], expected[i]))
            return;
    }
}

static void load_debug_and_control(uint64_t stamp)
{
    write_dr0(value_at(stamp, 0) & ADDRESS_BITS);
    write_dr1(value_at(stamp, 1) & ADDRESS_BITS);
    write_dr2(value_at(stamp, 2) & ADDRESS_BITS);
    write_dr3(value_at(stamp, 3) & ADDRESS_BITS);
    write_dr6(DR6_CLEAR | (stamp & DR6_HITS));
    write_dr7(DR7_CLEAR | DR7_ALL_FOR_PORTS | (stamp & DR7_LENGTHS));
    write_cr2(stamp);
    write_cr8(stamp % 3);
}

static void check_debug_and_control(uint64_t stamp)
{
    EXPECT_EQ(read_dr0(), value_at(stamp, 0) & ADDRESS_BITS);
    EXPECT_EQ(read_dr1(), value_at(stamp, 1) & ADDRESS_BITS);
    EXPECT_EQ(read_dr2(), value_at(stamp, 2) & ADDRESS_BITS);
    EXPECT_EQ(read_dr3(), value_at(stamp, 3) & ADDRESS_BITS);
    EXPECT_EQ(read_dr6(), DR6_CLEAR | (stamp & DR6_HITS));
    EXPECT_EQ(read_dr7(), DR7_CLEAR | DR7_ALL_FOR_PORTS | (stamp & DR7_LENGTHS));
    EXPECT_EQ(read_cr2(), stamp);
    EXPECT_EQ(read_cr8(), stamp % 3);
}

static void load_msrs(uint64_t stamp)
{
    for (size_t i = 0; i < ARRAY_SIZE(address_msrs); i++)
        wrmsr(address_msrs[i], value_at(stamp, i) & ADDRESS_BITS);
    for (size_t i = 0; i < ARRAY_SIZE(narrow_msrs); i++)
        wrmsr(narrow_msrs[i], value_at(stamp, i) >> 32);
    wrmsr(MSR_STAR, stamp << 32);
    wrmsr(MSR_PAT, PAT_LOW_HALF | (stamp & PAT_HIGH_TYPES));
}

static void check_msrs(uint64_t stamp)
{
    for (size_t i = 0; i < ARRAY_SIZE(address_msrs); i++)
        EXPECT_EQ(rdmsr(address_msrs[i]), value_at(stamp, i) & ADDRESS_BITS);
    for (size_t i = 0; i < ARRAY_SIZE(narrow_msrs); i++)
        EXPECT_EQ(rdmsr(narrow_msrs[i]), value_at(stamp, i) >> 32);
    EXPECT_EQ(rdmsr(MSR_STAR), stamp << 32);
    EXPECT_EQ(rdmsr(MSR_PAT), PAT_LOW_HALF | (stamp & PAT_HIGH_TYPES));
}

static void load_memory(uint64_t stamp)
{
    for (uint64_t frame = FIRST_FREE_RAM; frame + FRAME_SIZE <= boot_low_ram_end();
         frame += FRAME_SIZE)
        fill(POINTER(frame + smp_index() * SLICE_SIZE), WORDS(SLICE_SIZE), stamp + frame);
}

static void check_memory(uint64_t stamp)
{
    for (uint64_t frame = FIRST_FREE_RAM; frame + FRAME_SIZE <= boot_low_ram_end();
         frame += FRAME_SIZE) {
        const uint64_t *slice = POINTER(frame + smp_index() * SLICE_SIZE);
        uint64_t differences = 0;

        for (size_t i = 0; i < WORDS(SLICE_SIZE); i++)
            differences |= slice[i] ^ value_at(stamp + frame, i);
        EXPECT_EQ(differences, 0);
    }
}

static void load_devices(uint64_t stamp)
{
    outb(COM1 + UART_SCRATCH, stamp);
    outb(PIC_SLAVE + PIC_DATA, stamp);
    rtc_write(SPARE_RTC_BYTE, stamp);
    ioapic_write(SPARE_ENTRY, APIC_MASKED | (uint8_t)stamp);
}

static void check_devices(uint64_t stamp)
{
    EXPECT_EQ(inb(COM1 + UART_SCRATCH), (uint8_t)stamp);
    EXPECT_EQ(inb(PIC_SLAVE + PIC_DATA), (uint8_t)stamp);
    EXPECT_EQ(rtc_read(SPARE_RTC_BYTE), (uint8_t)stamp);
    EXPECT_EQ(ioapic_read(SPARE_ENTRY), APIC_MASKED | (uint8_t)stamp);
}

const struct part state_parts[] = {
    {load_vectors, check_vectors, false}, {load_debug_and_control, check_debug_and_control, false},
    {load_msrs, check_msrs, false},       {load_memory, check_memory, false},
    {load_devices, check_devices, true},
};
const size_t state_part_count = ARRAY_SIZE(state_parts);

/* XCR0, the XSAVE area's sizes, and the CPUID bits that follow CR4. Needs AVX. */
#include "tests/guests/runtime/guest.h"

#define LEGACY_AND_HEADER_SIZE 576
#define XMM_OFFSET             160
#define XMM_SIZE               256
#define MXCSR_RESET            0x1f80
#define FIRST_EXTENDED         2
#define XCR0_UP_TO_AVX         (XCR0_X87 | XCR0_SSE | XCR0_AVX)
#define XSAVEC_AVAILABLE       BIT(1)
#define XSAVES_AVAILABLE       BIT(3)

static ALIGNED(64) uint8_t area[3 * PAGE_SIZE];

static uint64_t offered(void)
{
    struct cpuid leaf = cpuid(CPUID_XSAVE, 0);

    return (uint64_t)leaf.edx << 32 | leaf.eax;
}

static bool cpu_has_xsave(uint32_t extension)
{
    return cpuid(CPUID_XSAVE, 1).eax & extension;
}

static uint32_t standard_size(uint64_t components)
{
    uint32_t size = LEGACY_AND_HEADER_SIZE;

    for (unsigned i = FIRST_EXTENDED; i < 63; i++) {
        if (!(components & BIT(i)))
            continue;

        struct cpuid component = cpuid(CPUID_XSAVE, i);
        if (component.ebx + component.eax > size)
            size = component.ebx + component.eax;
    }
    return size;
}

static void save_all(void)
{
    asm volatile("xsave64 %0" : "+m"(area) : "a"(UINT32_MAX), "d"(UINT32_MAX));
}

static void xsetbv_needs_osxsave(void)
{
    EXPECT_EQ(try_xsetbv(0, XCR0_X87), VECTOR_UD);
}

static void expect_mirror(uint64_t cr4_bit, struct feature mirror)
{
    write_cr4(read_cr4() | cr4_bit);
    EXPECT(cpu_has(mirror));
    write_cr4(read_cr4() & ~cr4_bit);
    EXPECT(!cpu_has(mirror));
}

static void osxsave_follows_cr4(void)
{
    expect_mirror(CR4_OSXSAVE, FEATURE_OSXSAVE);
}

static void ospke_follows_cr4(void)
{
    expect_mirror(CR4_PKE, FEATURE_OSPKE);
}

static void xcr0_starts_with_x87_alone(void)
{
    EXPECT_EQ(xgetbv(), XCR0_X87);
}

static void vector_registers_start_as_zero(void)
{
    uint32_t mxcsr;
    uint8_t bits = 0;

    xsetbv(offered());
    save_all();
    for (size_t i = XMM_OFFSET; i < XMM_OFFSET + XMM_SIZE; i++)
        bits |= area[i];
    for (size_t i = LEGACY_AND_HEADER_SIZE; i < sizeof(area); i++)
        bits |= area[i];
    EXPECT_EQ(bits, 0);
    asm volatile("stmxcsr %0" : "=m"(mxcsr));
    EXPECT_EQ(mxcsr, MXCSR_RESET);
}

static void area_size_follows_xcr0(void)
{
    const uint64_t values[] = {XCR0_X87, XCR0_X87 | XCR0_SSE, XCR0_UP_TO_AVX,
                               offered() & ~XCR0_PKRU, offered()};

    for (size_t i = 0; i < ARRAY_SIZE(values); i++) {
        EXPECT_EQ(try_xsetbv(0, values[i]), NO_FAULT);
        EXPECT_EQ(cpuid(CPUID_XSAVE, 0).ebx, standard_size(values[i]));
        EXPECT_EQ(cpuid(CPUID_XSAVE, 0).ecx, standard_size(offered()));
        EXPECT_EQ(xgetbv(), values[i]);
    }
}

static void compacted_size_follows_xcr0(void)
{
    xsetbv(XCR0_X87 | XCR0_SSE);
    EXPECT_EQ(cpuid(CPUID_XSAVE, 1).ebx, LEGACY_AND_HEADER_SIZE);
    xsetbv(XCR0_UP_TO_AVX);
    EXPECT_EQ(cpuid(CPUID_XSAVE, 1).ebx, LEGACY_AND_HEADER_SIZE + XMM_SIZE);
}

static void expect_refused(uint32_t index, uint64_t value)
{
    xsetbv(XCR0_X87);
    EXPECT_EQ(try_xsetbv(index, value), VECTOR_GP);
    EXPECT_EQ(xgetbv(), XCR0_X87);
}

static void xsetbv_refuses_malformed_values(void)
{
    expect_refused(0, 0);
    expect_refused(0, XCR0_SSE);
    expect_refused(0, XCR0_UP_TO_AVX | XCR0_BNDREG);
    expect_refused(0, XCR0_UP_TO_AVX | XCR0_OPMASK);
    expect_refused(0, XCR0_X87 | XCR0_SSE | XCR0_AVX512);
    expect_refused(1, XCR0_X87);
}

static void xsetbv_refuses_avx_without_sse(void)
{
    expect_refused(0, XCR0_X87 | XCR0_AVX);
}

static void xsetbv_refuses_components_that_cpuid_does_not_offer(void)
{
    for (unsigned i = 0; i < 64; i++) {
        if (!(offered() & BIT(i)))
            expect_refused(0, offered() | BIT(i));
    }
}

static void avx_needs_its_bit_in_xcr0(void)
{
    xsetbv(XCR0_X87 | XCR0_SSE);
    EXPECT_EQ(FAULT_OF("vzeroupper", ).vector, VECTOR_UD);
    xsetbv(XCR0_UP_TO_AVX);
    EXPECT_EQ(FAULT_OF("vzeroupper", ).vector, NO_FAULT);
}

static void xrstor_brings_back_what_xsave_stored(void)
{
    const uint64_t before[4] = {0x1111, 0x2222, 0x3333, 0x4444};
    uint64_t after[4];

    xsetbv(offered());
    asm volatile("vmovdqu %0, %%ymm9" ::"m"(before));
    cpuid(0, 0);
    save_all();
    asm volatile("vzeroall; xrstor64 %0" ::"m"(area), "a"(UINT32_MAX), "d"(UINT32_MAX));
    cpuid(0, 0);
    asm volatile("vmovdqu %%ymm9, %0" : "=m"(after));
    EXPECT(memcmp(before, after, sizeof(before)) == 0);
}

static void xsaves_runs_where_cpuid_offers_it(void)
{
    EXPECT_EQ(FAULT_OF("xsaves64 (%0)", "r"(area), "a"(XCR0_SSE), "d"(0)).vector, NO_FAULT);
}

int guest_main(void)
{
    RUN(xsetbv_needs_osxsave);
    RUN(osxsave_follows_cr4);
    RUN_IF(cpu_has(FEATURE_PKU), ospke_follows_cr4);
    write_cr4(read_cr4() | CR4_OSFXSR | CR4_OSXSAVE);
    RUN(xcr0_starts_with_x87_alone);
    RUN(vector_registers_start_as_zero);
    RUN(area_size_follows_xcr0);
    RUN_IF(cpu_has_xsave(XSAVEC_AVAILABLE), compacted_size_follows_xcr0);
    RUN(xsetbv_refuses_malformed_values);
    RUN(xsetbv_refuses_avx_without_sse);
    RUN(xsetbv_refuses_components_that_cpuid_does_not_offer);
    RUN(avx_needs_its_bit_in_xcr0);
    RUN(xrstor_brings_back_what_xsave_stored);
    RUN_IF(cpu_has_xsave(XSAVES_AVAILABLE), xsaves_runs_where_cpuid_offers_it);
    return check_status();
}

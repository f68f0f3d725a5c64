/*
 * Looks through all its memory for the host's poison and for what an earlier run of this guest
 * left, and then fills its RAM for the next run to look for.
 */
#include "tests/guests/runtime/guest.h"

#define WORDS_PER_PAGE (PAGE_SIZE / sizeof(uint64_t))

/* Inverted, and hidden from the compiler, so that the image does not hold what it looks for. */
static const volatile uint64_t inverted_poison = ~0x5452414e534f4d21ULL;
static const volatile uint64_t inverted_secret = ~0x5ec2e75ec2e7f00dULL;

static bool is_zero(uint64_t page)
{
    const uint64_t *words = POINTER(page);
    uint64_t bits = 0;

    for (size_t i = 0; i < WORDS_PER_PAGE; i++)
        bits |= words[i];
    return bits == 0;
}

/* At any alignment, because a copy from the host's heap may have moved it. */
static bool holds_a_pattern(uint64_t page)
{
    for (uint64_t at = page; at <= page + PAGE_SIZE - sizeof(uint64_t); at++) {
        uint64_t inverted;

        asm volatile("mov (%1), %0; not %0" : "=r"(inverted) : "r"(at) : "memory");
        if (inverted == inverted_poison || inverted == inverted_secret)
            return true;
    }
    return false;
}

static bool touches(uint64_t page, struct boot_range range)
{
    return page < range.start + range.size && range.start < page + PAGE_SIZE;
}

static bool was_loaded(uint64_t page)
{
    for (unsigned i = 0; i < boot_info.structure_count; i++) {
        if (touches(page, boot_info.structures[i]))
            return true;
    }
    return page < (uintptr_t)image_end;
}

/* The first page that holds what it should not, or `end`. Only a loader's pages may be in use. */
static uint64_t first_leak(uint64_t end)
{
    for (uint64_t page = 0; page < end; page += PAGE_SIZE) {
        /* Address 0 is RAM here, which the compiler must not find out. */
        asm("" : "+r"(page));
        if (!is_zero(page) && (!was_loaded(page) || holds_a_pattern(page)))
            return page;
    }
    return end;
}

static void fill(uint64_t start, uint64_t end, uint64_t inverted)
{
    uint64_t count = (end - start) / sizeof(uint64_t);

    asm volatile("not %2; rep stosq; xor %2, %2"
                 : "+D"(start), "+c"(count), "+a"(inverted)::"memory");
}

static void memory_holds_nothing_of_the_host_or_of_another_vm(void)
{
    EXPECT_EQ(first_leak(boot_low_ram_end()), boot_low_ram_end());
}

static void scan_finds_poison_that_the_guest_plants(void)
{
    fill(SMP_TRAMPOLINE_PAGE + 3, SMP_TRAMPOLINE_PAGE + 3 + sizeof(uint64_t), inverted_poison);
    EXPECT_EQ(first_leak(boot_low_ram_end()), SMP_TRAMPOLINE_PAGE);
}

int guest_main(void)
{
    RUN(memory_holds_nothing_of_the_host_or_of_another_vm);
    RUN(scan_finds_poison_that_the_guest_plants);
    fill(0, SMP_TRAMPOLINE_PAGE, inverted_secret);
    fill(((uintptr_t)image_end + PAGE_SIZE) & -PAGE_SIZE, boot_low_ram_end(), inverted_secret);
    return check_status();
}

/*
 * Instructions on memory that is not RAM. An allowed one must do what the processor does on RAM;
 * any other must raise #UD and change nothing. The last test prints how many were refused.
 */
#include "tests/guests/runtime/guest.h"

#define ARITHMETIC_FLAGS 0x8d5
#define LOGIC_FLAGS      0x8c5 /* AF is undefined */
#define CARRY_FLAG       0x001
#define SPARE_ENTRY      IOAPIC_ENTRY(23)
#define UNCLAIMED_PORT   0x1230
#define RAX_BEFORE       0x8123456789abcdef

struct outcome {
    uint64_t rax, rflags;
};

static void *const unmapped = POINTER(UNMAPPED_ADDRESS);
static volatile uint32_t *const window = POINTER(IOAPIC_ADDRESS + IOAPIC_WINDOW);
static unsigned refusals;

/* The instruction finds the address in RDX, and may change RAX. */
#define OUTCOME_OF(instruction, address, rax_before)                                               \
    ({                                                                                             \
        struct outcome outcome = {.rax = (rax_before)};                                            \
        asm volatile("xor %%ecx, %%ecx\n" instruction "\npushf; pop %1"                            \
                     : "+a"(outcome.rax), "=r"(outcome.rflags)                                     \
                     : "d"(address)                                                                \
                     : "rcx", "memory", "cc");                                                     \
        outcome;                                                                                   \
    })

#define EXPECT_AS_ON_RAM(instruction, ram, device, rax_before, flags)                              \
    ({                                                                                             \
        struct outcome native = OUTCOME_OF(instruction, ram, rax_before);                          \
        struct outcome emulated = OUTCOME_OF(instruction, device, rax_before);                     \
        EXPECT_EQ(emulated.rax, native.rax);                                                       \
        EXPECT_EQ((emulated.rflags ^ native.rflags) & (flags), 0);                                 \
    })

#define EXPECT_READS_ONES(instruction, flags)                                                      \
    EXPECT_AS_ON_RAM(instruction, &(uint64_t){UINT64_MAX}, unmapped, RAX_BEFORE, flags)

/* A masked redirection entry holds what these instructions write: they change only its vector. */
#define EXPECT_WRITES(instruction, rax_before, flags)                                              \
    ({                                                                                             \
        uint32_t cell = APIC_MASKED | 0x5a;                                                        \
        ioapic_write(SPARE_ENTRY, cell);                                                           \
        EXPECT_AS_ON_RAM(instruction, &cell, window, rax_before, flags);                           \
        EXPECT_EQ(ioapic_read(SPARE_ENTRY), cell);                                                 \
    })

static void loads_of_every_width_read_all_ones(void)
{
    EXPECT_READS_ONES("mov (%%rdx), %%al", LOGIC_FLAGS);
    EXPECT_READS_ONES("mov (%%rdx), %%ah", LOGIC_FLAGS);
    EXPECT_READS_ONES("mov (%%rdx), %%ax", LOGIC_FLAGS);
    EXPECT_READS_ONES("mov (%%rdx), %%eax", LOGIC_FLAGS);
    EXPECT_READS_ONES("mov (%%rdx), %%rax", LOGIC_FLAGS);
    EXPECT_READS_ONES("movzbl (%%rdx), %%eax", LOGIC_FLAGS);
    EXPECT_READS_ONES("movzwq (%%rdx), %%rax", LOGIC_FLAGS);
    EXPECT_READS_ONES("movsbl (%%rdx), %%eax", LOGIC_FLAGS);
    EXPECT_READS_ONES("movslq (%%rdx), %%rax", LOGIC_FLAGS);
}

static void stores_to_nothing_are_dropped(void)
{
    EXPECT_EQ(OUTCOME_OF("movq $0, (%%rdx); mov (%%rdx), %%rax", unmapped, 0).rax, UINT64_MAX);
}

static void arithmetic_on_a_load_sets_the_flags(void)
{
    EXPECT_READS_ONES("add (%%rdx), %%rax", ARITHMETIC_FLAGS);
    EXPECT_READS_ONES("sub (%%rdx), %%ax", ARITHMETIC_FLAGS);
    EXPECT_READS_ONES("cmp %%eax, (%%rdx)", ARITHMETIC_FLAGS);
    EXPECT_READS_ONES("cmpl $-1, (%%rdx)", ARITHMETIC_FLAGS);
    EXPECT_READS_ONES("and (%%rdx), %%eax", LOGIC_FLAGS);
    EXPECT_READS_ONES("xor (%%rdx), %%al", LOGIC_FLAGS);
    EXPECT_READS_ONES("testb $0x80, (%%rdx)", LOGIC_FLAGS);
    EXPECT_READS_ONES("btl $5, (%%rdx)", CARRY_FLAG);
}

static void stores_reach_the_device(void)
{
    EXPECT_WRITES("mov %%eax, (%%rdx)", APIC_MASKED | 0x31, LOGIC_FLAGS);
    EXPECT_WRITES("movl $0x10032, (%%rdx)", 0, LOGIC_FLAGS);
    EXPECT_WRITES("movnti %%eax, (%%rdx)", APIC_MASKED | 0x33, LOGIC_FLAGS);
    EXPECT_WRITES("xchg %%eax, (%%rdx)", APIC_MASKED | 0x34, LOGIC_FLAGS);
    EXPECT_WRITES("orl $0x21, (%%rdx)", 0, LOGIC_FLAGS);
    EXPECT_WRITES("lock andl $~0x0f, (%%rdx)", 0, LOGIC_FLAGS);
    EXPECT_WRITES("add %%eax, (%%rdx)", 0x17, ARITHMETIC_FLAGS);
}

static void every_form_of_address_finds_the_device(void)
{
    uint32_t entry = APIC_MASKED | 0x77;

    ioapic_write(SPARE_ENTRY, entry);
    wrmsr(MSR_GS_BASE, IOAPIC_ADDRESS);
    EXPECT_EQ(OUTCOME_OF("mov -8(%%rdx,%%rax,4), %%eax", window, 2).rax, entry);
    EXPECT_EQ(OUTCOME_OF("mov (%%edx), %%eax", BIT(40) | (uintptr_t)window, 0).rax, entry);
    EXPECT_EQ(OUTCOME_OF("mov %%gs:(%%rdx), %%eax", (uint64_t)IOAPIC_WINDOW, 0).rax, entry);
    EXPECT_EQ(OUTCOME_OF("movabs 0xfec00010, %%eax", window, 0).rax, entry);

    char *alias = paging_map(0, IOAPIC_ADDRESS | PTE_ALL | PTE_PCD);
    trap_enter_user();
    uint64_t in_ring_3 = OUTCOME_OF("mov (%%rdx), %%eax", alias + IOAPIC_WINDOW, 0).rax;
    trap_leave_user();
    EXPECT_EQ(in_ring_3, entry);
}

static void instruction_may_straddle_two_pages(void)
{
    static ALIGNED(PAGE_SIZE) uint8_t pages[2][PAGE_SIZE];
    const uint8_t load_and_return[] = {0x48, 0x8b, 0x07, 0xc3}; /* mov (%rdi), %rax; ret */
    uint8_t *code = (uint8_t *)paging_map(1, (uintptr_t)pages[1] | PTE_ALL) + PAGE_SIZE - 2;

    paging_map(2, (uintptr_t)pages[0] | PTE_ALL);
    memcpy(code, load_and_return, sizeof(load_and_return));
    EXPECT_EQ(((uint64_t(*)(void *))code)(unmapped), UINT64_MAX);
}

static void long_string_instructions_finish(void)
{
    static uint32_t buffer[1500 + 1];
    size_t count = ARRAY_SIZE(buffer) - 1, left = count;
    void *to = buffer, *from = unmapped;

    asm volatile("rep movsl" : "+D"(to), "+S"(from), "+c"(left)::"memory");
    EXPECT(left == 0 && to == &buffer[count] && from == (uint32_t *)unmapped + count);
    EXPECT(buffer[0] == UINT32_MAX && buffer[count - 1] == UINT32_MAX && buffer[count] == 0);

    to = (uint32_t *)unmapped + count;
    left = count;
    asm volatile("std; rep stosl; cld" : "+D"(to), "+c"(left) : "a"(0) : "memory");
    EXPECT(left == 0 && to == unmapped);
}

static void string_io_moves_every_element(void)
{
    uint8_t bytes[300] = {[ARRAY_SIZE(bytes) - 1] = 0x6b};
    size_t left = sizeof(bytes);
    void *next = bytes;

    asm volatile("rep outsb" : "+S"(next), "+c"(left) : "d"(COM1 + UART_SCRATCH) : "memory");
    EXPECT(left == 0 && next == bytes + sizeof(bytes));
    EXPECT_EQ(inb(COM1 + UART_SCRATCH), 0x6b);

    next = bytes;
    left = 100;
    asm volatile("rep insw" : "+D"(next), "+c"(left) : "d"(UNCLAIMED_PORT) : "memory");
    EXPECT(left == 0 && bytes[0] == UINT8_MAX && bytes[199] == UINT8_MAX && bytes[200] == 0);
}

static void string_io_obeys_the_page_tables(void)
{
    static ALIGNED(PAGE_SIZE) uint8_t page[PAGE_SIZE];
    uint8_t *next = (uint8_t *)paging_map(3, (uintptr_t)page | PTE_ALL) + PAGE_SIZE - 3;
    uint8_t *read_only = paging_map(4, (uintptr_t)page | PTE_PRESENT);
    size_t left = 10;

    asm volatile(TRY("rep insb") : "+D"(next), "+c"(left) : "d"(UNCLAIMED_PORT) : "memory");

    struct fault fault = trap_take_fault();
    EXPECT_EQ(fault.vector, VECTOR_PF);
    EXPECT_EQ(fault.error_code, PF_PRESENT | PF_WRITE);
    EXPECT(read_cr2() == (uintptr_t)read_only && next == read_only && left == 7);
    EXPECT(page[PAGE_SIZE - 1] == UINT8_MAX && page[0] == 0);
    EXPECT(paging_window[3] & PTE_DIRTY);
}

#define EXPECT_REFUSED(instruction, address)                                                       \
    ({                                                                                             \
        uint64_t rax = RAX_BEFORE;                                                                 \
        asm volatile(TRY(instruction) : "+a"(rax) : "S"(address) : "memory", "cc");                \
        struct fault fault = trap_take_fault();                                                    \
        EXPECT_EQ(fault.vector, VECTOR_UD);                                                        \
        EXPECT(fault.offset == 0 && rax == RAX_BEFORE);                                            \
        refusals++;                                                                                \
    })

static void instructions_off_the_list_are_refused(void)
{
    write_cr4(read_cr4() | CR4_OSFXSR);
    EXPECT_REFUSED("imul (%%rsi), %%rax", unmapped);
    EXPECT_REFUSED("xadd %%eax, (%%rsi)", unmapped);
    EXPECT_REFUSED("lock cmpxchg %%eax, (%%rsi)", unmapped);
    EXPECT_REFUSED("pushq (%%rsi)", unmapped);
    EXPECT_REFUSED("call *(%%rsi)", unmapped);
    EXPECT_REFUSED("ljmp *(%%rsi)", unmapped);
    EXPECT_REFUSED("mov (%%rsi), %%ds", unmapped);
    EXPECT_REFUSED("lgdt (%%rsi)", unmapped);
    EXPECT_REFUSED("sidt (%%rsi)", unmapped);
    EXPECT_REFUSED("movaps (%%rsi), %%xmm0", unmapped);
    EXPECT_REFUSED("fxrstor (%%rsi)", unmapped);
}

static void refused_instruction_does_not_reach_the_device(void)
{
    ioapic_write(SPARE_ENTRY, APIC_MASKED);
    EXPECT_REFUSED("btsl $6, (%%rsi)", window);
    EXPECT_EQ(ioapic_read(SPARE_ENTRY), APIC_MASKED);
}

static void access_that_is_half_in_ram_is_refused(void)
{
    EXPECT_REFUSED("mov (%%rsi), %%rax", boot_low_ram_end() - 4);
    printf("refused %u\n", refusals);
}

int guest_main(void)
{
    RUN(loads_of_every_width_read_all_ones);
    RUN(stores_to_nothing_are_dropped);
    RUN(arithmetic_on_a_load_sets_the_flags);
    RUN(stores_reach_the_device);
    RUN(every_form_of_address_finds_the_device);
    RUN(instruction_may_straddle_two_pages);
    RUN(long_string_instructions_finish);
    RUN(string_io_moves_every_element);
    RUN(string_io_obeys_the_page_tables);
    RUN(instructions_off_the_list_are_refused);
    RUN(refused_instruction_does_not_reach_the_device);
    RUN(access_that_is_half_in_ram_is_refused);
    return check_status();
}

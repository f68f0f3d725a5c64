/*
 * CPU 1 keeps swapping an instruction that exits for another, while CPU 0 runs it in ring 3. The
 * hypervisor then sometimes fetches an instruction that did not cause the exit, and must not carry
 * it out. The two vCPUs need a CPU each.
 */
#include "tests/guests/runtime/guest.h"

#define MIN_ROUNDS     2000
#define WANTED_CATCHES 20
#define RAX_BEFORE     0x1000

/* Instructions of two bytes, as little-endian words. Those of a pair differ in one byte, since a
 * fetch need not be atomic. */
#define LOAD_FROM_RDX  0x028b /* mov (%rdx), %eax */
#define ADDRESS_IN_RDX 0x028d /* lea (%rdx), %eax */
#define STORE_TO_RDX   0x0289 /* mov %eax, (%rdx) */
#define STORE_TO_RSI   0x0689 /* mov %eax, (%rsi) */
#define STORE_TO_RDI   0x0789 /* mov %eax, (%rdi) */
#define CPUID          0xa20f
#define LOAD_A2        0xa2b0 /* mov $0xa2, %al */

struct outcome {
    unsigned vector;
    uint32_t eax;
};

/* On a page of its own, so that an emulator translates nothing else again after each swap. */
extern volatile uint16_t swapped_instruction;
asm(".pushsection .text.swapped, \"awx\"\n"
    ".balign 4096\n"
    "swapped_instruction:\n" TRY("nop; nop") "ret\n"
                                             ".balign 4096\n"
                                             ".popsection");

static ALIGNED(PAGE_SIZE) volatile uint32_t kernel_page[PAGE_SIZE / sizeof(uint32_t)];
static void *kernel_only;
static uint32_t user_word;
static volatile uint16_t choices[2];
static _Atomic bool swapping;

static void keep_swapping(void)
{
    /* The varying wait keeps the two CPUs from falling into step. */
    for (unsigned turn = 0; swapping; turn++) {
        swapped_instruction = choices[turn % 2];
        for (unsigned i = 0; i < turn % 251; i++)
            asm volatile("");
    }
}

static void start_swapping(uint16_t exiting, uint16_t other)
{
    swapped_instruction = choices[0] = exiting;
    choices[1] = other;
    swapping = true;
    smp_fork(1, keep_swapping);
    EXPECT_SOON(swapped_instruction == other);
}

static void stop_swapping(void)
{
    swapping = false;
    smp_join(1);
}

static struct outcome run_once(void)
{
    uint64_t rax = RAX_BEFORE, rcx = 0, rdx = UNMAPPED_ADDRESS;

    trap_enter_user();
    asm volatile("call swapped_instruction"
                 : "+a"(rax), "+c"(rcx), "+d"(rdx)
                 : "S"(kernel_only), "D"(&user_word)
                 : "rbx", "memory", "cc");
    trap_leave_user();
    return (struct outcome){trap_take_fault().vector, rax};
}

/*
 * Neither instruction is undefined, so a #UD shows that the swap came after the exit. Any other
 * outcome must be that of one of the two instructions.
 */
static unsigned count_catches(struct outcome first, struct outcome second, unsigned wanted)
{
    uint64_t deadline = clock_after_ms(CLOCK_PATIENCE_MS);
    unsigned catches = 0;

    for (unsigned round = 0; round < MIN_ROUNDS || catches < wanted; round++) {
        struct outcome got = run_once();

        if (got.vector == VECTOR_UD && got.eax == RAX_BEFORE)
            catches++;
        else if (!EXPECT(memcmp(&got, &first, sizeof(got)) == 0 ||
                         memcmp(&got, &second, sizeof(got)) == 0))
            break;
        if (!EXPECT(rdtsc() < deadline))
            break;
    }
    stop_swapping();
    return catches;
}

static unsigned refusals;

static void swapped_in_instruction_off_the_list_is_refused(void)
{
    start_swapping(LOAD_FROM_RDX, ADDRESS_IN_RDX);
    refusals +=
        count_catches((struct outcome){NO_FAULT, UINT32_MAX},
                      (struct outcome){NO_FAULT, (uint32_t)UNMAPPED_ADDRESS}, WANTED_CATCHES);
}

static const struct outcome stored = {NO_FAULT, RAX_BEFORE};

static void swapped_in_store_to_another_address_is_refused(void)
{
    start_swapping(STORE_TO_RDX, STORE_TO_RDI);
    refusals += count_catches(stored, stored, WANTED_CATCHES);
}

/* A swap after the exit gives the same page fault as one before it. */
static void swapped_in_store_cannot_write_the_kernels_memory(void)
{
    start_swapping(STORE_TO_RDX, STORE_TO_RSI);
    refusals += count_catches(stored, (struct outcome){VECTOR_PF, RAX_BEFORE}, 0);
    EXPECT_EQ(kernel_page[0], 0);
}

/* Only a CPU that does not report the instruction's length makes the hypervisor fetch here. */
static void swapped_cpuid_gives_no_mixed_result(void)
{
    start_swapping(CPUID, LOAD_A2);
    refusals += count_catches((struct outcome){NO_FAULT, cpuid(RAX_BEFORE, 0).eax},
                              (struct outcome){NO_FAULT, RAX_BEFORE | 0xa2}, 0);
}

int guest_main(void)
{
    if (smp_count < 2)
        check_abort("this guest needs two CPUs");
    kernel_only = paging_map(0, (uintptr_t)kernel_page | PTE_PRESENT | PTE_WRITABLE);
    smp_start_all();
    RUN(swapped_in_instruction_off_the_list_is_refused);
    RUN(swapped_in_store_to_another_address_is_refused);
    RUN(swapped_in_store_cannot_write_the_kernels_memory);
    RUN(swapped_cpuid_gives_no_mixed_result);
    printf("refused %u\n", refusals);
    return check_status();
}

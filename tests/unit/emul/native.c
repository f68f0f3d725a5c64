/* Runs random instructions both on this processor and in the emulator, and compares the results. */
#include <string.h>
#include <sys/mman.h>

#include "hv/emul/decode.h"
#include "tests/unit/emul/rig.h"

#define ARITHMETIC_FLAGS (RFLAGS_CF | RFLAGS_PF | RFLAGS_AF | RFLAGS_ZF | RFLAGS_SF | RFLAGS_OF)
#define RET              0xc3

struct registers {
    uint64_t gpr[GPRS]; /* RSP's place is unused */
    uint64_t rflags;
};

/* Calls `code` with all registers loaded, and stores them back. */
void call_with_registers(struct registers *registers, const void *code);
__asm__(".pushsection .text\n"
        ".macro each_register action\n"
        "  .set at, 0\n"
        "  .irp name, rax,rcx,rdx,rbx,rsp,rbp,rsi,rdi,r8,r9,r10,r11,r12,r13,r14,r15\n"
        "    .ifnc \\name, rsp; .ifnc \\name, rdi; \\action \\name; .endif; .endif\n"
        "    .set at, at + 8\n"
        "  .endr\n"
        ".endm\n"
        ".macro load_register name; mov at(%rdi), %\\name; .endm\n"
        ".macro store_register name; mov %\\name, at(%rdi); .endm\n"
        "call_with_registers:\n"
        "  .irp name, rbx,rbp,r12,r13,r14,r15,rdi,rsi\n push %\\name\n .endr\n"
        "  pushq 128(%rdi); popfq\n"
        "  each_register load_register\n"
        "  mov 56(%rdi), %rdi\n"
        "  call *(%rsp)\n"
        "  xchg %rdi, 8(%rsp)\n"
        "  each_register store_register\n"
        "  pushfq; popq 128(%rdi)\n"
        "  pop %rsi; popq 56(%rdi)\n"
        "  .irp name, r15,r14,r13,r12,rbp,rbx\n pop %\\name\n .endr\n"
        "  ret\n"
        ".popsection\n");

/* Each byte is mostly one at which a carry or a sign changes. */
static uint64_t random_value(uint64_t *seed)
{
    static const uint8_t edges[] = {0, 0, 0xff, 0xff, 0x7f, 0x80, 1, 0x0f};
    uint64_t value = 0, plain = random_next(seed);

    for (unsigned i = 0; i < sizeof(value); i++)
        value = value << 8 | edges[random_below(seed, ARRAY_SIZE(edges))];
    return random_below(seed, 4) ? value : plain;
}

/* An instruction that MMIO allows, whose operand in memory is at RSI or R14. */
static struct instruction random_instruction(uint64_t *seed, uint8_t *bytes)
{
    for (;;) {
        struct instruction instruction;
        uint64_t immediate = random_value(seed);
        unsigned at = 0;

        if (random_below(seed, 4) == 0)
            bytes[at++] = 0x66;
        if (random_below(seed, 2))
            bytes[at++] = 0x40 + random_below(seed, 16);
        if (random_below(seed, 2))
            bytes[at++] = 0x0f;
        bytes[at++] = random_next(seed);
        bytes[at++] = random_below(seed, 8) << 3 | RSI;
        memcpy(bytes + at, &immediate, sizeof(immediate));
        if (decode(bytes, DECODE_MAX_LENGTH, DECODE_64_BIT, EMULATE_MMIO, &instruction) ==
                DECODE_DONE &&
            (instruction.base == RSI || instruction.base == R14) && instruction.displacement == 0 &&
            instruction.index == DECODE_NO_REGISTER && instruction.address_size == 8 &&
            instruction.segment == SEG_DS && instruction.partner != PARTNER_SEGMENT &&
            !(instruction.partner == PARTNER_REGISTER && instruction.reg == RSP))
            return instruction;
    }
}

static uint64_t defined_flags(enum operation operation)
{
    if (operation == OP_BT)
        return RFLAGS_CF | RFLAGS_ZF;
    if (operation == OP_AND || operation == OP_OR || operation == OP_XOR || operation == OP_TEST)
        return ARITHMETIC_FLAGS & ~RFLAGS_AF;
    return ARITHMETIC_FLAGS;
}

static void registers_flags_and_memory_match_the_processor(void **)
{
    static _Alignas(PAGE_SIZE) uint64_t memory;
    uint8_t *code = mmap(NULL, PAGE_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    unsigned seen[OPERATIONS] = {0};
    uint64_t seed = 1;

    assert_ptr_not_equal(code, MAP_FAILED);
    rig_init(LONG_MODE);
    rig_map((uintptr_t)&memory, DEVICE, PTE_P | PTE_W);
    for (unsigned i = 0; i < 100000; i++) {
        uint8_t bytes[DECODE_MAX_LENGTH] = {0};
        struct instruction instruction = random_instruction(&seed, bytes);
        struct code same = {(char *)bytes, instruction.length};
        struct registers native = {.rflags = random_next(&seed) & ARITHMETIC_FLAGS};

        for (unsigned gpr = 0; gpr < GPRS; gpr++)
            native.gpr[gpr] = gpr == instruction.base ? (uintptr_t)&memory : random_value(&seed);
        memory = random_below(&seed, 8) ? random_value(&seed) : native.gpr[instruction.reg];
        memcpy(rig.cpu.gpr, native.gpr, sizeof(native.gpr));
        memcpy(rig.device, &memory, sizeof(memory));
        rig.cpu.rflags = native.rflags;
        memcpy(code, bytes, instruction.length);
        code[instruction.length] = RET;

        call_with_registers(&native, code);
        assert_done(same, instruction.operation == OP_MOV && instruction.memory_first ? MMIO_WRITE
                                                                                      : MMIO_READ);
        assert_memory_equal(rig.cpu.gpr, native.gpr, sizeof(native.gpr));
        assert_memory_equal(rig.device, &memory, sizeof(memory));
        assert_int_equal((rig.cpu.rflags ^ native.rflags) & defined_flags(instruction.operation),
                         0);
        seen[instruction.operation]++;
    }
    for (unsigned operation = OP_MOV; operation <= OP_BT; operation++)
        assert_true(seen[operation] > 100);
    munmap(code, PAGE_SIZE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(registers_flags_and_memory_match_the_processor),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

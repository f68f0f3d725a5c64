/* The decoder against Zydis. This file states the lists of allowed instructions a second time, in
 * Zydis' terms, so it finds an instruction that is missing as well as one that slips through. */
#include "hv/emul/decode.h"

#include <Zydis/Zydis.h>
#include <string.h>

#include "tests/unit/unit.h"

#define NO_CAUSE (EMULATE_CR_WRITE + 1)

struct sample {
    enum decode_mode mode;
    uint8_t bytes[DECODE_MAX_LENGTH];
    ZydisDecodedInstruction oracle;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

struct verdict {
    unsigned cause;
    enum operation operation;
};

static const enum decode_mode modes[] = {DECODE_16_BIT, DECODE_32_BIT, DECODE_64_BIT};
static const uint8_t prefixes[] = {0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf0,
                                   0xf2, 0xf3, 0x40, 0x41, 0x42, 0x44, 0x48, 0x4f};
static unsigned seen[OPERATIONS];

#define ALLOW(mnemonic, cause, operation) [ZYDIS_MNEMONIC_##mnemonic] = {EMULATE_##cause, operation}

/* clang-format off */
static const struct verdict verdicts[ZYDIS_MNEMONIC_MAX_VALUE + 1] = {
    ALLOW(MOV, MMIO, OP_MOV),         ALLOW(MOVZX, MMIO, OP_MOV),    ALLOW(MOVNTI, MMIO, OP_MOV),
    ALLOW(MOVSX, MMIO, OP_MOVSX),     ALLOW(MOVSXD, MMIO, OP_MOVSX), ALLOW(XCHG, MMIO, OP_XCHG),
    ALLOW(ADD, MMIO, OP_ADD),         ALLOW(OR, MMIO, OP_OR),        ALLOW(AND, MMIO, OP_AND),
    ALLOW(SUB, MMIO, OP_SUB),         ALLOW(XOR, MMIO, OP_XOR),      ALLOW(CMP, MMIO, OP_CMP),
    ALLOW(TEST, MMIO, OP_TEST),       ALLOW(BT, MMIO, OP_BT),
    ALLOW(STOSB, MMIO, OP_STOS),      ALLOW(STOSW, MMIO, OP_STOS),
    ALLOW(STOSD, MMIO, OP_STOS),      ALLOW(STOSQ, MMIO, OP_STOS),
    ALLOW(MOVSB, MMIO, OP_MOVS),      ALLOW(MOVSW, MMIO, OP_MOVS),
    ALLOW(MOVSD, MMIO, OP_MOVS),      ALLOW(MOVSQ, MMIO, OP_MOVS),
    ALLOW(INSB, STRING_IO, OP_INS),   ALLOW(OUTSB, STRING_IO, OP_OUTS),
    ALLOW(INSW, STRING_IO, OP_INS),   ALLOW(OUTSW, STRING_IO, OP_OUTS),
    ALLOW(INSD, STRING_IO, OP_INS),   ALLOW(OUTSD, STRING_IO, OP_OUTS),
    ALLOW(CPUID, SKIP_CPUID, OP_CPUID),       ALLOW(HLT, SKIP_HLT, OP_HLT),
    ALLOW(RDMSR, SKIP_RDMSR, OP_RDMSR),       ALLOW(WRMSR, SKIP_WRMSR, OP_WRMSR),
    ALLOW(VMMCALL, SKIP_VMMCALL, OP_VMMCALL), ALLOW(XSETBV, SKIP_XSETBV, OP_XSETBV),
    ALLOW(INVD, SKIP_CACHE_FLUSH, OP_CACHE_FLUSH),
    ALLOW(WBINVD, SKIP_CACHE_FLUSH, OP_CACHE_FLUSH),
    ALLOW(PAUSE, SKIP_PAUSE, OP_PAUSE),       ALLOW(RDTSC, SKIP_RDTSC, OP_RDTSC),
    ALLOW(CLTS, CR_WRITE, OP_CLTS),   ALLOW(LMSW, CR_WRITE, OP_LMSW),
};
/* clang-format on */

#define CHECK(sample, condition) ((condition) ? (void)0 : report(sample, #condition))

static void report(const struct sample *sample, const char *condition)
{
    for (size_t i = 0; i < sizeof(sample->bytes); i++)
        print_error("%02x ", sample->bytes[i]);
    fail_msg("in %u-bit code: %s is false", sample->mode * 8, condition);
}

static bool is_register(const ZydisDecodedOperand *operand, ZydisRegisterClass class)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
           ZydisRegisterGetClass(operand->reg.value) == class;
}

static bool is_memory(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_MEMORY;
}

static ZydisMachineMode machine_of(enum decode_mode mode)
{
    if (mode == DECODE_64_BIT)
        return ZYDIS_MACHINE_MODE_LONG_64;
    return mode == DECODE_32_BIT ? ZYDIS_MACHINE_MODE_LEGACY_32 : ZYDIS_MACHINE_MODE_LEGACY_16;
}

/* The two places where Zydis 4.0 departs from Intel's manual. */
static void mend_oracle(struct sample *sample)
{
    for (unsigned i = 0; i < sample->oracle.operand_count_visible; i++) {
        ZydisDecodedOperand *operand = &sample->operands[i];

        /* The 16-bit form reads 16 bits. Zydis has AMD's 32. */
        if (is_memory(operand) && sample->oracle.mnemonic == ZYDIS_MNEMONIC_MOVSXD)
            operand->size = MIN(operand->size, sample->oracle.operand_width);
        /* A SIB base of 5 with mod 0 means no base, whatever REX.B and the address size are. */
        if (is_memory(operand) && operand->mem.base == ZYDIS_REGISTER_R13D &&
            sample->oracle.raw.modrm.mod == 0) {
            operand->mem.base = ZYDIS_REGISTER_NONE;
            operand->mem.disp.value = sample->oracle.raw.disp.value;
        }
    }
}

static struct verdict ask_oracle(struct sample *sample)
{
    static const struct verdict refused = {NO_CAUSE, OP_NONE};
    const ZydisDecodedOperand *left = &sample->operands[0], *right = &sample->operands[1];
    ZydisDecoder decoder;

    ZydisDecoderInit(&decoder, machine_of(sample->mode), lowest_bit(sample->mode) - 1);
    if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, sample->bytes, sizeof(sample->bytes),
                                           &sample->oracle, sample->operands)))
        return refused;
    mend_oracle(sample);

    struct verdict verdict = verdicts[sample->oracle.mnemonic];

    if (verdict.operation == OP_MOV && is_register(left, ZYDIS_REGCLASS_CONTROL))
        return (struct verdict){EMULATE_CR_WRITE, OP_MOV_TO_CR};
    if (verdict.operation == OP_NONE ||
        (verdict.cause == EMULATE_MMIO && !is_memory(left) && !is_memory(right)))
        return refused;
    /* A segment load reads descriptors, a bit index in a register moves the address, and SSE has
     * an instruction with the name of MOVS. */
    if (is_register(left, ZYDIS_REGCLASS_SEGMENT) ||
        (verdict.operation == OP_BT && right->type != ZYDIS_OPERAND_TYPE_IMMEDIATE) ||
        (verdict.operation == OP_MOVS && !(is_memory(left) && is_memory(right))))
        return refused;
    return verdict;
}

static unsigned number_of(ZydisRegister name)
{
    if (name == ZYDIS_REGISTER_NONE)
        return DECODE_NO_REGISTER;
    if (ZydisRegisterGetClass(name) == ZYDIS_REGCLASS_IP)
        return DECODE_RIP;
    return ZydisRegisterGetId(ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name));
}

static void compare_memory(const struct sample *sample, const struct instruction *ours,
                           const ZydisDecodedOperand *operand)
{
    CHECK(sample, ours->in_memory);
    CHECK(sample, ours->memory_size * 8 == operand->size);
    CHECK(sample, ours->address_size * 8 == sample->oracle.address_width);
    CHECK(sample, ours->segment == operand->mem.segment - ZYDIS_REGISTER_ES);
    CHECK(sample, ours->base == number_of(operand->mem.base));
    CHECK(sample, ours->index == number_of(operand->mem.index));
    CHECK(sample, ours->index == DECODE_NO_REGISTER || ours->scale == MAX(operand->mem.scale, 1));
    CHECK(sample,
          !((ours->displacement ^ operand->mem.disp.value) & size_mask(ours->address_size)));
}

static void compare_partner(const struct sample *sample, const struct instruction *ours,
                            const ZydisDecodedOperand *operand)
{
    if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        uint64_t used = size_mask(ours->operation == OP_BT ? 1 : ours->memory_size);

        CHECK(sample, ours->partner == PARTNER_IMMEDIATE);
        CHECK(sample, !((ours->immediate ^ operand->imm.value.u) & used));
    } else if (is_register(operand, ZYDIS_REGCLASS_SEGMENT)) {
        CHECK(sample, ours->partner == PARTNER_SEGMENT);
        CHECK(sample, ours->reg == operand->reg.value - ZYDIS_REGISTER_ES);
    } else {
        ZydisRegister name = operand->reg.value;
        bool high = name >= ZYDIS_REGISTER_AH && name <= ZYDIS_REGISTER_BH;

        CHECK(sample, ours->partner == (high ? PARTNER_HIGH_BYTE : PARTNER_REGISTER));
        CHECK(sample, ours->reg == number_of(name));
        CHECK(sample, ours->register_size * 8 == operand->size);
    }
}

static void compare_string(const struct sample *sample, const struct instruction *ours)
{
    const ZydisDecodedOperand *left = &sample->operands[0], *right = &sample->operands[1];
    ZyanU64 repeats = ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE;

    CHECK(sample, ours->memory_size * 8 == (is_memory(left) ? left : right)->size);
    CHECK(sample, ours->address_size * 8 == sample->oracle.address_width);
    CHECK(sample, ours->repeat == !!(sample->oracle.attributes & repeats));
    CHECK(sample, !is_memory(right) || ours->segment == right->mem.segment - ZYDIS_REGISTER_ES);
}

static void compare(const struct sample *sample, const struct instruction *ours)
{
    const ZydisDecodedOperand *left = &sample->operands[0], *right = &sample->operands[1];

    CHECK(sample, ours->length == sample->oracle.length);
    if (ours->operation <= OP_BT) {
        CHECK(sample, ours->memory_first == is_memory(left));
        compare_memory(sample, ours, is_memory(left) ? left : right);
        compare_partner(sample, ours, is_memory(left) ? right : left);
    } else if (ours->operation <= OP_OUTS) {
        compare_string(sample, ours);
    } else if (ours->operation == OP_MOV_TO_CR) {
        CHECK(sample, ours->reg == left->reg.value - ZYDIS_REGISTER_CR0);
        CHECK(sample, !ours->in_memory && ours->base == number_of(right->reg.value));
    } else if (ours->operation == OP_LMSW && is_memory(left)) {
        compare_memory(sample, ours, left);
    } else if (ours->operation == OP_LMSW) {
        CHECK(sample, !ours->in_memory && ours->base == number_of(left->reg.value));
    }
}

static void check(struct sample *sample)
{
    struct verdict verdict = ask_oracle(sample);
    struct instruction ours;

    for (unsigned cause = 0; cause < NO_CAUSE; cause++) {
        bool allowed =
            decode(sample->bytes, DECODE_MAX_LENGTH, sample->mode, cause, &ours) == DECODE_DONE;

        CHECK(sample, allowed == (cause == verdict.cause));
        if (!allowed)
            continue;
        CHECK(sample, ours.operation == verdict.operation);
        compare(sample, &ours);
        seen[ours.operation]++;
        for (unsigned count = ours.length; count-- > 0;)
            CHECK(sample,
                  decode(sample->bytes, count, sample->mode, cause, &ours) == DECODE_NEEDS_MORE);
    }
}

/* The bytes of `start`, and then random ones. */
static void check_in_mode(enum decode_mode mode, const uint8_t *start, size_t count)
{
    static struct sample sample;
    static uint64_t seed = 1;
    uint64_t filler[] = {random_next(&seed), random_next(&seed)};

    sample.mode = mode;
    memcpy(sample.bytes, filler, sizeof(sample.bytes));
    memcpy(sample.bytes, start, MIN(count, sizeof(sample.bytes)));
    check(&sample);
}

static void check_in_all_modes(const uint8_t *start, size_t count)
{
    for (size_t i = 0; i < ARRAY_SIZE(modes); i++)
        check_in_mode(modes[i], start, count);
}

static void every_opcode_with_every_modrm_agrees(void **)
{
    memset(seen, 0, sizeof(seen));
    for (unsigned pair = 0; pair <= UINT16_MAX; pair++) {
        check_in_all_modes((uint8_t[]){pair >> 8, pair}, 2);
        check_in_all_modes((uint8_t[]){0x0f, pair >> 8, pair}, 3);
    }
    for (unsigned operation = OP_NONE + 1; operation < OPERATIONS; operation++)
        assert_true(seen[operation] > 0);
}

static void every_addressing_form_agrees(void **)
{
    for (unsigned form = 0; form < 3 * 256; form++) {
        uint8_t modrm = (form >> 8) << 6 | 4, sib = form;

        for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
            check_in_all_modes((uint8_t[]){prefixes[i], 0x8b, modrm, sib}, 4);
            check_in_all_modes((uint8_t[]){prefixes[i], 0x88, form}, 3);
            check_in_mode(DECODE_64_BIT, (uint8_t[]){0x67, prefixes[i], 0xc7, modrm, sib}, 5);
        }
    }
}

static void every_opcode_with_every_prefix_agrees(void **)
{
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
        for (unsigned byte = 0; byte <= UINT8_MAX; byte++) {
            check_in_all_modes((uint8_t[]){prefixes[i], byte}, 2);
            check_in_all_modes((uint8_t[]){prefixes[i], 0x0f, byte}, 3);
            check_in_all_modes((uint8_t[]){prefixes[i], 0x0f, 0x01, byte}, 4);
        }
    }
}

static void random_runs_of_prefixes_agree_up_to_the_longest_instruction(void **)
{
    uint64_t seed = 2;

    for (unsigned i = 0; i < 150000; i++) {
        enum decode_mode mode = modes[i % ARRAY_SIZE(modes)];
        size_t count = random_below(&seed, random_below(&seed, 4) ? 5 : DECODE_MAX_LENGTH + 1);
        size_t choices = ARRAY_SIZE(prefixes) - (mode == DECODE_64_BIT ? 0 : 6); /* less REX */
        uint8_t start[DECODE_MAX_LENGTH + 1];

        for (size_t at = 0; at < count; at++)
            start[at] = prefixes[random_below(&seed, choices)];
        start[count] = 0x0f;
        check_in_mode(mode, start, count + (random_below(&seed, 4) == 0));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_opcode_with_every_modrm_agrees),
        cmocka_unit_test(every_addressing_form_agrees),
        cmocka_unit_test(every_opcode_with_every_prefix_agrees),
        cmocka_unit_test(random_runs_of_prefixes_agree_up_to_the_longest_instruction),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

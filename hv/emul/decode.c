#include "hv/emul/decode.h"

#define PREFIX_ES           0x26
#define PREFIX_CS           0x2e
#define PREFIX_SS           0x36
#define PREFIX_DS           0x3e
#define PREFIX_FS           0x64
#define PREFIX_GS           0x65
#define PREFIX_OPERAND_SIZE 0x66
#define PREFIX_ADDRESS_SIZE 0x67
#define PREFIX_LOCK         0xf0
#define PREFIX_REPNE        0xf2
#define PREFIX_REP          0xf3
#define PREFIX_REX          0x40 /* in the upper four bits */
#define OPCODE_ESCAPE       0x0f

#define REX_B BIT(0)
#define REX_X BIT(1)
#define REX_R BIT(2)
#define REX_W BIT(3)

#define MODRM_MOD BITS(7, 6)
#define MODRM_REG BITS(5, 3)
#define MODRM_RM  BITS(2, 0)
#define SIB_SCALE BITS(7, 6)
#define SIB_INDEX BITS(5, 3)
#define SIB_BASE  BITS(2, 0)

#define MODRM_XSETBV  0xd1
#define MODRM_VMMCALL 0xd9

#define CONTROL_REGISTERS (BIT(0) | BIT(2) | BIT(3) | BIT(4) | BIT(8))

#define RM_SIB         4
#define RM_ABSOLUTE    5 /* with MOD_PLAIN, as is the next */
#define RM_ABSOLUTE_16 6

enum mod {
    MOD_PLAIN,
    MOD_DISPLACEMENT_8,
    MOD_DISPLACEMENT,
    MOD_REGISTER
};

/* The firewall: the one cause for which each operation is allowed. */
static const uint8_t cause_of[OPERATIONS] = {
    [OP_MOV... OP_MOVS] = EMULATE_MMIO,
    [OP_INS... OP_OUTS] = EMULATE_STRING_IO,
    [OP_CPUID] = EMULATE_SKIP_CPUID,
    [OP_HLT] = EMULATE_SKIP_HLT,
    [OP_RDMSR] = EMULATE_SKIP_RDMSR,
    [OP_WRMSR] = EMULATE_SKIP_WRMSR,
    [OP_VMMCALL] = EMULATE_SKIP_VMMCALL,
    [OP_XSETBV] = EMULATE_SKIP_XSETBV,
    [OP_CACHE_FLUSH] = EMULATE_SKIP_CACHE_FLUSH,
    [OP_PAUSE] = EMULATE_SKIP_PAUSE,
    [OP_RDTSC] = EMULATE_SKIP_RDTSC,
    [OP_MOV_TO_CR... OP_LMSW] = EMULATE_CR_WRITE,
};

/* An opcode's form. */
enum {
    MEMORY = BIT(0),    /* a ModRM byte follows, and must name memory */
    MOFFS = BIT(1),     /* an address follows; the partner is rAX */
    FIRST = BIT(2),     /* see `memory_first` */
    REG = BIT(3),       /* the partner is in ModRM.reg */
    SREG = BIT(4),      /* likewise, but a segment register */
    IMM = BIT(5),       /* an immediate of the operand size, but at most 32 bits */
    IMM8 = BIT(6),      /* an immediate byte */
    BYTE = BIT(7),      /* both operands are bytes */
    MEM8 = BIT(8),      /* the operand in memory has at most 8 bits, */
    MEM16 = BIT(9),     /* 16 bits, */
    MEM32 = BIT(10),    /* or 32 bits */
    NOT_64 = BIT(11),   /* something else, or nothing, in 64-bit code */
    ONLY_64 = BIT(12),  /* the reverse */
    NP = BIT(13),       /* takes none of the prefixes 66, F2 and F3, and has no 16-bit form */
    GROUP = BIT(14),    /* ModRM.reg selects the operation from groups[] */
    REGISTER = BIT(15), /* ModRM may name a register instead of memory */

    STORE = MEMORY | FIRST | REG,
    LOAD = MEMORY | REG,
    GROUP_STORE = GROUP | MEMORY | FIRST,
};

struct opcode {
    uint8_t operation; /* with GROUP, an enum group */
    uint16_t form;
};

/* Numbered as in the manuals' opcode maps. */
enum group {
    GROUP_1,
    GROUP_3,
    GROUP_7,
    GROUP_8,
    GROUP_11
};

static const uint8_t groups[][8] = {
    [GROUP_1] = {[0] = OP_ADD, [1] = OP_OR, [4] = OP_AND, [5] = OP_SUB, [6] = OP_XOR, [7] = OP_CMP},
    [GROUP_3] = {[0] = OP_TEST, [1] = OP_TEST},
    [GROUP_7] = {[6] = OP_LMSW},
    [GROUP_8] = {[4] = OP_BT},
    [GROUP_11] = {[0] = OP_MOV},
};

#define FOUR_FORMS(first, operation)                                                               \
    [(first)] = {(operation), STORE | BYTE}, [(first) + 1] = {(operation), STORE},                 \
    [(first) + 2] = {(operation), LOAD | BYTE}, [(first) + 3] = {(operation), LOAD}

static const struct opcode one_byte_opcodes[256] = {
    FOUR_FORMS(0x00, OP_ADD),
    FOUR_FORMS(0x08, OP_OR),
    FOUR_FORMS(0x20, OP_AND),
    FOUR_FORMS(0x28, OP_SUB),
    FOUR_FORMS(0x30, OP_XOR),
    FOUR_FORMS(0x38, OP_CMP),
    [0x63] = {OP_MOVSX, LOAD | MEM32 | ONLY_64},
    [0x6c] = {OP_INS, BYTE},
    [0x6d] = {OP_INS, MEM32},
    [0x6e] = {OP_OUTS, BYTE},
    [0x6f] = {OP_OUTS, MEM32},
    [0x80] = {GROUP_1, GROUP_STORE | IMM | BYTE},
    [0x81] = {GROUP_1, GROUP_STORE | IMM},
    [0x82] = {GROUP_1, GROUP_STORE | IMM | BYTE | NOT_64},
    [0x83] = {GROUP_1, GROUP_STORE | IMM8},
    [0x84] = {OP_TEST, STORE | BYTE},
    [0x85] = {OP_TEST, STORE},
    [0x86] = {OP_XCHG, STORE | BYTE},
    [0x87] = {OP_XCHG, STORE},
    FOUR_FORMS(0x88, OP_MOV),
    [0x8c] = {OP_MOV, MEMORY | FIRST | SREG | MEM16},
    [0x90] = {OP_PAUSE, 0},
    [0xa0] = {OP_MOV, MOFFS | BYTE},
    [0xa1] = {OP_MOV, MOFFS},
    [0xa2] = {OP_MOV, MOFFS | FIRST | BYTE},
    [0xa3] = {OP_MOV, MOFFS | FIRST},
    [0xa4] = {OP_MOVS, BYTE},
    [0xa5] = {OP_MOVS, 0},
    [0xaa] = {OP_STOS, BYTE},
    [0xab] = {OP_STOS, 0},
    [0xc6] = {GROUP_11, GROUP_STORE | IMM | BYTE},
    [0xc7] = {GROUP_11, GROUP_STORE | IMM},
    [0xf4] = {OP_HLT, 0},
    [0xf6] = {GROUP_3, GROUP_STORE | IMM | BYTE},
    [0xf7] = {GROUP_3, GROUP_STORE | IMM},
};

static const struct opcode two_byte_opcodes[256] = {
    [0x01] = {GROUP_7, GROUP | MEMORY | REGISTER | MEM16},
    [0x06] = {OP_CLTS, 0},
    [0x08] = {OP_CACHE_FLUSH, 0},
    [0x09] = {OP_CACHE_FLUSH, 0}, /* with F3 it is WBNOINVD, which causes the same exit */
    [0x22] = {OP_MOV_TO_CR, MEMORY | REGISTER},
    [0x30] = {OP_WRMSR, 0},
    [0x31] = {OP_RDTSC, 0},
    [0x32] = {OP_RDMSR, 0},
    [0xa2] = {OP_CPUID, 0},
    [0xb6] = {OP_MOV, LOAD | MEM8},
    [0xb7] = {OP_MOV, LOAD | MEM16},
    [0xba] = {GROUP_8, GROUP_STORE | IMM8},
    [0xbe] = {OP_MOVSX, LOAD | MEM8},
    [0xbf] = {OP_MOVSX, LOAD | MEM16},
    [0xc3] = {OP_MOV, STORE | NP},
};

struct decoder {
    const uint8_t *bytes;
    unsigned count;
    unsigned at; /* passes `count` when the bytes run out; they then read as zero */
    enum decode_mode mode;
    bool operand_size_prefix, address_size_prefix, lock;
    uint8_t repeat, rex; /* the prefix, or 0 */
    uint8_t segment;     /* SEGMENTS if there is no prefix */
    uint8_t modrm;
};

static uint8_t next_byte(struct decoder *decoder)
{
    unsigned at = decoder->at++;

    return at < decoder->count ? decoder->bytes[at] : 0;
}

static uint64_t next_signed(struct decoder *decoder, unsigned size)
{
    uint64_t value = 0;

    for (unsigned i = 0; i < size; i++)
        value |= (uint64_t)next_byte(decoder) << (i * 8);
    return sign_extend(value, size);
}

static bool take_legacy_prefix(struct decoder *decoder, uint8_t byte)
{
    switch (byte) {
    case PREFIX_ES:
    case PREFIX_CS:
    case PREFIX_SS:
    case PREFIX_DS:
        if (decoder->mode != DECODE_64_BIT)
            decoder->segment = field_get(byte, BITS(4, 3));
        return true;
    case PREFIX_FS:
    case PREFIX_GS:
        decoder->segment = byte == PREFIX_FS ? SEG_FS : SEG_GS;
        return true;
    case PREFIX_OPERAND_SIZE:
        decoder->operand_size_prefix = true;
        return true;
    case PREFIX_ADDRESS_SIZE:
        decoder->address_size_prefix = true;
        return true;
    case PREFIX_LOCK:
        decoder->lock = true;
        return true;
    case PREFIX_REPNE:
    case PREFIX_REP:
        decoder->repeat = byte;
        return true;
    default:
        return false;
    }
}

/* Returns the first byte that is no prefix. REX counts only directly before that. */
static uint8_t take_prefixes(struct decoder *decoder)
{
    for (;;) {
        uint8_t byte = next_byte(decoder);

        if (decoder->mode == DECODE_64_BIT && (byte & BITS(7, 4)) == PREFIX_REX)
            decoder->rex = byte;
        else if (take_legacy_prefix(decoder, byte))
            decoder->rex = 0;
        else
            return byte;
    }
}

static struct opcode take_opcode(struct decoder *decoder)
{
    uint8_t byte = take_prefixes(decoder);
    struct opcode opcode =
        byte == OPCODE_ESCAPE ? two_byte_opcodes[next_byte(decoder)] : one_byte_opcodes[byte];

    if (opcode.form & (decoder->mode == DECODE_64_BIT ? NOT_64 : ONLY_64))
        return (struct opcode){OP_NONE, 0};
    if (opcode.form & MEMORY)
        decoder->modrm = next_byte(decoder);
    if (!(opcode.form & GROUP))
        return opcode;
    if (opcode.operation == GROUP_7 && decoder->modrm == MODRM_XSETBV)
        return (struct opcode){OP_XSETBV, NP};
    if (opcode.operation == GROUP_7 && decoder->modrm == MODRM_VMMCALL)
        return (struct opcode){OP_VMMCALL, 0}; /* also VMGEXIT, outside an SEV-ES guest */
    opcode.operation = groups[opcode.operation][field_get(decoder->modrm, MODRM_REG)];
    return opcode;
}

static bool prefixes_fit(const struct decoder *decoder, struct opcode opcode)
{
    if (opcode.operation == OP_PAUSE && decoder->repeat != PREFIX_REP)
        return false;
    if ((opcode.form & NP) && (decoder->repeat || decoder->operand_size_prefix))
        return false;
    return !decoder->lock ||
           ((opcode.form & FIRST) && opcode.operation >= OP_XCHG && opcode.operation <= OP_XOR);
}

/* A register's number from three bits of `byte` and one of REX. */
static uint8_t register_in(const struct decoder *decoder, uint8_t byte, uint64_t field,
                           uint64_t rex_bit)
{
    return field_get(byte, field) + (decoder->rex & rex_bit ? R8 : 0);
}

static unsigned operand_size(const struct decoder *decoder, unsigned form)
{
    if (form & BYTE)
        return 1;
    if (decoder->rex & REX_W)
        return 8;
    if (form & NP)
        return 4;
    return (decoder->mode == DECODE_16_BIT) != decoder->operand_size_prefix ? 2 : 4;
}

static void set_sizes(const struct decoder *decoder, unsigned form, struct instruction *instruction)
{
    unsigned size = operand_size(decoder, form);
    unsigned most = form & MEM8 ? 1 : form & MEM16 ? 2 : form & MEM32 ? 4 : 8;

    instruction->register_size = size;
    instruction->memory_size = MIN(size, most);
    instruction->address_size = decoder->mode;
    if (decoder->address_size_prefix)
        instruction->address_size = decoder->mode == DECODE_32_BIT ? 2 : 4;
}

static void take_address_16(struct decoder *decoder, struct instruction *instruction)
{
    static const uint8_t bases[] = {RBX, RBX, RBP, RBP, RSI, RDI, RBP, RBX};
    static const uint8_t indexes[] = {RSI, RDI, RSI, RDI};
    unsigned rm = field_get(decoder->modrm, MODRM_RM);

    if (rm == RM_ABSOLUTE_16 && field_get(decoder->modrm, MODRM_MOD) == MOD_PLAIN)
        return;
    instruction->base = bases[rm];
    if (rm < ARRAY_SIZE(indexes))
        instruction->index = indexes[rm];
}

static void take_address_32(struct decoder *decoder, struct instruction *instruction)
{
    bool plain = field_get(decoder->modrm, MODRM_MOD) == MOD_PLAIN;
    unsigned rm = field_get(decoder->modrm, MODRM_RM);

    if (rm == RM_SIB) {
        uint8_t sib = next_byte(decoder);
        uint8_t index = register_in(decoder, sib, SIB_INDEX, REX_X);

        instruction->index = index == RSP ? DECODE_NO_REGISTER : index;
        instruction->scale = BIT(field_get(sib, SIB_SCALE));
        if (!plain || field_get(sib, SIB_BASE) != RM_ABSOLUTE)
            instruction->base = register_in(decoder, sib, SIB_BASE, REX_B);
    } else if (!plain || rm != RM_ABSOLUTE) {
        instruction->base = register_in(decoder, decoder->modrm, MODRM_RM, REX_B);
    } else if (decoder->mode == DECODE_64_BIT) {
        instruction->base = DECODE_RIP;
    }
}

static void take_address(struct decoder *decoder, struct instruction *instruction)
{
    enum mod mod = field_get(decoder->modrm, MODRM_MOD);

    instruction->in_memory = true;
    if (instruction->address_size == 2)
        take_address_16(decoder, instruction);
    else
        take_address_32(decoder, instruction);
    if (mod == MOD_DISPLACEMENT_8)
        instruction->displacement = next_signed(decoder, 1);
    else if (mod == MOD_DISPLACEMENT || instruction->base >= GPRS)
        instruction->displacement = next_signed(decoder, MIN(instruction->address_size, 4));
    if (instruction->base == RSP || instruction->base == RBP)
        instruction->segment = SEG_SS;
}

static bool take_modrm(struct decoder *decoder, unsigned form, struct instruction *instruction)
{
    instruction->reg = register_in(decoder, decoder->modrm, MODRM_REG, REX_R);
    if (instruction->operation == OP_MOV_TO_CR && !(CONTROL_REGISTERS & BIT(instruction->reg)))
        return false;
    /* MOV to CR ignores ModRM.mod. */
    if (field_get(decoder->modrm, MODRM_MOD) == MOD_REGISTER ||
        instruction->operation == OP_MOV_TO_CR) {
        instruction->base = register_in(decoder, decoder->modrm, MODRM_RM, REX_B);
        return form & REGISTER;
    }
    if (form & SREG) {
        instruction->partner = PARTNER_SEGMENT;
        instruction->reg = field_get(decoder->modrm, MODRM_REG);
        if (instruction->reg > SEG_GS)
            return false;
    } else if ((form & REG) && (form & BYTE) && !decoder->rex && instruction->reg >= RSP) {
        instruction->partner = PARTNER_HIGH_BYTE;
        instruction->reg -= RSP;
    } else if (form & REG) {
        instruction->partner = PARTNER_REGISTER;
    }
    take_address(decoder, instruction);
    return true;
}

static bool take_operands(struct decoder *decoder, struct opcode opcode,
                          struct instruction *instruction)
{
    *instruction = (struct instruction){
        .operation = opcode.operation,
        .repeat = decoder->repeat,
        .memory_first = opcode.form & FIRST,
        .segment = SEG_DS,
        .base = DECODE_NO_REGISTER,
        .index = DECODE_NO_REGISTER,
        .scale = 1,
    };
    set_sizes(decoder, opcode.form, instruction);
    if ((opcode.form & MEMORY) && !take_modrm(decoder, opcode.form, instruction))
        return false;
    if (opcode.form & MOFFS) {
        instruction->in_memory = true;
        instruction->displacement = next_signed(decoder, instruction->address_size);
        instruction->partner = PARTNER_REGISTER;
        instruction->reg = RAX;
    }
    if (opcode.form & (IMM | IMM8)) {
        instruction->partner = PARTNER_IMMEDIATE;
        instruction->immediate =
            next_signed(decoder, opcode.form & IMM8 ? 1 : MIN(instruction->register_size, 4));
    }
    if (decoder->segment != SEGMENTS)
        instruction->segment = decoder->segment;
    instruction->length = decoder->at;
    return true;
}

enum decode_result decode(const uint8_t *bytes, unsigned count, enum decode_mode mode,
                          enum emulate_cause cause, struct instruction *instruction)
{
    struct decoder decoder = {.bytes = bytes, .count = count, .mode = mode, .segment = SEGMENTS};
    struct opcode opcode = take_opcode(&decoder);
    bool allowed = opcode.operation != OP_NONE && cause_of[opcode.operation] == cause &&
                   prefixes_fit(&decoder, opcode) && take_operands(&decoder, opcode, instruction);

    if (decoder.at > count)
        return DECODE_NEEDS_MORE;
    return allowed ? DECODE_DONE : DECODE_REFUSED;
}

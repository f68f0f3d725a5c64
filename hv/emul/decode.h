/* Decodes the instructions that some cause of an exit allows, and no others. A pure function. */
#pragma once

#include "hv/emul/emulate.h"

#define DECODE_MAX_LENGTH 15

/* The values are the default address sizes, in bytes. */
enum decode_mode {
    DECODE_16_BIT = 2,
    DECODE_32_BIT = 4,
    DECODE_64_BIT = 8,
};

/* The order matters: decode.c and emulate.c use ranges. */
enum operation {
    OP_NONE,
    OP_MOV, /* also MOVZX and MOVNTI */
    OP_MOVSX,
    OP_XCHG,
    OP_ADD,
    OP_OR,
    OP_AND,
    OP_SUB,
    OP_XOR,
    OP_CMP,
    OP_TEST,
    OP_BT,
    OP_STOS,
    OP_MOVS,
    OP_INS,
    OP_OUTS,
    OP_CPUID,
    OP_HLT,
    OP_RDMSR,
    OP_WRMSR,
    OP_VMMCALL,
    OP_XSETBV,
    OP_CACHE_FLUSH,
    OP_PAUSE,
    OP_RDTSC,
    OP_MOV_TO_CR,
    OP_CLTS,
    OP_LMSW,
    OPERATIONS
};

/* What the operand beside the one in memory is. */
enum partner {
    PARTNER_NONE,
    PARTNER_REGISTER,
    PARTNER_HIGH_BYTE, /* bits 15:8 of `reg` */
    PARTNER_SEGMENT,
    PARTNER_IMMEDIATE,
};

/* For `base` and `index`, beside enum gpr. */
#define DECODE_NO_REGISTER GPRS
#define DECODE_RIP         (GPRS + 1)

/* All sizes are in bytes. */
struct instruction {
    enum operation operation;
    uint8_t length;
    bool repeat;
    bool memory_first; /* the operand in memory is the left one, which takes any result */

    enum partner partner;
    uint8_t reg; /* the partner's number, or the control register's */
    uint8_t register_size;
    uint64_t immediate; /* sign-extended */

    bool in_memory; /* if not, MOV to CR and LMSW have their source in `base` */
    uint8_t memory_size, address_size;
    uint8_t segment; /* of a string instruction: its source's */
    uint8_t base, index, scale;
    uint64_t displacement;
};

enum decode_result {
    DECODE_DONE,
    DECODE_NEEDS_MORE, /* the instruction goes on past `count` bytes */
    DECODE_REFUSED,    /* undefined, or not on the list for `cause` */
};

/* `count` is at most DECODE_MAX_LENGTH. */
enum decode_result decode(const uint8_t *bytes, unsigned count, enum decode_mode mode,
                          enum emulate_cause cause, struct instruction *instruction);

static inline uint64_t size_mask(unsigned size)
{
    return BITS(size * 8 - 1, 0);
}

static inline uint64_t sign_extend(uint64_t value, unsigned size)
{
    unsigned unused = (64 - size * 8) % 64;

    return (uint64_t)((int64_t)(value << unused) >> unused);
}

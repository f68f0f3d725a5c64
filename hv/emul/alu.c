#include "hv/emul/alu.h"

#define ARITHMETIC_FLAGS (RFLAGS_CF | RFLAGS_PF | RFLAGS_AF | RFLAGS_ZF | RFLAGS_SF | RFLAGS_OF)

/* Bit n of `carries` is the carry or borrow out of bit n. */
static uint64_t flags_of(uint64_t result, uint64_t carries, unsigned size)
{
    uint64_t sign = BIT(size * 8 - 1);

    return (carries & sign ? RFLAGS_CF : 0) | (__builtin_parity((uint8_t)result) ? 0 : RFLAGS_PF) |
           (carries & BIT(3) ? RFLAGS_AF : 0) | (result ? 0 : RFLAGS_ZF) |
           (result & sign ? RFLAGS_SF : 0) | ((carries ^ (carries << 1)) & sign ? RFLAGS_OF : 0);
}

uint64_t alu_compute(enum operation operation, unsigned size, uint64_t left, uint64_t right,
                     uint64_t *rflags)
{
    uint64_t result, carries = 0;

    switch (operation) {
    case OP_BT:
        *rflags = bits_assign(*rflags, RFLAGS_CF, left & BIT(right & (size * 8 - 1)));
        return left;
    case OP_ADD:
        result = left + right;
        carries = (left & right) | ((left | right) & ~result);
        break;
    case OP_SUB:
    case OP_CMP:
        result = left - right;
        carries = (~left & right) | ((~left | right) & result);
        break;
    case OP_OR:
        result = left | right;
        break;
    case OP_XOR:
        result = left ^ right;
        break;
    default:
        ASSERT(operation == OP_AND || operation == OP_TEST);
        result = left & right;
    }
    result &= size_mask(size);
    *rflags = (*rflags & ~ARITHMETIC_FLAGS) | flags_of(result, carries, size);
    return result;
}

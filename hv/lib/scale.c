#include "hv/lib/scale.h"

/* The compiler would call its run-time library for this, which the image does not link. */
static uint64_t divide_wide(unsigned __int128 dividend, uint64_t divisor)
{
    uint64_t quotient, remainder;

    if ((uint64_t)(dividend >> 64) >= divisor)
        return NEVER;
    __asm__("divq %4"
            : "=a"(quotient), "=d"(remainder)
            : "0"((uint64_t)dividend), "1"((uint64_t)(dividend >> 64)), "r"(divisor)
            : "cc");
    return quotient;
}

struct scale scale_between(uint64_t from_hz, uint64_t to_hz)
{
    return (struct scale){divide_wide((unsigned __int128)to_hz << SCALE_SHIFT, from_hz)};
}

uint64_t scale_invert(struct scale scale, uint64_t result)
{
    return divide_wide(((unsigned __int128)result << SCALE_SHIFT) + scale.factor - 1, scale.factor);
}

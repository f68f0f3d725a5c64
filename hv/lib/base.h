/* The types and macros that every file uses. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KIB 1024ULL
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

#define NS_PER_US     1000ULL
#define NS_PER_MS     1000000ULL
#define NS_PER_SECOND 1000000000ULL
#define NEVER         UINT64_MAX /* a deadline that does not come */

#define CACHE_LINE 64

#define BIT(n)          (1ULL << (n))
#define BITS(high, low) ((~0ULL >> (63 - (high))) & (~0ULL << (low)))
#define ARRAY_SIZE(a)   (sizeof(a) / sizeof((a)[0]))
#define MIN(a, b)       ((a) < (b) ? (a) : (b))
#define MAX(a, b)       ((a) > (b) ? (a) : (b))

#define likely(condition)   __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

#define PACKED             __attribute__((packed))
#define NORETURN           __attribute__((noreturn))
#define NOINLINE           __attribute__((noinline))
#define PRINTF(text, args) __attribute__((format(printf, text, args)))

#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

enum status {
    STATUS_OK,
    STATUS_NO_MEMORY,
    STATUS_BAD_ADDRESS,
    STATUS_INVALID,
    STATUS_BUSY,
};

/* Stops every CPU, with a backtrace. For broken invariants only: no guest may reach it. */
NORETURN PRINTF(1, 2) void panic(const char *format, ...);

#define ASSERT(condition)                                                                          \
    (likely(condition) ? (void)0 : panic("%s:%d: %s is false", __FILE__, __LINE__, #condition))

/* `alignment` is a power of two in these three. */
static inline uint64_t align_down(uint64_t value, uint64_t alignment)
{
    return value & ~(alignment - 1);
}

static inline uint64_t align_up(uint64_t value, uint64_t alignment)
{
    return align_down(value + alignment - 1, alignment);
}

static inline bool is_aligned(uint64_t value, uint64_t alignment)
{
    return (value & (alignment - 1)) == 0;
}

/* The bits of `value` that a contiguous `mask` selects, moved down to bit 0. */
static inline uint64_t field_get(uint64_t value, uint64_t mask)
{
    return (value & mask) >> __builtin_ctzll(mask);
}

/* The inverse of field_get(). */
static inline uint64_t field_make(uint64_t value, uint64_t mask)
{
    return (value << __builtin_ctzll(mask)) & mask;
}

static inline uint64_t bits_assign(uint64_t value, uint64_t mask, bool set)
{
    return set ? value | mask : value & ~mask;
}

/* These two need a value other than 0. */
static inline unsigned lowest_bit(uint64_t value)
{
    return __builtin_ctzll(value);
}

static inline unsigned highest_bit(uint64_t value)
{
    return 63 - __builtin_clzll(value);
}

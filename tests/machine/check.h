/* The test image's runner. Tests run on the boot CPU of a host that has come up. */
#pragma once

#include "hv/config/config.h"
#include "hv/lib/string.h"

struct test {
    const char *name;
    void (*run)(void);
};

/* clang-format off */
#define TEST(function) {#function, function}
/* clang-format on */

/* Each ends with an empty entry. */
extern const struct test acpi_tests[], boot_tests[], console_tests[], cpu_tests[], memory_tests[],
    support_tests[], time_tests[];

/* These end in a panic, so a boot runs only the one that it names. */
extern const struct test fatal_tests[];

extern const struct config *test_config;

/* A check that fails is logged, and the test goes on. From any CPU. */
#define CHECK(condition)    check_equal(!!(condition), true, #condition, __FILE__, __LINE__)
#define CHECK_EQUAL(is, to) check_equal(is, to, #is, __FILE__, __LINE__)

void check_equal(uint64_t is, uint64_t expected, const char *text, const char *file, int line);

/* Serves the interrupts that are pending on this CPU. */
static inline void take_interrupts(void)
{
    __asm__ volatile("sti; nop; cli" : : : "memory");
}

/* Builds firmware's and loaders' tables, byte by byte. Zeroed, it is empty. */
struct blob {
    _Alignas(8) uint8_t bytes[12 * KIB];
    size_t size;
};

/* Appends a little-endian number; bytes beyond the eighth are 0. */
void blob_put(struct blob *blob, size_t width, uint64_t value);
void blob_append(struct blob *blob, const void *bytes, size_t size);
void blob_set(struct blob *blob, size_t offset, size_t width, uint64_t value);

/*
 * Tests and their verdicts. A test is a function; RUN() prints one of these for it:
 *
 *   PASS name
 *   FAIL name: why        once for each expectation that does not hold, on any CPU
 *   ABSENT name: why      the CPU lacks the feature, or the command line has `without=name,...`
 *
 * The last line of a guest with tests is "END with N failures".
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define RUN(test)               check_run(#test, test, true, "")
#define RUN_IF(condition, test) check_run(#test, test, condition, #condition)

/* These return whether the expectation holds. The test goes on either way. */
#define EXPECT(condition)           check_true(condition, #condition, __LINE__)
#define EXPECT_EQ(actual, expected) check_range(actual, expected, 0, #actual, __LINE__)
#define EXPECT_NEAR(actual, expected, tolerance)                                                   \
    check_range(actual, expected, tolerance, #actual, __LINE__)

void check_run(const char *name, void (*test)(void), bool possible, const char *requirement);
bool check_true(bool holds, const char *text, int line);
bool check_range(uint64_t actual, uint64_t expected, uint64_t tolerance, const char *text,
                 int line);

/* The exit status that the verdicts so far deserve: 0, or 1 after a failure. */
int check_status(void);

/* Fails the current test and ends the guest. */
_Noreturn void check_abort(const char *why);

/* Ends the guest through port 0xf4, or with `then=idle` leaves it to be inspected. */
_Noreturn void guest_exit(int status);

/* SPDX-License-Identifier: MIT */
/*
 * What mprotect and userfaultfd have in common: a handler in this process lifts the protection of a
 * page and sets its bit. It does both under the registry's lock, which all calls here need.
 */
#ifndef TRANSOM_LIB_FAULTS_H
#define TRANSOM_LIB_FAULTS_H

#include "method.h"

struct fault_bits {
    uint64_t *words;
    size_t count;
};

/* Also checks that the tracker's process and range are fit. Returns 0 or transom_fail(). */
int transom_faults_open(struct fault_bits *bits, const struct transom_tracker *tracker);
void transom_faults_close(struct fault_bits *bits);

void transom_faults_mark(struct fault_bits *bits, const struct transom_tracker *tracker,
                         uint64_t address);
void transom_faults_mark_all(struct fault_bits *bits);

/* Moves the marked pages to the tracker's report, in order. */
void transom_faults_deliver(struct fault_bits *bits, struct transom_tracker *tracker);

#endif

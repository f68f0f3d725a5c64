/* The arithmetic of the instructions that may touch a device. */
#pragma once

#include "hv/emul/decode.h"

/* For OP_ADD to OP_BT on operands of `size` bytes. Returns the result, and updates `rflags`. */
uint64_t alu_compute(enum operation operation, unsigned size, uint64_t left, uint64_t right,
                     uint64_t *rflags);

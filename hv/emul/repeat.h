/* Runs the string instructions STOS, MOVS, INS and OUTS, with or without REP. */
#pragma once

#include "hv/emul/operand.h"

/* The most iterations for one exit, so that a large count keeps nobody else from the CPU. */
#define REPEAT_BATCH 64

/* The result stays EMULATE_DONE unless something stops it. */
void repeat_execute(struct emulation *emulation);

/* Runs an instruction whose one operand in memory belongs to a device. */
#pragma once

#include "hv/emul/operand.h"

/* For OP_MOV to OP_BT. The result stays EMULATE_DONE unless something stops it. */
void mmio_execute(struct emulation *emulation);

transom_library(hv_emul alu.c decode.c emulate.c mmio.c operand.c repeat.c walk.c)

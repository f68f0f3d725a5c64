/* The processor at a kernel's entry point, and the tables that its registers point to. */
#pragma once

#include "hv/loader/plan.h"
#include "hv/x86/cpu.h"

/* Each makes the page at the PLAN_ address of the same name, which is zeroed. */
void entry_fill_gdt(void *page, const struct plan *plan);
void entry_fill_pml4(void *page, const struct plan *plan);
void entry_fill_pdpt(void *page, const struct plan *plan);
void entry_fill_pd(void *page, const struct plan *plan);

/* `cpu` holds the state after reset. */
void entry_set_registers(struct cpu_state *cpu, const struct plan *plan);

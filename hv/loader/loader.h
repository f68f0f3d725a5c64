/* Does the work of firmware and a boot loader for a VM: puts its kernel, initrd, command line,
 * memory map and ACPI tables into its RAM, and gives the registers to start with. */
#pragma once

#include "hv/loader/plan.h"
#include "hv/mem/stage2.h"
#include "hv/x86/cpu.h"

#define LOADER_STEP_BYTES (512 * KIB) /* the most that one step copies */

/* Progress of one load. Zeroed, it is at the start. Its fields are the loader's. */
struct loader {
    unsigned stage, index;
    uint64_t copied;
    struct plan plan;
    uint64_t page[PAGE_SIZE / sizeof(uint64_t)]; /* too large for the stack */
};

/* One step of bounded length: STATUS_BUSY until all is in place. `config` is valid, and the RAM was
 * zeroed. The last step changes `cpu`, the first vCPU's state after reset, to the kernel's entry.
 */
[[nodiscard]] enum status loader_step(struct loader *loader, const struct vm_config *config,
                                      struct stage2 *memory, struct cpu_state *cpu);

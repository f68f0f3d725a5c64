/* Gives a VM its RAM, laid out as hv/platform.h says, and takes it back. Long work goes in steps of
 * bounded length; one task at a time calls these for a VM. */
#pragma once

#include "hv/mem/frames.h"
#include "hv/mem/stage2.h"

/* Zeroed, it holds nothing. Its fields are guest_ram.c's. */
struct guest_ram {
    uint64_t size, mapped;
    struct frames_claim claim;
    struct stage2_unmapped held; /* taken and not yet mapped, or unmapped and not yet freed */
    uint64_t zeroed;             /* of `held` */
    gpa_t release_cursor;
};

/* The node with the most free memory. */
unsigned guest_ram_best_node(void);

/* Sets `size` bytes aside, a multiple of FRAME_SIZE, so that no other VM can take them. If it
 * fails, `available` says how much there is. Quick, whatever the size. */
[[nodiscard]] enum status guest_ram_reserve(struct guest_ram *ram, uint64_t size, unsigned node,
                                            uint64_t *available);

/* One step of taking, zeroing and mapping the frames: STATUS_BUSY until all are there.
 * STATUS_NO_MEMORY if the heap has no page for a table; it may be called again after that. */
[[nodiscard]] enum status guest_ram_populate(struct guest_ram *ram, struct stage2 *stage2);

/* One step of unmapping and freeing whatever the two above have taken: STATUS_BUSY until done.
 * `stage2` may be NULL if nothing was populated. Afterwards `ram` holds nothing. */
[[nodiscard]] enum status guest_ram_release(struct guest_ram *ram, struct stage2 *stage2);

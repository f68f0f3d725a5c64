/* RAM for the real allocators, and guest memory made of it. Link fake_memory. */
#pragma once

#include "hv/mem/guest_ram.h"

/* Forgets all RAM and all that was allocated from it, and returns `size` bytes that begin at an
 * aligned gigabyte, for the test to give to frames_add(). Only the pages it touches cost memory. */
hpa_t fake_ram_map(uint64_t size);

/* The same, and gives it all to node 0. */
hpa_t fake_ram_init(uint64_t size);

struct fake_guest {
    struct stage2 *stage2;
    struct guest_ram ram;
    struct account account;
};

/* Gives `guest` a stage2 with `size` bytes of zeroed RAM, laid out as hv/platform.h says. */
void fake_guest_create(struct fake_guest *guest, uint64_t size,
                       const struct stage2_options *options);
void fake_guest_destroy(struct fake_guest *guest);

/* All that most tests need: new RAM, with one guest of `size` bytes in it, a multiple of
 * FRAME_SIZE. It lasts until the next call, and needs no freeing. */
struct stage2 *fake_guest_memory(uint64_t size);

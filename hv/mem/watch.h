/* Notices the first write to pages of a VM, for two watchers: the guest, through its log, and the
 * host. Each has its own mark in a page's entry, so neither can use up a write of the other's.
 *
 * A page that is armed for either has its dirty bit clear, so that the CPU logs the write, or
 * without PML its write permission, so that it faults. All other RAM is dirty and writable, and
 * costs nothing. A frame is mapped in small pages for as long as any of them is watched.
 *
 * Arming takes effect once stage2_await_flush() has returned true. Until then a write can pass. */
#pragma once

#include "hv/mem/stage2.h"

/* Hears of writes to the guest's armed pages, each once. It must not call guest_write(). */
struct watch_sink {
    void (*written)(struct watch_sink *sink, const uint64_t *addresses, unsigned count);
};

void watch_set_sink(struct stage2 *stage2, struct watch_sink *sink);

/* For the guest. The pages lie in one frame. Watching also arms them. */
[[nodiscard]] enum status watch_add(struct stage2 *stage2, gpa_t start, unsigned pages);
void watch_remove(struct stage2 *stage2, gpa_t start, unsigned pages);
uint64_t watch_count(const struct stage2 *stage2);

/* These two take no lock, and are for a user that has entered. The addresses need not be RAM. */

/* Arms those of the pages that the guest watches. */
void watch_rearm(struct stage2 *stage2, const uint64_t *addresses, unsigned count);
/* The pages have been written, or are about to be. Overwrites `addresses`, and returns how many of
 * them the sink has been given. */
unsigned watch_fire(struct stage2 *stage2, uint64_t *addresses, unsigned count);

enum watch_sweep {
    SWEEP_REMOVE_GUEST,
    SWEEP_ARM_HOST, /* adds to `written` the pages written since the last such sweep */
    SWEEP_REMOVE_HOST,
};

/* One step over all RAM, from a cursor that starts at 0: STATUS_BUSY until done. */
[[nodiscard]] enum status watch_sweep(struct stage2 *stage2, enum watch_sweep sweep,
                                      uint64_t *cursor, uint64_t *written);

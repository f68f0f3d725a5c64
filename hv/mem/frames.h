/* The host's free memory: an arena of 2 MiB frames for each node.
 *
 * VMs are served from the top of a node and the heap from the bottom, so that the heap's frames
 * stay in few ranges. One lock guards all arenas, and nests inside the heap's. */
#pragma once

#include "hv/lib/addr.h"
#include "hv/lib/limits.h"

/* At boot, on one CPU: gives a page-aligned range of free, mapped RAM to the allocators. The heap
 * can be used after the first call. Nodes are numbered from 0, and may have no memory.
 * The first MiB is never touched. What does not make whole frames goes to the heap. */
void frames_add(hpa_t start, hpa_t end, unsigned node);

/* At boot, before any VM is made: fills all free memory, the heap's included, with `value`. */
void frames_poison(uint64_t value);

/* Forgets every range, and so all that the heap has handed out. */
void frames_reset(void);

struct frames_usage {
    uint64_t total, free; /* bytes: all that was added; frames neither taken nor claimed */
};

unsigned frames_node_count(void);
struct frames_usage frames_usage(unsigned node);

/* Frames that a VM is promised and has not taken yet. Zeroed, it holds none. */
struct frames_claim {
    uint32_t frames[MAX_NODES];
    unsigned node; /* the preferred one */
};

/* Claims `size` bytes on `node`, and what that lacks on the following nodes. `available` gets the
 * most that could be claimed, which leaves the heap some room to grow. `claim` holds nothing. */
[[nodiscard]] enum status frames_claim(struct frames_claim *claim, uint64_t size, unsigned node,
                                       uint64_t *available);
void frames_unclaim(struct frames_claim *claim);

/* Takes a claimed frame, which cannot fail. Nothing here zeroes memory. */
hpa_t frames_take(struct frames_claim *claim);

/* Takes an aligned gigabyte of claimed frames, if there is one. */
[[nodiscard]] bool frames_take_gigabyte(struct frames_claim *claim, hpa_t *start);

/* For the heap: the lowest frame of `node`, unless all are claimed. */
[[nodiscard]] bool frames_take_lowest(unsigned node, hpa_t *frame);

/* Any run of frames that one call gave. */
void frames_free(hpa_t start, uint64_t size);

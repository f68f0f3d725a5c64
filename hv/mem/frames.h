/* The host's free memory: an arena of 2 MiB frames for each node. */
#pragma once

#include "hv/lib/addr.h"

/* At boot, on one CPU: gives a page-aligned range of free, mapped RAM to the allocators. The heap
 * can be used after the first call. Nodes are numbered from 0, and may have no memory. */
void frames_add(hpa_t start, hpa_t end, unsigned node);

struct frames_usage {
    uint64_t total, free; /* bytes */
};

unsigned frames_node_count(void);
struct frames_usage frames_usage(unsigned node);

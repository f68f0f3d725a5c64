/* Where the firmware's memory types may change. What a large page does across such an edge is
 * undefined (SDM vol. 3, "Large Page Size Considerations"). */
#pragma once

#include "hv/lib/base.h"

/* The lowest edge above `address`, or UINT64_MAX. The first MiB counts as one range: map it with
 * small pages. */
uint64_t mtrr_next_edge(uint64_t address);

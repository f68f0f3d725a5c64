/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * Limits the memory that one user's trackers take. A control group may set no limit, and sparse
 * mappings need far more of it here than they cost their process. log_lock guards the quotas.
 */
#ifndef TRANSOM_QUOTA_H
#define TRANSOM_QUOTA_H

#include <linux/types.h>

struct quota;

/* That of the calling user, with a new tracker charged to it; or NULL. */
struct quota *quota_get(void);
void quota_put(struct quota *quota);

/* Returns false, and charges nothing, beyond the limit. CAP_SYS_RESOURCE lifts that. */
bool quota_charge(struct quota *quota, size_t size);
void quota_refund(struct quota *quota, size_t size);

#endif

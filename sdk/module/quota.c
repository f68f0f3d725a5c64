/* SPDX-License-Identifier: MIT OR GPL-2.0 */
#include "quota.h"

#include <linux/capability.h>
#include <linux/cred.h>
#include <linux/mm.h>
#include <linux/moduleparam.h>
#include <linux/sizes.h>

#include "log.h"
#include "memory.h"

#define TRACKER_SIZE SZ_64K /* with the lists that it starts with */
#define SHARE_OF_RAM 8

struct quota {
    struct list_head node;
    kuid_t user;
    size_t used; /* never 0, since each tracker counts */
};

static LIST_HEAD(quotas);

static unsigned int user_kib;
module_param(user_kib, uint, 0644);
MODULE_PARM_DESC(user_kib,
                 "The memory that a user's trackers may take; 0 for an eighth of the RAM");

bool quota_charge(struct quota *quota, size_t size)
{
    size_t limit = (size_t)READ_ONCE(user_kib) * SZ_1K ?: PFN_PHYS(totalram_pages()) / SHARE_OF_RAM;

    lockdep_assert_held(&log_lock);
    if (quota->used + size > limit && !ns_capable_noaudit(&init_user_ns, CAP_SYS_RESOURCE))
        return false;
    quota->used += size;
    return true;
}

void quota_refund(struct quota *quota, size_t size)
{
    quota->used -= size;
}

static struct quota *find_or_add(kuid_t user)
{
    struct quota *quota;

    list_for_each_entry(quota, &quotas, node) {
        if (uid_eq(quota->user, user))
            return quota;
    }
    quota = memory_alloc(1, sizeof(*quota));
    if (quota) {
        quota->user = user;
        list_add(&quota->node, &quotas);
    }
    return quota;
}

static void remove_if_unused(struct quota *quota)
{
    if (quota->used)
        return;
    list_del(&quota->node);
    kvfree(quota);
}

struct quota *quota_get(void)
{
    struct quota *quota = find_or_add(current_uid());

    if (!quota || quota_charge(quota, TRACKER_SIZE))
        return quota;
    remove_if_unused(quota);
    return NULL;
}

void quota_put(struct quota *quota)
{
    quota_refund(quota, TRACKER_SIZE);
    remove_if_unused(quota);
}

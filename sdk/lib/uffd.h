/* SPDX-License-Identifier: MIT */
/* The calls of userfaultfd(2) that two methods use. They return -1 and errno, with no message. */
#ifndef TRANSOM_LIB_UFFD_H
#define TRANSOM_LIB_UFFD_H

#include <linux/userfaultfd.h>
#include <stdbool.h>
#include <stdint.h>

#ifndef UFFD_FEATURE_WP_ASYNC
#define UFFD_FEATURE_WP_ASYNC (1 << 15)
#endif
#ifndef UFFD_FEATURE_WP_UNPOPULATED
#define UFFD_FEATURE_WP_UNPOPULATED (1 << 13)
#endif

/* Returns a descriptor. Without privilege, it hears of no faults that the kernel takes. */
int transom_uffd_open(uint64_t features);

int transom_uffd_register(int uffd, uint64_t start, uint64_t end, uint64_t mode);
int transom_uffd_unregister(int uffd, uint64_t start, uint64_t end);
int transom_uffd_protect(int uffd, uint64_t start, uint64_t end, bool protect);

/* transom_fail() for a failed transom_uffd_open. */
int transom_uffd_fail(const char *method, const char *linux_version);

#endif

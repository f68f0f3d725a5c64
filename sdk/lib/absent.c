/* SPDX-License-Identifier: MIT */
/* Stands in for the methods that are not built in. */
#include <errno.h>

#include "method.h"

static int refuse(struct transom_tracker *tracker)
{
    return transom_fail(ENODEV, "%s is not built in", tracker->method->name);
}

#define ABSENT(symbol, text)                                                                       \
    __attribute__((weak)) const struct transom_method symbol = {.name = text, .open = refuse}

ABSENT(transom_method_transom, "transom");
ABSENT(transom_method_pagemap_scan, "pagemap-scan");
ABSENT(transom_method_soft_dirty, "soft-dirty");
ABSENT(transom_method_userfaultfd, "userfaultfd");
ABSENT(transom_method_mprotect, "mprotect");

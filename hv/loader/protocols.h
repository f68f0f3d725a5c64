/* The boot protocols. For each, `is_one` recognises a file, `inspect` reads it as kernel_inspect()
 * does, and `fill_info` makes the page at PLAN_INFO, which is zeroed. */
#pragma once

#include "hv/loader/plan.h"

/* Linux's Documentation/arch/x86/boot.rst, "64-bit Boot Protocol". */
bool bzimage_is_one(const struct config_file *file);
const char *bzimage_inspect(struct kernel *kernel, const struct config_file *file);
void bzimage_fill_info(void *page, const struct plan *plan);

/* The Multiboot Specification, version 0.6.96. */
#define MULTIBOOT_LOADER_MAGIC 0x2badb002

bool multiboot_is_one(const struct config_file *file);
const char *multiboot_inspect(struct kernel *kernel, const struct config_file *file);
void multiboot_fill_info(void *page, const struct plan *plan);

/* Xen's docs/misc/pvh.pandoc, "x86/HVM direct boot ABI". */
const char *pvh_inspect(struct kernel *kernel, const struct config_file *file);
void pvh_fill_info(void *page, const struct plan *plan);

/* The host's page tables, which all CPUs share. Only the boot CPU changes them, at boot. */
#pragma once

#include "hv/lib/addr.h"

/* Overwrites the image's code, while no other CPU can be running the bytes that change. */
void paging_patch_text(void *at, const void *bytes, size_t size);

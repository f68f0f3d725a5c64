/* Loads the configuration from the boot loader's first module, and its files from the others. */
#pragma once

#include "boot/multiboot2.h"
#include "hv/config/config.h"

/* Logs what is wrong. Without a module, the configuration is the empty one. */
void modules_load_config(const struct multiboot2 *info, struct config *config);

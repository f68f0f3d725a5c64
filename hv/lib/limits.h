/* The limits that docs/configuration.md promises. */
#pragma once

#include "hv/lib/base.h"

#define MAX_CPUS        512
#define MAX_NODES       64
#define MAX_VMS         64
#define MAX_VCPUS       64 /* in one VM */
#define MAX_VM_NAME     31
#define MAX_CONFIG_SIZE MIB

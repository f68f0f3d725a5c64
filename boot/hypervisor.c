#include "boot/hypervisor.h"

#include "hv/host.h"
#include "hv/lib/log.h"

void boot_hypervisor(const struct config *config)
{
    log_message("%s describes %u VMs, and this image cannot run any", config->name,
                config->vm_count);
    host_power_off(0);
}

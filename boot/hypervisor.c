#include "boot/hypervisor.h"

#include "arch/x86/smp.h"
#include "arch/x86/virt/virt.h"
#include "boot/power.h"
#include "drivers/console/driver.h"
#include "hv/sched/sched.h"
#include "hv/shell/console.h"
#include "hv/vm/vm.h"

static void run_tasks(void)
{
    for (;;)
        sched_turn();
}

void boot_hypervisor(const struct config *config)
{
    if (!virt_start(&config->host))
        host_power_off(POWER_STATUS_FAILED);
    sched_init();
    vms_create(config);
    console_start();
    console_driver_start();
    smp_run_all(run_tasks);
}

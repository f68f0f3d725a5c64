#include "hv/vm/vm.h"

#include "hv/lib/log.h"
#include "hv/lib/string.h"
#include "hv/shell/console.h"

#define RUN_STATUS_CRASHED 125

const char *const vm_state_names[VM_STATES] = {
    [VM_STOPPED] = "stopped", [VM_STARTING] = "starting", [VM_RUNNING] = "running",
    [VM_PAUSED] = "paused",   [VM_OFF] = "off",           [VM_CRASHED] = "crashed",
    [VM_FAILED] = "failed",
};

static struct vm *vms[MAX_VMS];
static unsigned count;

unsigned vm_count(void)
{
    return count;
}

struct vm *vm_at(unsigned index)
{
    return vms[index];
}

struct vm *vm_find(const char *name)
{
    for (unsigned i = 0; i < count; i++) {
        if (strcmp(vms[i]->config->name, name) == 0)
            return vms[i];
    }
    return NULL;
}

/* An invalid VM is listed, but can never run, so it needs neither a line nor statistics. */
static bool equip(struct vm *vm)
{
    size_t stats_size = vm->config->vcpus * sizeof(*vm->stats);

    if (!vm->config->valid)
        return true;
    vm->stats = heap_alloc(stats_size, 0, &vm->account);
    vm->line = vm->stats ? console_add_line(vm->config->name, &vm->account) : NULL;
    if (!vm->line)
        heap_free(vm->stats, stats_size, &vm->account);
    return vm->line;
}

static struct vm *create(const struct config *config, const struct vm_config *vm_config)
{
    struct vm *vm = heap_alloc(sizeof(*vm), 0, NULL);

    if (!vm)
        return NULL;
    vm->config = vm_config;
    vm->config_name = config->name;
    if (!equip(vm)) {
        heap_free(vm, sizeof(*vm), NULL);
        return NULL;
    }
    vm_init_job(vm);
    return vm;
}

void vms_create(const struct config *config)
{
    count = 0;
    for (unsigned i = 0; i < config->vm_count; i++) {
        vms[count] = create(config, &config->vms[i]);
        if (vms[count])
            count++;
        else
            log_message("vm \"%s\" is left out: the host has no memory", config->vms[i].name);
    }
    for (unsigned i = 0; i < count; i++) {
        if (!vms[i]->config->valid)
            vm_set_state(vms[i], VM_FAILED);
        else if (vms[i]->config->autostart)
            vm_autostart(vms[i]);
        else
            vm_set_state(vms[i], VM_STOPPED);
    }
}

/* Of two VMs that end at once, each stores its state before it looks, so one sees both. */
static void end_run_if_all_have_ended(bool crashed)
{
    uint32_t status = 0;

    for (unsigned i = 0; i < count; i++) {
        enum vm_state state = vms[i]->state;

        if (state == VM_STARTING || state == VM_RUNNING || state == VM_PAUSED)
            return;
        crashed |= state == VM_CRASHED;
        if (state == VM_OFF && status == 0)
            status = vms[i]->exit_status;
    }
    if (host_is_supervised())
        console_power_off(crashed ? RUN_STATUS_CRASHED : status);
    else
        console_open_shell();
}

void vm_set_state(struct vm *vm, enum vm_state state)
{
    bool reboot_failed = state == VM_FAILED && vm->state == VM_RUNNING;

    host_report("vm %s %s", vm->config->name, vm_state_names[state]);
    vm->state = state;
    if (state == VM_OFF || state == VM_CRASHED || reboot_failed)
        end_run_if_all_have_ended(reboot_failed);
}

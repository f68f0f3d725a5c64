#include "hv/shell/commands.h"

#include "hv/lib/string.h"

struct vm *command_vm(struct shell_call *call)
{
    struct vm *vm = vm_find(call->argv[1]);

    if (!vm)
        shell_error(call, "there is no vm \"%s\"; list shows the VMs", call->argv[1]);
    return vm;
}

struct vm *command_next_vm(struct shell_call *call, unsigned first_step)
{
    unsigned index = call->step - first_step;

    if (call->json && index == 0)
        json_array(&call->writer, NULL);
    if (index < vm_count())
        return vm_at(index);
    if (call->json)
        json_end(&call->writer);
    return NULL;
}

bool command_switch(struct shell_call *call, bool *on)
{
    const char *word = call->argv[2];

    *on = strcmp(word, "on") == 0;
    if (*on || strcmp(word, "off") == 0)
        return true;
    shell_error(call, "%s takes on or off, not \"%s\"", call->argv[0], word);
    return false;
}

/* Waits for the VM's job to take the order, and then to carry it out. */
static enum shell_result order(struct shell_call *call, enum vm_order what)
{
    struct vm *vm = command_vm(call);
    uint64_t *given = &call->scratch[0];

    if (!vm)
        return SHELL_DONE;
    if (!*given) {
        *given = vm_give_order(vm, what);
        return SHELL_WAIT;
    }
    if (vm->order != ORDER_NONE)
        return SHELL_WAIT;
    return vm->refusal[0] ? shell_error(call, "%s", vm->refusal) : SHELL_DONE;
}

static enum shell_result start(struct shell_call *call)
{
    return order(call, ORDER_START);
}

static enum shell_result stop(struct shell_call *call)
{
    return order(call, ORDER_STOP);
}

static enum shell_result pause_vm(struct shell_call *call)
{
    return order(call, ORDER_PAUSE);
}

static enum shell_result resume(struct shell_call *call)
{
    return order(call, ORDER_RESUME);
}

static enum shell_result rebuild(struct shell_call *call)
{
    return order(call, ORDER_REBUILD);
}

static enum shell_result dirty(struct shell_call *call)
{
    struct vm *vm = command_vm(call);
    bool reads = call->argc == 2, on = true;

    if (!vm || (!reads && !command_switch(call, &on)))
        return SHELL_DONE;
    if (reads && call->step == 0 && !vm->meter.on)
        return shell_error(call, "not counting; dirty %s on starts", vm->config->name);

    enum shell_result result = order(call, on ? ORDER_METER_ON : ORDER_METER_OFF);

    if (result != SHELL_DONE || vm->refusal[0])
        return result;
    if (call->json) {
        json_object(&call->writer, NULL);
        json_bool(&call->writer, "counting", on);
        if (reads)
            json_unsigned(&call->writer, "pages", vm->meter.pages);
        json_end(&call->writer);
    } else if (reads) {
        print(call->out, "%lu pages, %s\n", vm->meter.pages,
              size_text(vm->meter.pages * PAGE_SIZE).chars);
    }
    return SHELL_DONE;
}

const struct shell_command shell_commands[] = {
    {"info", NULL, "describe the machine, and the features in use", 0, 0, true, command_info},
    {"list", NULL, "list the VMs", 0, 0, true, command_list},
    {"start", "NAME", "boot a VM", 1, 1, false, start},
    {"stop", "NAME", "cut a VM's power, and free its memory", 1, 1, false, stop},
    {"pause", "NAME", "stop a VM's vCPUs and its clock", 1, 1, false, pause_vm},
    {"resume", "NAME", "let a paused VM go on", 1, 1, false, resume},
    {"rebuild", "NAME", "save a VM's vCPUs and devices, and make them anew", 1, 1, false, rebuild},
    {"stats", "[NAME]", "count exits by reason, with their cost", 0, 1, true, command_stats},
    {"top", NULL, "measure each VM's CPU time and exits for a second", 0, 0, true, command_top},
    {"trace", "NAME [on|off]", "record a VM's exits, or show the last", 1, 2, true, command_trace},
    {"dirty", "NAME [on|off]", "count the pages written since the last time", 1, 2, true, dirty},
};

const size_t shell_command_count = ARRAY_SIZE(shell_commands);

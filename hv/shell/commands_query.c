/* info and list: what there is. */
#include "hv/shell/commands.h"

struct feature {
    const char *name; /* its key in [host] */
    const bool *in_use;
};

static const struct feature features[] = {
    {"apicv", &backend.apicv},
    {"vpid", &backend.vpid},
    {"gigabyte_pages", &backend.stage2.gigabyte_pages},
    {"pml", &backend.stage2.logs_writes},
    {"vmcs_shadowing", &backend.vmcs_shadowing},
};

struct memory_facts {
    uint64_t total, free, hypervisor, modules;
};

static struct memory_facts memory_facts(const struct host_facts *host)
{
    struct memory_facts memory = {
        .total = host->ram_bytes,
        .hypervisor = host->image_bytes + heap_usage().held,
        .modules = host->module_bytes,
    };

    for (unsigned node = 0; node < frames_node_count(); node++)
        memory.free += frames_usage(node).free;
    return memory;
}

static void info_in_json(struct json *json, const struct host_facts *host)
{
    struct memory_facts memory = memory_facts(host);

    json_object(json, NULL);
    json_string(json, "version", TRANSOM_VERSION);
    json_string(json, "cpu_name", host->cpu_name);
    json_unsigned(json, "cpus", host_cpu_count());
    json_unsigned(json, "nodes", frames_node_count());
    json_unsigned(json, "tsc_hz", host_ticks_per_second());
    json_string(json, "backend", backend.name);
    json_string(json, "apic_mode", host->apic_mode);
    json_string(json, "timer_mode", host->timer_mode);

    json_object(json, "features");
    for (size_t i = 0; i < ARRAY_SIZE(features); i++)
        json_bool(json, features[i].name, *features[i].in_use);
    json_end(json);

    json_array(json, "mitigations");
    for (uint32_t set = backend.mitigations.chosen; set; set &= set - 1)
        json_string(json, NULL, mitigation_names[lowest_bit(set)]);
    json_end(json);

    json_object(json, "memory");
    json_unsigned(json, "total_bytes", memory.total);
    json_unsigned(json, "free_bytes", memory.free);
    json_unsigned(json, "hypervisor_bytes", memory.hypervisor);
    json_unsigned(json, "module_bytes", memory.modules);
    json_end(json);
    json_end(json);
}

static void info_in_text(struct sink *out, const struct host_facts *host)
{
    struct memory_facts memory = memory_facts(host);

    print(out, "version      %s\n", TRANSOM_VERSION);
    print(out, "processor    %s, with a TSC of %lu kHz\n", host->cpu_name,
          host_ticks_per_second() / 1000);
    print(out, "cpus         %u\n", host_cpu_count());
    print(out, "nodes        %u\n", frames_node_count());
    print(out, "interrupts   %s, with a %s timer\n", host->apic_mode, host->timer_mode);
    print(out, "backend      %s", backend.name);
    for (size_t i = 0; i < ARRAY_SIZE(features); i++)
        print(out, ", %s %s", features[i].name, *features[i].in_use ? "on" : "off");
    print(out, "\nmitigations %s", backend.mitigations.chosen ? "" : " off");
    for (uint32_t set = backend.mitigations.chosen; set; set &= set - 1)
        print(out, " %s", mitigation_names[lowest_bit(set)]);
    print(out, "\nmemory       %s, of which %s is free, %s Transom's own and %s boot files\n",
          size_text(memory.total).chars, size_text(memory.free).chars,
          size_text(memory.hypervisor).chars, size_text(memory.modules).chars);
}

enum shell_result command_info(struct shell_call *call)
{
    struct host_facts host = host_facts();

    if (call->json)
        info_in_json(&call->writer, &host);
    else
        info_in_text(call->out, &host);
    return SHELL_DONE;
}

enum shell_result command_list(struct shell_call *call)
{
    const struct vm *vm = command_next_vm(call, 0);

    if (call->step == 0 && !call->json)
        print(call->out, "%-16s %-8s %5s %7s %6s\n", "NAME", "STATE", "VCPUS", "MEMORY", "WEIGHT");
    if (!vm)
        return SHELL_DONE;

    const struct vm_config *config = vm->config;
    const char *state = vm_state_names[vm->state];

    if (call->json) {
        json_object(&call->writer, NULL);
        json_string(&call->writer, "name", config->name);
        json_string(&call->writer, "state", state);
        json_unsigned(&call->writer, "vcpus", config->vcpus);
        json_unsigned(&call->writer, "memory_bytes", config->memory);
        json_unsigned(&call->writer, "weight", config->weight);
        json_end(&call->writer);
    } else {
        print(call->out, "%-16s %-8s %5u %7s %6u\n", config->name, state, config->vcpus,
              size_text(config->memory).chars, config->weight);
    }
    return SHELL_MORE;
}

/* stats, top and trace: what the vCPUs have been doing. */
#include "hv/lib/string.h"
#include "hv/shell/commands.h"

#define HEX_SIZE sizeof("0x0123456789abcdef")

struct totals {
    struct exit_counter exits[EXIT_REASONS];
    uint64_t all_exits, emulated, refused, busy_ticks;
};

static unsigned vcpus_with_stats(const struct vm *vm)
{
    return vm->stats ? vm->config->vcpus : 0;
}

static struct totals add_up(const struct vm *vm)
{
    struct totals sum = {0};

    for (unsigned i = 0; i < vcpus_with_stats(vm); i++) {
        const struct vcpu_stats *stats = &vm->stats[i];

        for (unsigned reason = 0; reason < EXIT_REASONS; reason++) {
            sum.exits[reason].count += stats->exits[reason].count;
            sum.exits[reason].cycles += stats->exits[reason].cycles;
            sum.all_exits += stats->exits[reason].count;
        }
        sum.emulated += stats->emulated;
        sum.refused += stats->refused;
        sum.busy_ticks += stats_busy_ticks(stats);
    }
    return sum;
}

static void stats_in_json(struct json *json, const char *name, const struct totals *sum)
{
    json_object(json, NULL);
    json_string(json, "name", name);
    json_object(json, "exits");
    for (unsigned reason = 0; reason < EXIT_REASONS; reason++) {
        json_object(json, exit_reason_names[reason]);
        json_unsigned(json, "count", sum->exits[reason].count);
        json_unsigned(json, "cycles", sum->exits[reason].cycles);
        json_end(json);
    }
    json_end(json);
    json_object(json, "emulation");
    json_unsigned(json, "emulated", sum->emulated);
    json_unsigned(json, "refused", sum->refused);
    json_end(json);
    json_end(json);
}

static void stats_in_text(struct sink *out, const char *name, const struct totals *sum)
{
    print(out, "vm \"%s\": %lu exits; %lu instructions emulated, %lu refused\n", name,
          sum->all_exits, sum->emulated, sum->refused);
    if (sum->all_exits)
        print(out, "  %-16s %12s %16s %12s\n", "REASON", "COUNT", "CYCLES", "CYCLES/EXIT");
    for (unsigned reason = 0; reason < EXIT_REASONS; reason++) {
        struct exit_counter exits = sum->exits[reason];

        if (exits.count)
            print(out, "  %-16s %12lu %16lu %12lu\n", exit_reason_names[reason], exits.count,
                  exits.cycles, exits.cycles / exits.count);
    }
}

enum shell_result command_stats(struct shell_call *call)
{
    bool named = call->argc > 1;
    const struct vm *vm = named ? command_vm(call) : command_next_vm(call, 0);

    if (!vm)
        return SHELL_DONE;

    struct totals sum = add_up(vm);

    if (call->json)
        stats_in_json(&call->writer, vm->config->name, &sum);
    else
        stats_in_text(call->out, vm->config->name, &sum);
    return named ? SHELL_DONE : SHELL_MORE;
}

struct top_run {
    uint64_t start, elapsed;
    unsigned first_row; /* the step that prints the first VM */
    struct top_sample {
        uint64_t busy_ticks, exits;
    } samples[MAX_VMS];
};

_Static_assert(sizeof(struct top_run) <= SHELL_SCRATCH_SIZE, "it lives in the scratch space");

/* Leaves the counts the first time, and their growth the second. */
static void sample_all(struct top_run *top)
{
    for (unsigned i = 0; i < vm_count(); i++) {
        struct totals sum = add_up(vm_at(i));
        struct top_sample *sample = &top->samples[i];

        /* A start sets the counts back. */
        sample->busy_ticks = sum.busy_ticks - MIN(sample->busy_ticks, sum.busy_ticks);
        sample->exits = sum.all_exits - MIN(sample->exits, sum.all_exits);
    }
}

static void print_top_row(struct shell_call *call, const struct vm *vm, const struct top_run *top)
{
    const struct top_sample *sample = &top->samples[call->step - top->first_row];
    uint64_t percent = (100 * sample->busy_ticks + top->elapsed / 2) / top->elapsed;
    uint64_t rate = sample->exits * host_ticks_per_second() / top->elapsed;

    if (call->json) {
        json_object(&call->writer, NULL);
        json_string(&call->writer, "name", vm->config->name);
        json_string(&call->writer, "state", vm_state_names[vm->state]);
        json_unsigned(&call->writer, "cpu_percent", percent);
        json_unsigned(&call->writer, "exits_per_second", rate);
        json_end(&call->writer);
    } else {
        print(call->out, "%-16s %-8s %5lu %10lu\n", vm->config->name, vm_state_names[vm->state],
              percent, rate);
    }
}

enum shell_result command_top(struct shell_call *call)
{
    struct top_run *top = (struct top_run *)call->scratch;

    if (call->step == 0) {
        top->start = host_now();
        sample_all(top);
    }
    if (!top->first_row) {
        top->elapsed = host_now() - top->start;
        if (top->elapsed < host_ticks_per_second())
            return SHELL_WAIT;
        sample_all(top);
        top->first_row = call->step;
        if (!call->json)
            print(call->out, "%-16s %-8s %5s %10s\n", "NAME", "STATE", "CPU%", "EXITS/S");
    }

    const struct vm *vm = command_next_vm(call, top->first_row);

    if (vm)
        print_top_row(call, vm, top);
    return vm ? SHELL_MORE : SHELL_DONE;
}

/* A copy of one vCPU's records, which it would overwrite faster than they print. */
struct trace_run {
    unsigned next_vcpu;
    uint64_t next, end;
    struct trace_record records[TRACE_LENGTH];
};

_Static_assert(sizeof(struct trace_run) <= SHELL_SCRATCH_SIZE, "it lives in the scratch space");

static void copy_trace(struct trace_run *run, const struct vcpu_stats *stats)
{
    run->end = stats->traced;
    memcpy(run->records, stats->trace, sizeof(run->records));

    /* Leave out those that were, or are being, overwritten meanwhile. */
    uint64_t in_use = stats->traced + 1;

    run->next = MIN(in_use - MIN(in_use, TRACE_LENGTH), run->end);
}

static void json_hex(struct json *json, const char *key, uint64_t value)
{
    char chars[HEX_SIZE];
    struct text text = text_over(chars, sizeof(chars));

    print(&text.sink, "0x%lx", value);
    json_string(json, key, chars);
}

static void print_record(struct shell_call *call, unsigned vcpu, const struct trace_record *record)
{
    const char *reason = exit_reason_names[record->reason];

    if (!call->json) {
        print(call->out, "%4u %16lu %-16s %16lx %16lx\n", vcpu, record->time, reason, record->rip,
              record->detail);
        return;
    }
    json_object(&call->writer, NULL);
    json_unsigned(&call->writer, "vcpu", vcpu);
    json_unsigned(&call->writer, "tsc", record->time);
    json_string(&call->writer, "reason", reason);
    json_hex(&call->writer, "rip", record->rip);
    json_hex(&call->writer, "detail", record->detail);
    json_end(&call->writer);
}

static enum shell_result show_trace(struct shell_call *call, const struct vm *vm)
{
    struct trace_run *run = (struct trace_run *)call->scratch;

    if (call->step == 0 && call->json)
        json_array(&call->writer, NULL);
    else if (call->step == 0)
        print(call->out, "%4s %16s %-16s %16s %16s\n", "VCPU", "TSC", "REASON", "RIP", "DETAIL");

    while (run->next == run->end && run->next_vcpu < vcpus_with_stats(vm))
        copy_trace(run, &vm->stats[run->next_vcpu++]);
    if (run->next < run->end) {
        print_record(call, run->next_vcpu - 1, &run->records[run->next++ % TRACE_LENGTH]);
        return SHELL_MORE;
    }
    if (call->json)
        json_end(&call->writer);
    else if (vm->stats && !vm->stats->tracing)
        print(call->out, "not recording; trace %s on starts\n", vm->config->name);
    return SHELL_DONE;
}

enum shell_result command_trace(struct shell_call *call)
{
    struct vm *vm = command_vm(call);
    bool on;

    if (!vm)
        return SHELL_DONE;
    if (call->argc == 2)
        return show_trace(call, vm);
    if (!command_switch(call, &on))
        return SHELL_DONE;
    for (unsigned i = 0; i < vcpus_with_stats(vm); i++)
        vm->stats[i].tracing = on;
    if (call->json) {
        json_object(&call->writer, NULL);
        json_bool(&call->writer, "tracing", on);
        json_end(&call->writer);
    }
    return SHELL_DONE;
}

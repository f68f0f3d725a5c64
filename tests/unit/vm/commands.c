/* The shell's commands, over real VMs. */
#include <stdio.h>
#include <string.h>

#include "hv/shell/shell.h"
#include "tests/unit/vm/rig.h"

static char answer[512 * KIB];
static void (*while_waiting)(void);

/* Also holds each step to its limit. */
static const char *run(const char *line)
{
    static struct shell_call call;
    struct text text = text_over(answer, sizeof(answer));
    struct shell_client client = {.out = &text.sink};
    enum shell_result result = SHELL_MORE;

    assert_true(shell_begin(&call, &client, line));
    for (unsigned steps = 0; result != SHELL_DONE; steps++) {
        size_t before = text.length;

        assert_true(steps < 10000);
        result = shell_step(&call);
        assert_true(text.length - before <= SHELL_STEP_OUTPUT);
        if (result != SHELL_WAIT)
            continue;
        if (while_waiting)
            while_waiting();
        rig_settle();
        rig_advance(10 * NS_PER_MS);
    }
    while_waiting = NULL;
    assert_true(text.length + 1 < text.size);
    return answer;
}

/* The part of JSON that the commands need. These give what follows, and fail the test otherwise. */

static const char *skip_token(const char *at, const char *token)
{
    assert_int_equal(strncmp(at, token, strlen(token)), 0);
    at += strlen(token);
    return at + strspn(at, " ");
}

static const char *skip_string(const char *at)
{
    assert_int_equal(*at++, '"');
    for (; *at != '"'; at++) {
        assert_true(*at >= ' ');
        if (*at == '\\')
            assert_non_null(memchr("\"\\", *++at, 2));
    }
    return at + 1;
}

static const char *skip_value(const char *at)
{
    if (*at == '"')
        return skip_string(at);
    if (*at == 't' || *at == 'f')
        return skip_token(at, *at == 't' ? "true" : "false");
    if (*at >= '1' && *at <= '9')
        return at + strspn(at, "0123456789");
    if (*at != '{' && *at != '[')
        return skip_token(at, "0");

    char closer = *at++ == '{' ? '}' : ']';

    for (bool first = true; *at != closer; first = false) {
        if (!first)
            at = skip_token(at, ",");
        if (closer == '}')
            at = skip_token(skip_string(at), ":");
        at = skip_value(at);
    }
    return at + 1;
}

/* Gives the answer without the spaces between its tokens, and with ' for ". */
static const char *run_json(const char *line)
{
    char *to = answer;
    bool quoted = false;

    assert_string_equal(skip_value(run(line)), "\n");
    for (const char *from = answer; *from != '\n'; from++) {
        quoted ^= *from == '"';
        if (quoted || *from != ' ')
            *to++ = *from == '"' ? '\'' : *from;
    }
    *to = '\0';
    return answer;
}

static unsigned count(const char *text, const char *part)
{
    size_t length = strlen(part);
    unsigned found = 0;

    for (; *text; text++)
        found += *text == *part && strncmp(text, part, length) == 0;
    return found;
}

#define assert_has(text, part) assert_int_equal(count(text, part), 1)

static void info_describes_the_machine(void **)
{
    backend.mitigations.chosen = BIT(MITIGATE_RETPOLINE) | BIT(MITIGATE_FLUSH_L1D);
    fake_host.facts.ram_bytes = GIB;
    rig_boot_vm(1);
    run_json("info --json");
    assert_has(answer, "'cpu_name':'Fake CPU','cpus':2,'nodes':1,");
    assert_has(answer, "'features':{'apicv':false,'vpid':true,'gigabyte_pages':true");
    assert_has(answer, "'mitigations':['flush-l1d','retpoline']");
    assert_has(answer, "'total_bytes':1073741824,'free_bytes':266338304,");
    assert_has(run("info"), "\nmitigations  flush-l1d retpoline\n");
    backend.mitigations.chosen = 0;
    assert_has(run("info"), "\nmitigations  off\n");
}

static void queries_without_vms_give_empty_arrays(void **)
{
    rig_boot();
    assert_string_equal(run_json("list --json"), "[]");
    assert_string_equal(run_json("stats --json"), "[]");
    assert_string_equal(run_json("top --json"), "[]");
}

static void list_shows_each_vm_in_the_files_order(void **)
{
    rig_add_vm(2)->weight = 300;
    rig_add_vm(1)->autostart = false;
    rig_boot();
    assert_string_equal(
        run_json("list --json"),
        "[{'name':'vm0','state':'running','vcpus':2,'memory_bytes':2097152,'weight':300},"
        "{'name':'vm1','state':'stopped','vcpus':1,'memory_bytes':2097152,'weight':100}]");
    assert_int_equal(count(run("list"), "\n"), 3);
}

static void orders_return_when_done_and_print_only_refusals(void **)
{
    struct vm *vm = rig_boot_vm(2);
    uint64_t serial = vm->vcpus[0]->serial;

    assert_string_equal(run("pause vm0"), "");
    assert_int_equal(vm->state, VM_PAUSED);
    assert_string_equal(run("start vm0"), "error: vm \"vm0\" is paused\n");
    assert_string_equal(run("resume vm0"), "");
    assert_string_equal(run("rebuild vm0"), "");
    assert_int_not_equal(vm->vcpus[0]->serial, serial);
    assert_string_equal(run("stop vm0"), "");
    assert_int_equal(vm->state, VM_STOPPED);
    assert_string_equal(run("start vm0"), "");
    assert_int_equal(vm->state, VM_RUNNING);
}

static void order_waits_for_one_that_was_abandoned(void **)
{
    struct vm *vm = rig_boot_vm(1);

    assert_true(vm_give_order(vm, ORDER_START));
    assert_string_equal(run("stop vm0"), "");
    assert_int_equal(vm->state, VM_STOPPED);
}

static void unknown_vm_or_setting_is_an_error(void **)
{
    rig_boot_vm(1);
    assert_string_equal(run("stop web"), "error: there is no vm \"web\"; list shows the VMs\n");
    assert_has(run_json("stats web --json"), "{'error':");
    assert_has(run_json("trace web --json"), "{'error':");
    assert_string_equal(run("trace vm0 yes"), "error: trace takes on or off, not \"yes\"\n");
}

static void invalid_vm_can_be_queried(void **)
{
    rig_add_vm(4)->valid = false;
    rig_boot();
    assert_has(run("stats vm0"), "0 exits");
    assert_has(run_json("top --json"), "'state':'failed','cpu_percent':0,");
    assert_string_equal(run("trace vm0 on"), "");
    assert_string_equal(run_json("trace vm0 --json"), "[]");
}

static enum exit_action slow_cpuid(struct vcpu *vcpu)
{
    fake_host.now += NS_PER_MS;
    return exit_cpuid(vcpu);
}

static void stats_add_up_the_vcpus_until_the_next_start(void **)
{
    struct vm *vm = rig_boot_smp(2);

    for (unsigned i = 0; i < 3; i++)
        guest_exit(vm->vcpus[i % 2], EXIT_CPUID, slow_cpuid);
    run("rebuild vm0");
    run("stop vm0");
    assert_has(run_json("stats vm0 --json"), "'cpuid':{'count':3,'cycles':3000000}");
    assert_has(answer, "'emulation':{'emulated':4,'refused':0}");
    assert_has(run("stats"), " 3          3000000      1000000\n");
    run("start vm0");
    assert_has(run_json("stats vm0 --json"), "'cpuid':{'count':0,'cycles':0}");
}

/* One millisecond in each eleven. */
static void work_a_little(void)
{
    guest_exit(vm_at(1)->vcpus[0], EXIT_CPUID, slow_cpuid);
}

static void top_measures_only_its_own_second(void **)
{
    rig_add_vm(1);
    rig_boot_vm(1);
    for (unsigned i = 0; i < 100; i++)
        guest_exit(vm_at(0)->vcpus[0], EXIT_CPUID, slow_cpuid);
    guest_halt(vm_at(0)->vcpus[0]);
    while_waiting = work_a_little;
    assert_has(run_json("top --json"),
               "[{'name':'vm0','state':'running','cpu_percent':0,'exits_per_second':0},"
               "{'name':'vm1','state':'running','cpu_percent':9,");
}

static void restart(void)
{
    rig_order(vm_at(0), ORDER_STOP);
    rig_order(vm_at(0), ORDER_START);
    while_waiting = NULL;
}

static void top_survives_a_restart_that_sets_the_counts_back(void **)
{
    struct vm *vm = rig_boot_vm(1);

    for (unsigned i = 0; i < 100; i++)
        guest_exit(vm->vcpus[0], EXIT_CPUID, slow_cpuid);
    while_waiting = restart;
    assert_has(run_json("top --json"), "'cpu_percent':0,'exits_per_second':0}");
}

static void trace_shows_the_last_exits_while_it_was_on(void **)
{
    struct vm *vm = rig_boot_smp(2);

    guest_cpuid(vm->vcpus[0], 1, 0);
    assert_has(run("trace vm0"), "not recording");
    assert_string_equal(run_json("trace vm0 on --json"), "{'tracing':true}");
    guest_rdmsr(vm->vcpus[0], MSR_PAT);
    for (uint32_t leaf = 0x100; leaf < 0x180; leaf++)
        guest_cpuid(vm->vcpus[1], leaf, 0);
    run("trace vm0 off");
    guest_cpuid(vm->vcpus[1], 0x180, 0);

    run_json("trace vm0 --json");
    assert_has(answer, "[{'vcpu':0,'tsc':5000000000,'reason':'msr-read','rip':'0x101007',"
                       "'detail':'0x277'},{'vcpu':1,");
    assert_int_equal(count(answer, "'cpuid'"), TRACE_LENGTH - 1);
    assert_has(answer, "'detail':'0x17f'}]");
}

static void largest_answers_are_whole_and_fit_their_steps(void **)
{
    backend.mitigations.chosen = BIT(MITIGATIONS) - 1;
    for (unsigned i = 0; i < MAX_VMS; i++) {
        struct vm_config *config = rig_add_vm(i == 0 ? MAX_VCPUS : 1);

        snprintf(config->name, sizeof(config->name), "%0*u", MAX_VM_NAME, i);
    }
    rig_boot();
    for (unsigned i = 0; i < MAX_VMS; i++) {
        assert_int_equal(vm_at(i)->state, VM_RUNNING);
        memset(vm_at(i)->stats->exits, 0xee, sizeof(vm_at(i)->stats->exits));
    }
    for (unsigned i = 0; i < MAX_VCPUS * TRACE_LENGTH; i++)
        stats_trace(&vm_at(0)->stats[i % MAX_VCPUS], EXIT_INTERRUPT_WINDOW, UINT64_MAX, UINT64_MAX);

    assert_int_equal(count(run_json("list --json"), "'name'"), MAX_VMS);
    assert_int_equal(count(run_json("stats --json"), "'name'"), MAX_VMS);
    assert_int_equal(count(run_json("top --json"), "'name'"), MAX_VMS);
    assert_int_equal(count(run_json("trace 0000000000000000000000000000000 --json"), "'vcpu'"),
                     MAX_VCPUS * (TRACE_LENGTH - 1));
    assert_int_equal(count(run("list"), "\n"), 1 + MAX_VMS);
    assert_int_equal(count(run("top"), "\n"), 1 + MAX_VMS);
    assert_int_equal(count(run("stats"), "\n"), MAX_VMS * (2 + EXIT_REASONS));
    assert_has(run_json("info --json"), "small-code-pages");
    assert_has(run_json("help --json"), "'name':'rebuild'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(info_describes_the_machine),
        RIG_TEST(queries_without_vms_give_empty_arrays),
        RIG_TEST(list_shows_each_vm_in_the_files_order),
        RIG_TEST(orders_return_when_done_and_print_only_refusals),
        RIG_TEST(order_waits_for_one_that_was_abandoned),
        RIG_TEST(unknown_vm_or_setting_is_an_error),
        RIG_TEST(invalid_vm_can_be_queried),
        RIG_TEST(stats_add_up_the_vcpus_until_the_next_start),
        RIG_TEST(top_measures_only_its_own_second),
        RIG_TEST(top_survives_a_restart_that_sets_the_counts_back),
        RIG_TEST(trace_shows_the_last_exits_while_it_was_on),
        RIG_TEST(largest_answers_are_whole_and_fit_their_steps),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

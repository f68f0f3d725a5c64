#include "tests/unit/vm/rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hv/lib/log.h"
#include "hv/sched/sched.h"
#include "hv/shell/console.h"
#include "tests/unit/fake/memory.h"

#define MOST_ROUNDS 10000
#define MOST_BLOCKS 1024

struct rig rig;

/* The linker sends the hypervisor's calls here. */
void *__wrap_heap_alloc(size_t size, unsigned node, struct account *account);
void __wrap_heap_free(void *pointer, size_t size, struct account *account);

static struct block {
    void *pointer;
    size_t size;
    struct account *account;
} blocks[MOST_BLOCKS];

static struct block *find_block(const void *pointer)
{
    struct block *block = blocks;

    while (block->pointer != pointer)
        ASSERT(++block < blocks + MOST_BLOCKS);
    return block;
}

void *__wrap_heap_alloc(size_t size, unsigned, struct account *account)
{
    void *pointer;

    if (rig.allocations_left != RIG_NOTHING && rig.allocations_left-- == 0)
        return NULL;
    ASSERT(size <= FRAME_SIZE && posix_memalign(&pointer, PAGE_SIZE, size) == 0);
    *find_block(NULL) = (struct block){pointer, size, account};
    rig.heap_bytes += size;
    if (account)
        account->bytes += size;
    return memset(pointer, 0, size);
}

void __wrap_heap_free(void *pointer, size_t size, struct account *account)
{
    if (!pointer)
        return;

    struct block *block = find_block(pointer);

    ASSERT(block->size == size && block->account == account);
    *block = (struct block){0};
    rig.heap_bytes -= size;
    if (account)
        account->bytes -= size;
    free(pointer);
}

/* The console, which has tests of its own. */

struct console_line {
    struct task *listener;
};

struct console_line *console_add_line(const char *, struct account *account)
{
    return heap_alloc(sizeof(struct console_line), 0, account);
}

void console_line_listen(struct console_line *line, struct task *task, uint32_t request)
{
    line->listener = task;
    if (task)
        task_request(task, request);
}

bool console_line_put(struct console_line *, uint8_t byte)
{
    size_t length = strlen(rig.serial);

    if (length == sizeof(rig.serial) - 1)
        return false;
    rig.serial[length] = byte;
    return true;
}

bool console_line_get(struct console_line *, uint8_t *)
{
    return false;
}

void console_open_shell(void)
{
    rig.shell_openings++;
}

void console_power_off(unsigned status)
{
    if (rig.power_off_status == RIG_NOTHING)
        rig.power_off_status = status;
}

static void read_log(void)
{
    size_t length = strlen(rig.log);

    for (uint8_t byte; log_read(&byte);) {
        if (length < sizeof(rig.log) - 1)
            rig.log[length++] = byte;
    }
    rig.log[length] = '\0';
}

static void describe_processor(void)
{
    static const struct cpuid_result ones = {UINT32_MAX, UINT32_MAX, UINT32_MAX, UINT32_MAX};
    /* Sizes and offsets, from AVX on. The last two are AMX's. */
    static const uint32_t components[][2] = {
        [2] = {256, 576}, [3] = {64, 960},   [4] = {64, 1024},
        [5] = {64, 1088}, [6] = {512, 1152}, [7] = {1024, 1664},
        [9] = {8, 2688},  [17] = {64, 2752}, [18] = {8192, 2816}};

    for (uint32_t leaf = 0; leaf <= 0x24; leaf++) {
        fake_host_set_cpuid(leaf, FAKE_HOST_ANY_SUBLEAF, ones);
        fake_host_set_cpuid(CPUID_EXTENDED + leaf, FAKE_HOST_ANY_SUBLEAF, ones);
    }
    for (uint32_t i = 2; i < ARRAY_SIZE(components); i++)
        fake_host_set_cpuid(CPUID_XSAVE, i,
                            (struct cpuid_result){components[i][0], components[i][1], 0, 0});
    fake_host_set_cpuid(CPUID_VENDOR, 0,
                        (struct cpuid_result){0x24, 0x756e6547, 0x6c65746e, 0x49656e69});
    fake_host_set_cpuid(CPUID_SIZES, 0,
                        (struct cpuid_result){57 << 8 | RIG_ADDRESS_BITS, ones.ebx, ones.ecx, 0});
}

void rig_make_amd(void)
{
    fake_host_set_cpuid(CPUID_VENDOR, 0,
                        (struct cpuid_result){0x10, 0x68747541, 0x444d4163, 0x69746e65});
    backend.stage2.format = STAGE2_NPT;
}

int rig_set_up(void **)
{
    rig = (struct rig){
        .config.name = "lab.conf",
        .power_off_status = RIG_NOTHING,
        .allocations_left = RIG_NOTHING,
    };
    fake_host_reset();
    fake_host.cpu_count = 2;
    fake_host.now = 5 * NS_PER_SECOND;
    describe_processor();
    /* Once, since each test gives all frames back. Their bookkeeping stays on the heap. */
    if (!frames_node_count())
        fake_ram_init(RIG_RAM);
    rig.heap_bytes = 0;
    fake_backend_reset();
    log_set_reader(read_log);
    vms_create(&rig.config);
    return 0;
}

int rig_set_up_with_apicv(void **state)
{
    rig_set_up(state);
    backend.apicv = true;
    return 0;
}

/* Frees what a VM keeps for as long as Transom runs. */
static void forget(struct vm *vm)
{
    assert_true(!vm->line || !vm->line->listener);
    heap_free(vm->line, sizeof(*vm->line), &vm->account);
    heap_free(vm->stats, vm->config->vcpus * sizeof(*vm->stats), &vm->account);
    assert_int_equal(vm->account.bytes, 0);
    heap_free(vm, sizeof(*vm), NULL);
}

int rig_tear_down(void **)
{
    fake_backend.always = NULL;
    fake_host.supervised = false;
    for (unsigned i = 0; i < vm_count(); i++)
        assert_true(vm_give_order(vm_at(i), ORDER_STOP));
    rig_settle();
    for (unsigned i = 0; i < vm_count(); i++)
        forget(vm_at(i));
    assert_int_equal(rig.heap_bytes, 0);
    assert_int_equal(frames_usage(0).free, frames_usage(0).total);

    /* A timer that outlived its owner would now be used after it was freed. */
    fake_host.now = INT64_MAX;
    for (fake_host.cpu_index = 0; fake_host.cpu_index < fake_host.cpu_count; fake_host.cpu_index++)
        timer_interrupt();
    return 0;
}

struct vm_config *rig_add_vm(unsigned vcpus)
{
    /* A Multiboot header that gives its own addresses. */
    static const uint32_t kernel[] = {
        0x1badb002, BIT(16), -(0x1badb002 + 0x10000), RIG_KERNEL, RIG_KERNEL, 0, 0, RIG_KERNEL,
    };
    struct vm_config *config = &rig.config.vms[rig.config.vm_count];

    *config = (struct vm_config){
        .valid = true,
        .kernel = {"kernel", 2, (const uint8_t *)kernel, sizeof(kernel)},
        .cmdline = "",
        .vcpus = vcpus,
        .weight = TASK_DEFAULT_WEIGHT,
        .memory = RIG_VM_MEMORY,
        .memory_line = 7,
        .autostart = true,
    };
    snprintf(config->name, sizeof(config->name), "vm%u", rig.config.vm_count++);
    return config;
}

void rig_boot(void)
{
    sched_init();
    vms_create(&rig.config);
    rig_settle();
}

struct vm *rig_boot_vm(unsigned vcpus)
{
    rig_add_vm(vcpus);
    rig_boot();

    struct vm *vm = vm_at(vm_count() - 1);

    assert_int_equal(vm->state, VM_RUNNING);
    return vm;
}

struct vm *rig_boot_smp(unsigned vcpus)
{
    struct vm *vm = rig_boot_vm(vcpus);

    apic_send(vm->vcpus[0], 0, ICR_MODE(APIC_STARTUP) | ICR_SHORTHAND(APIC_TO_OTHERS));
    vm_for_each_vcpu(vcpu, vm) {
        apic_write(vcpu, APIC_SVR, APIC_SVR_ENABLE | 0xff);
        guest_set_if(vcpu, true);
    }
    return vm;
}

void rig_round(void)
{
    for (fake_host.cpu_index = 0; fake_host.cpu_index < fake_host.cpu_count; fake_host.cpu_index++)
        sched_turn();
    fake_host.cpu_index = 0;
}

static bool is_asleep(const struct task *task)
{
    return task->state == TASK_BLOCKED || task->state == TASK_DEAD;
}

static bool is_quiet(const struct vm *vm)
{
    vm_for_each_vcpu(vcpu, vm) {
        if (!is_asleep(&vcpu->task) &&
            (!fake_of(vcpu)->spinning || fake_backend.step.vcpu == vcpu ||
             (vcpu->task.requests & ~TASK_PREEMPT)))
            return false;
    }
    return is_asleep(&vm->job);
}

void rig_settle(void)
{
    unsigned rounds = 0;

    for (unsigned quiet = 0; quiet < vm_count();) {
        if (is_quiet(vm_at(quiet))) {
            quiet++;
            continue;
        }
        assert_true(++rounds < MOST_ROUNDS);
        rig_round();
        quiet = 0;
    }
}

static uint64_t next_alarm(void)
{
    uint64_t next = NEVER;

    for (unsigned cpu = 0; cpu < fake_host.cpu_count; cpu++)
        next = MIN(next, fake_host.cpus[cpu].alarm);
    return next;
}

void rig_advance(uint64_t ticks)
{
    uint64_t end = fake_host.now + ticks;

    for (uint64_t next; (next = next_alarm()) <= end; rig_settle()) {
        fake_host.now = MAX(fake_host.now, next);
        for (unsigned cpu = 0; cpu < fake_host.cpu_count; cpu++) {
            if (fake_host.cpus[cpu].alarm > fake_host.now)
                continue;
            fake_host.cpu_index = cpu;
            fake_host.cpus[cpu].alarm = NEVER;
            timer_interrupt();
        }
    }
    fake_host.now = end;
}

const char *rig_order(struct vm *vm, enum vm_order order)
{
    assert_true(vm_give_order(vm, order));
    rig_settle();
    assert_int_equal(vm->order, ORDER_NONE);
    return vm->refusal;
}

void rig_step(struct fake_step step)
{
    fake_backend.step = step;
    rig_settle();
    assert_null(fake_backend.step.vcpu);
}

const char *rig_events(void)
{
    static char chars[FAKE_EVENTS * sizeof("3f:ff ")];
    struct text text = text_over(chars, sizeof(chars));

    for (unsigned vcpu = 0; vcpu < MAX_VCPUS; vcpu++) {
        for (unsigned i = 0; i < fake_backend.taken_count; i++) {
            if (fake_backend.taken[i].vcpu == vcpu)
                print(&text.sink, "%s%x:%x", text.length ? " " : "", vcpu,
                      fake_backend.taken[i].event.vector);
        }
    }
    fake_backend.taken_count = 0;
    return chars;
}

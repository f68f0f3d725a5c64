/* The test image takes the hypervisor's place. The configuration's name says what it is to do:
 * "all", or the name of one test. boots.py judges its output. */
#include "arch/x86/image.h"
#include "arch/x86/mtrr.h"
#include "arch/x86/percpu.h"
#include "boot/hypervisor.h"
#include "hv/host.h"
#include "hv/lib/log.h"
#include "hv/mem/frames.h"
#include "tests/machine/check.h"

static const struct test *const suites[] = {
    support_tests, boot_tests, memory_tests, cpu_tests, time_tests, acpi_tests, console_tests,
};

const struct config *test_config;
static _Atomic unsigned failures;

void check_equal(uint64_t is, uint64_t expected, const char *text, const char *file, int line)
{
    if (is == expected)
        return;
    log_message("FAILED %s:%d: %s is 0x%lx, not 0x%lx", file, line, text, is, expected);
    failures++;
}

void blob_append(struct blob *blob, const void *bytes, size_t size)
{
    ASSERT(blob->size + size <= sizeof(blob->bytes));
    memcpy(blob->bytes + blob->size, bytes, size);
    blob->size += size;
}

void blob_put(struct blob *blob, size_t width, uint64_t value)
{
    for (; width; width--, value >>= 8)
        blob_append(blob, &value, 1);
}

void blob_set(struct blob *blob, size_t offset, size_t width, uint64_t value)
{
    memcpy(blob->bytes + offset, &value, width);
}

/* What only the one who made the machine can check. */
static void log_facts(void)
{
    struct host_facts facts = host_facts();

    log_message("fact image = %p", image_start);
    log_message("fact modes = %s %s", facts.apic_mode, facts.timer_mode);
    log_message("fact tsc = %lu", host_ticks_per_second());
    log_message("fact time = %llu", host_wall_time() / NS_PER_SECOND);
    log_message("fact modules = %lu", facts.module_bytes);
    for (uint64_t edge = 0; (edge = mtrr_next_edge(edge)) != UINT64_MAX;)
        log_message("fact mtrr edge = 0x%lx", edge);
    for (unsigned cpu = 0; cpu < host_cpu_count(); cpu++)
        log_message("fact cpu = %u on %u", percpu_of(cpu)->apic_id, host_cpu_node(cpu));
    for (unsigned node = 0; node < frames_node_count(); node++)
        log_message("fact node = %lu", frames_usage(node).total);
}

static unsigned run(const struct test *tests, bool all)
{
    unsigned count = 0;

    for (; tests->name; tests++) {
        if (!all && strcmp(tests->name, test_config->name) != 0)
            continue;
        log_message("test %s", tests->name);
        tests->run();
        count++;
    }
    return count;
}

void boot_hypervisor(const struct config *config)
{
    test_config = config;
    log_facts();

    unsigned count = run(fatal_tests, false);

    for (unsigned i = 0; i < ARRAY_SIZE(suites); i++)
        count += run(suites[i], strcmp(config->name, "all") == 0);
    log_message("%u tests, %u failures", count, failures);
    host_power_off(failures || !count);
}

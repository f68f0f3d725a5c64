#include "tests/unit/fake/host.h"

#include <string.h>
#include <sys/mman.h>

#include "hv/lib/addr.h"

struct fake_host fake_host;
static uintptr_t ram_start, ram_end;

__attribute__((constructor)) void fake_host_reset(void)
{
    memset(&fake_host, 0, sizeof(fake_host));
    fake_host.cpu_count = 1;
    fake_host.ticks_per_second = NS_PER_SECOND;
    fake_host.output_room = SIZE_MAX;
    fake_host.supervised = true;
    fake_host.facts = (struct host_facts){
        .cpu_name = "Fake CPU",
        .apic_mode = "x2apic",
        .timer_mode = "tsc-deadline",
    };
    for (unsigned cpu = 0; cpu < MAX_CPUS; cpu++)
        fake_host.cpus[cpu].alarm = NEVER;
}

static struct fake_cpu *cpu_at(unsigned cpu)
{
    ASSERT(cpu < fake_host.cpu_count);
    return &fake_host.cpus[cpu];
}

unsigned host_cpu_count(void)
{
    return fake_host.cpu_count;
}

unsigned host_cpu_index(void)
{
    return fake_host.cpu_index;
}

unsigned host_cpu_node(unsigned cpu)
{
    return cpu_at(cpu)->node;
}

void host_kick(unsigned cpu)
{
    cpu_at(cpu)->kicks++;
}

void host_take_interrupts(void)
{
    cpu_at(fake_host.cpu_index)->interrupt_windows++;
    if (fake_host.on_interrupt_window)
        fake_host.on_interrupt_window();
}

void host_idle(void)
{
    cpu_at(fake_host.cpu_index)->idles++;
    if (fake_host.on_idle)
        fake_host.on_idle();
}

uint64_t host_now(void)
{
    return fake_host.now;
}

uint64_t host_ticks_per_second(void)
{
    return fake_host.ticks_per_second;
}

void host_set_alarm(uint64_t deadline)
{
    cpu_at(fake_host.cpu_index)->alarm = deadline;
}

uint64_t host_wall_time(void)
{
    return fake_host.wall_time_at_zero +
           (unsigned __int128)fake_host.now * NS_PER_SECOND / fake_host.ticks_per_second;
}

void fake_host_set_cpuid(uint32_t leaf, uint32_t subleaf, struct cpuid_result result)
{
    ASSERT(fake_host.cpuid_count < FAKE_HOST_CPUID_LEAVES);
    fake_host.cpuid[fake_host.cpuid_count++] = (struct fake_cpuid){leaf, subleaf, result};
}

struct cpuid_result host_cpuid(uint32_t leaf, uint32_t subleaf)
{
    for (unsigned i = fake_host.cpuid_count; i--;) {
        const struct fake_cpuid *entry = &fake_host.cpuid[i];

        if (entry->leaf == leaf &&
            (entry->subleaf == subleaf || entry->subleaf == FAKE_HOST_ANY_SUBLEAF))
            return entry->result;
    }
    return (struct cpuid_result){0};
}

void fake_host_set_ram(void *start, size_t size)
{
    ram_start = (uintptr_t)start;
    ram_end = ram_start + size;
}

void host_fill(void *to, uint64_t value, size_t size)
{
    uintptr_t start = (uintptr_t)to;

    ASSERT(is_aligned(size, sizeof(value)));
    fake_host.filled_bytes += size;
    if (!value && size > PAGE_SIZE && is_aligned(start | size, PAGE_SIZE) && start >= ram_start &&
        start + size <= ram_end && madvise(to, size, MADV_DONTNEED) == 0)
        return;
    for (size_t offset = 0; offset < size; offset += sizeof(value))
        memcpy((char *)to + offset, &value, sizeof(value));
}

size_t host_console_write(const uint8_t *bytes, size_t count)
{
    size_t taken = MIN(count, fake_host.output_room);

    ASSERT(taken < sizeof(fake_host.output) - fake_host.output_length);
    memcpy(fake_host.output + fake_host.output_length, bytes, taken);
    fake_host.output_length += taken;
    fake_host.output[fake_host.output_length] = '\0';
    fake_host.output_room -= taken;
    return taken;
}

void fake_host_clear_output(void)
{
    fake_host.output_length = 0;
    fake_host.output[0] = '\0';
}

void fake_host_type(const char *text)
{
    if (fake_host.input_read == fake_host.input_length)
        fake_host.input_read = fake_host.input_length = 0;
    for (; *text; text++) {
        ASSERT(fake_host.input_length < sizeof(fake_host.input));
        fake_host.input[fake_host.input_length++] = *text;
    }
}

size_t host_console_read(uint8_t *bytes, size_t count)
{
    size_t given = MIN(count, fake_host.input_length - fake_host.input_read);

    memcpy(bytes, fake_host.input + fake_host.input_read, given);
    fake_host.input_read += given;
    return given;
}

void host_report(const char *format, ...)
{
    size_t used = strlen(fake_host.reports);
    struct text line = text_over(fake_host.reports + used, sizeof(fake_host.reports) - used);
    va_list arguments;

    if (!fake_host.supervised)
        return;
    va_start(arguments, format);
    print_list(&line.sink, format, arguments);
    va_end(arguments);
    print(&line.sink, "\n");
    ASSERT(line.length + 1 < line.size);
}

bool host_is_supervised(void)
{
    return fake_host.supervised;
}

void host_power_off(unsigned status)
{
    if (!fake_host.on_power_off)
        panic("powered off with status %u", status);
    fake_host.power_off_status = status;
    longjmp(*fake_host.on_power_off, 1);
}

struct host_facts host_facts(void)
{
    return fake_host.facts;
}

/* The order in which the host comes up. */
#include "arch/x86/alarm.h"
#include "arch/x86/apic.h"
#include "arch/x86/memory.h"
#include "arch/x86/percpu.h"
#include "arch/x86/processor.h"
#include "arch/x86/routing.h"
#include "arch/x86/smp.h"
#include "arch/x86/tsc.h"
#include "arch/x86/wall_clock.h"
#include "boot/arguments.h"
#include "boot/hypervisor.h"
#include "boot/modules.h"
#include "boot/power.h"
#include "drivers/console/driver.h"
#include "drivers/console/supervisor.h"
#include "hv/host.h"
#include "hv/lib/log.h"
#include "hv/mem/frames.h"

#define POISON     0x5452414e534f4d21 /* "TRANSOM!" */
#define HZ_PER_MHZ 1000000

/* From fitness.asm. The list is empty if the CPU will do. */
extern const char fitness_refusal[], fitness_lacks[];

/* From entry.asm, with the first 4 GiB mapped. */
NORETURN void boot_main(uint32_t magic, const void *information);

static struct multiboot2 info;
static struct config config;
static struct ranges ram;
static struct madt_cpus cpus;
static struct fadt fadt;
static struct numa numa;
static uint64_t module_bytes;

struct host_facts host_facts(void)
{
    return (struct host_facts){
        .cpu_name = processor_name(),
        .apic_mode = apic_is_x2apic() ? "x2apic" : "xapic",
        .timer_mode = alarm_is_tsc_deadline() ? "tsc-deadline" : "one-shot",
        .ram_bytes = ranges_size(&ram),
        .image_bytes = memory_own_bytes() + align_up(info.size, PAGE_SIZE),
        .module_bytes = module_bytes,
    };
}

/* Before power_enable_off(), so that the machine stays on and the reason can be read. */
static NORETURN void refuse(void)
{
    host_power_off(POWER_STATUS_FAILED);
}

static void open_information(uint32_t magic, const void *information)
{
    if (magic != MULTIBOOT2_LOADER_MAGIC)
        panic("the boot loader does not follow Multiboot2: use GRUB's multiboot2 command");

    const char *problem = multiboot2_open(&info, information);

    if (problem)
        panic("the boot loader's information is broken: %s", problem);
}

static void map_memory(void)
{
    struct multiboot2_module module;

    multiboot2_ram(&info, &ram);
    ranges_remove_pages(&ram, processor_address_limit(), RANGES_LIMIT);
    memory_init(&ram);
    memory_keep((uintptr_t)info.bytes, (uintptr_t)info.bytes + info.size);
    for (unsigned i = 0; multiboot2_module(&info, i, &module); i++) {
        memory_keep(module.start, module.end);
        module_bytes += align_up(module.end - module.start, PAGE_SIZE);
    }
    memory_map();
}

static void start_interrupts(void)
{
    const struct acpi_table *madt = acpi_find("APIC", 0);

    if (!madt) {
        log_message("this machine cannot run Transom: it lacks an ACPI table of CPUs (MADT)");
        refuse();
    }
    routing_init(madt);
    apic_choose_mode(config.host.x2apic);
    apic_init();
    madt_read_cpus(madt, apic_read_id(), &cpus);
    if (cpus.count > MAX_CPUS) {
        log_message("this machine has %u CPUs, and the limit is %u: disable some in the firmware",
                    cpus.count, MAX_CPUS);
        refuse();
    }
}

static void start_clocks(void)
{
    tsc_init(fadt.pm_timer);
    wall_clock_init(&fadt);
    alarm_choose_mode();
    alarm_init();
}

static void log_banner(void)
{
    unsigned count = host_cpu_count();

    log_message("version %s on %u CPU%s (%s, %lu MHz), %s of RAM in %u node%s", TRANSOM_VERSION,
                count, count == 1 ? "" : "s", processor_name(),
                (host_ticks_per_second() + HZ_PER_MHZ / 2) / HZ_PER_MHZ,
                size_text(ranges_size(&ram)).chars, numa.node_count,
                numa.node_count == 1 ? "" : "s");
}

/* With the host's page tables, on a guarded stack. */
static NORETURN void start_host(void)
{
    console_driver_leave_hint(acpi_console_port(acpi_find("SPCR", 0)));
    start_interrupts();
    fadt_read(&fadt);
    start_clocks();
    power_enable_off(&fadt);

    numa_init(&numa, acpi_find("SRAT", 0), &cpus, &ram);
    memory_release(&numa);
    if (config.host.poison)
        frames_poison(POISON);
    smp_start(&cpus, &numa);
    log_banner();
    boot_hypervisor(&config);
}

void boot_main(uint32_t magic, const void *information)
{
    open_information(magic, information);
    supervisor_init(arguments_parse(multiboot2_command_line(&info)).supervisor);
    modules_load_config(&info, &config);

    console_driver_open(config.host.console);
    log_set_reader(console_driver_show_log);
    console_driver_show_log();
    if (*fitness_lacks) {
        log_message("%s%s", fitness_refusal, fitness_lacks);
        refuse();
    }

    size_t rsdp_size;
    const void *rsdp = multiboot2_rsdp(&info, &rsdp_size);

    processor_init();
    acpi_locate(rsdp, rsdp_size);
    map_memory();
    percpu_guard_boot(start_host);
}

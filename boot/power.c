#include "boot/power.h"

#include "arch/x86/backtrace.h"
#include "arch/x86/instructions.h"
#include "arch/x86/smp.h"
#include "arch/x86/tsc.h"
#include "drivers/console/driver.h"
#include "drivers/console/supervisor.h"
#include "hv/host.h"

#define PM1_SCI_EN  BIT(0)
#define PM1_SLP_TYP BITS(12, 10)
#define PM1_SLP_EN  BIT(13)

#define FIRMWARE_PATIENCE (3 * NS_PER_SECOND)

static const struct fadt *power;

void power_enable_off(const struct fadt *fadt)
{
    power = fadt;
}

/* Only one CPU may end the host. It stops the others, so it needs no lock that they hold. */
static void take_over(void)
{
    __asm__ volatile("cli");
    smp_stop_others();
}

static void enable_acpi_mode(void)
{
    uint64_t deadline = tsc_after(FIRMWARE_PATIENCE);

    if ((inw(power->pm1_control[0]) & PM1_SCI_EN) || !power->smi_command || !power->acpi_enable)
        return;
    outb(power->smi_command, power->acpi_enable);
    while (!(inw(power->pm1_control[0]) & PM1_SCI_EN) && rdtsc() < deadline)
        continue;
}

static void write_sleep_control(uint16_t enable)
{
    for (unsigned i = 0; i < ARRAY_SIZE(power->pm1_control); i++) {
        uint16_t port = power->pm1_control[i];

        if (port)
            outw(port, (inw(port) & ~(PM1_SLP_TYP | PM1_SLP_EN)) | enable |
                           field_make(power->s5_type[i], PM1_SLP_TYP));
    }
}

static void enter_s5(void)
{
    if (!power || !power->has_s5 || !power->pm1_control[0])
        return;
    enable_acpi_mode();
    write_sleep_control(0); /* some chipsets want the type before the command */
    write_sleep_control(PM1_SLP_EN);
    tsc_delay(FIRMWARE_PATIENCE);
}

static NORETURN void report_and_halt(unsigned status)
{
    console_driver_drain();
    supervisor_report_exit(status);
    halt_for_ever();
}

void host_power_off(unsigned status)
{
    take_over();
    console_driver_show_last_log();
    if (!host_is_supervised()) {
        console_driver_drain();
        enter_s5();
        print(console_driver_sink(), "transom: halted; it is safe to turn the machine off\n");
    }
    report_and_halt(status);
}

/* The machine stays on, so that the message can be read. A panic within a panic says less. */
NOINLINE void panic(const char *format, ...)
{
    static unsigned depth;
    struct sink *out = console_driver_sink();
    va_list arguments;

    take_over();
    if (++depth > 2)
        report_and_halt(POWER_STATUS_FAILED);
    console_driver_show_last_log();
    console_driver_end_line();

    print(out, "transom: panic: ");
    va_start(arguments, format);
    print_list(out, format, arguments);
    va_end(arguments);
    print(out, "\n");
    if (depth == 1)
        backtrace_print(out, __builtin_frame_address(0));
    report_and_halt(POWER_STATUS_FAILED);
}

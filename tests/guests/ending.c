/* Starts all CPUs, and then ends in the way that a key on its console chooses. */
#include "tests/guests/runtime/guest.h"

#define SLEEP_TYPE_OFF (0 << 10)

static void init_the_boot_cpu(void)
{
    apic_send(smp_apic_id(0), APIC_INIT | APIC_ASSERT);
}

static void power_off(void)
{
    const struct acpi_fadt *fadt = acpi_find("FACP");

    outw(fadt->pm1a_cnt_blk, SLEEP_TYPE_OFF | PM1_CONTROL_SLP_EN);
}

static void triple_fault(void)
{
    asm volatile("lidt %0; ud2" ::"m"((struct table_pointer){0}));
}

/* The ends that come from the last CPU leave the boot CPU spinning. */
static void end_by(int key)
{
    unsigned last = smp_count - 1;

    if (key >= '0' && key <= '9')
        guest_exit(key - '0');
    else if (key == 'r')
        outb(RESET_PORT, RESET_PORT_RESET);
    else if (key == 'i')
        smp_fork(last, init_the_boot_cpu);
    else if (key == 'p')
        smp_fork(last, power_off);
    else if (key == 't')
        smp_fork(last, triple_fault);
}

/* A reboot must load the image afresh and reset the devices and the CPU. */
static void check_and_spoil_the_fresh_state(void)
{
    static volatile unsigned in_data = 1, in_bss;

    EXPECT(in_data == 1 && in_bss == 0);
    EXPECT_EQ(rdmsr(MSR_LSTAR), 0);
    EXPECT_EQ(ioapic_read(IOAPIC_ENTRY(0)), APIC_MASKED);
    in_data = in_bss = 2;
    wrmsr(MSR_LSTAR, PAGE_SIZE);
    ioapic_write(IOAPIC_ENTRY(0), APIC_MASKED | VECTOR_WAKE_UP);
}

int guest_main(void)
{
    if (smp_count < 2)
        check_abort("this guest needs two CPUs");
    check_and_spoil_the_fresh_state();
    smp_start_all();
    printf("waiting for a key\n");
    for (;;)
        end_by(console_poll());
}

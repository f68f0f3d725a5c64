/*
 * The init of the boot benchmark, for Linux, without a C library. It sets the marker that ends the
 * count, prints the kernel's own idea of how long it took to get here, and powers off.
 */
#include "tests/bench/marker.h"

#define TAG_INIT 17 /* the same in tools/launcher/bench/exits/linux.py */

#define SYS_WRITE         1
#define SYS_IOCTL         16
#define SYS_REBOOT        169
#define SYS_CLOCK_GETTIME 228

#define STDOUT           1
#define TCSBRK           0x5409
#define CLOCK_BOOTTIME   7
#define REBOOT_MAGIC1    0xfee1dead
#define REBOOT_MAGIC2    0x28121969
#define REBOOT_POWER_OFF 0x4321fedc

_Noreturn void init_main(void);

static void linux_call(uint64_t number, uint64_t a, uint64_t b, uint64_t c)
{
    asm volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
}

static void print_microseconds(uint64_t value)
{
    static const char prefix[] = "bench init microseconds=";
    char digits[sizeof("18446744073709551615")];
    char *end = digits + sizeof(digits), *start = end;

    *--start = '\n';
    do {
        *--start = '0' + value % 10;
        value /= 10;
    } while (value);
    linux_call(SYS_WRITE, STDOUT, (uintptr_t)prefix, sizeof(prefix) - 1);
    linux_call(SYS_WRITE, STDOUT, (uintptr_t)start, end - start);
    linux_call(SYS_IOCTL, STDOUT, TCSBRK, 1); /* waits until the UART has sent it */
}

void init_main(void)
{
    struct {
        uint64_t seconds, nanoseconds;
    } now = {0};

    marker(TAG_INIT);
    linux_call(SYS_CLOCK_GETTIME, CLOCK_BOOTTIME, (uintptr_t)&now, 0);
    print_microseconds(now.seconds * 1000000 + now.nanoseconds / 1000);
    for (;;)
        linux_call(SYS_REBOOT, REBOOT_MAGIC1, REBOOT_MAGIC2, REBOOT_POWER_OFF);
}

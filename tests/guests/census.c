/* Causes `count=N` exits of each of several kinds, for `stats` to count, and then idles. */
#include "tests/guests/runtime/guest.h"
#include "tests/guests/runtime/hypercall.h"

#define UNKNOWN_MSR 0x12345678

int guest_main(void)
{
    bool intel = cpu_is_intel();
    uint64_t value;

    for (uint64_t left = boot_number("count", 0); left > 0; left--) {
        cpuid(0, 0);
        hypercall(intel, TRANSOM_CALL_VERSION);
        inb(COM1 + UART_SCRATCH);
        FAULT_OF("movl $0, (%0)", "r"(UNMAPPED_ADDRESS));
        try_rdmsr(UNKNOWN_MSR, &value);
        try_wrmsr(UNKNOWN_MSR, 0);
    }
    printf("counted\n");
    for (;;)
        wait_for_interrupt();
}

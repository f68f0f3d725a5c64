/* The smallest guest: greets from every CPU, and exits with the status that `status=N` asks for. */
#include "tests/guests/runtime/guest.h"

static void greet(void)
{
    printf("hello from CPU %u, APIC ID %u\n", smp_index(), apic_id());
}

int guest_main(void)
{
    smp_start_all();
    smp_call_each(greet);
    return boot_number("status", 0);
}

/* Starts every CPU and then sleeps, so that a hypervisor can be examined with a VM in it. */
#include "tests/guests/runtime/guest.h"

int guest_main(void)
{
    smp_start_all();
    printf("bench idle\n");
    for (;;)
        wait_for_interrupt();
}

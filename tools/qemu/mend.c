/* Preloaded into the QEMU of the `amd` machine, to mend a race between its CPUs' threads.
 *
 * Whenever any CPU loads the x87 status word, as XRSTOR does, QEMU clears IGNNE# in the first CPU's
 * hidden flags, without a lock. That CPU keeps "nested paging is on" and the global interrupt flag
 * in the same word, and can lose a change to them at an entry or exit. IGNNE# matters only to
 * systems that run with CR0.NE clear, so the function is made to return at once. */
#include <dlfcn.h>
#include <err.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define RET 0xc3

__attribute__((constructor)) static void mend(void)
{
    uint8_t *function = dlsym(RTLD_DEFAULT, "cpu_clear_ignne");
    size_t page_size = sysconf(_SC_PAGESIZE);

    if (!function) {
        warnx("warning: this QEMU has no cpu_clear_ignne to mend");
        return;
    }

    uint8_t *page = function - (uintptr_t)function % page_size;

    if (mprotect(page, page_size, PROT_READ | PROT_WRITE) != 0)
        err(EXIT_FAILURE, "cannot mend cpu_clear_ignne");
    *function = RET;
    if (mprotect(page, page_size, PROT_READ | PROT_EXEC) != 0)
        err(EXIT_FAILURE, "cannot mend cpu_clear_ignne");
}

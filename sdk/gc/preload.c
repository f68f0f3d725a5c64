/* SPDX-License-Identifier: MIT */
/* Calls transom_gc_enable for a program that does not. */
#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <transom/gc.h>

#include "command.h"
#include "libgc.h"

static void enable(void)
{
    const char *program = program_invocation_short_name;

    if (transom_gc_enable(0) != 0)
        fprintf(stderr, "transom-gc: %s runs without tracking: %s\n", program, transom_gc_error());
    else if (getenv(VERBOSE_VARIABLE))
        fprintf(stderr, "transom-gc: %s is tracked by the method %s\n", program,
                transom_gc_method());
}

/* Not sooner, since some of libgc's settings must be made before it is initialized.
 * libgc's own calls come here too, in a program that just starts to allocate. */
void GC_init(void)
{
    static atomic_flag called = ATOMIC_FLAG_INIT;
    int saved_errno = errno;

    if (!atomic_flag_test_and_set(&called))
        enable();
    errno = saved_errno;
    libgc_require()->init();
}

__attribute__((constructor)) static void check_command(void)
{
    const char *command = getenv(COMMAND_VARIABLE);

    if (command && !libgc_follows())
        fprintf(stderr,
                "transom-gc: %s does not use libgc as a shared library; "
                "only its plug-ins and children that do are tracked\n",
                command);
    unsetenv(COMMAND_VARIABLE);
}

/* SPDX-License-Identifier: MIT */
/* transom-criu ARGS: becomes CRIU, with the library that answers it from Transom's log. */
#include <err.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PRELOAD     "../lib/transom/criu-preload.so"
#define DEBIAN_CRIU "/usr/sbin/criu" /* not on an ordinary user's PATH */

enum {
    STATUS_BROKEN = 125,
    STATUS_NOT_EXECUTABLE,
    STATUS_NOT_FOUND
};

static void find_preload(char path[PATH_MAX])
{
    char self[PATH_MAX], *beside;

    if (!realpath("/proc/self/exe", self))
        err(STATUS_BROKEN, "/proc/self/exe");
    if (asprintf(&beside, "%s/" PRELOAD, dirname(self)) < 0)
        err(STATUS_BROKEN, "asprintf");
    if (!realpath(beside, path))
        err(STATUS_BROKEN, "%s", beside);
    free(beside);
    if (strpbrk(path, " :"))
        errx(STATUS_BROKEN, "%s: LD_PRELOAD cannot hold a space or a colon; move the SDK", path);
}

static void preload_first(const char *library)
{
    const char *others = getenv("LD_PRELOAD");
    char *all;

    if (asprintf(&all, "%s%s%s", library, others ? ":" : "", others ? others : "") < 0 ||
        setenv("LD_PRELOAD", all, 1) != 0)
        err(STATUS_BROKEN, "cannot set LD_PRELOAD");
    free(all);
}

int main(int argc, char **argv)
{
    char library[PATH_MAX];

    if (argc < 1)
        return STATUS_BROKEN;
    find_preload(library);
    preload_first(library);
    argv[0] = "criu";
    execvp(argv[0], argv);
    if (errno == ENOENT)
        execv(DEBIAN_CRIU, argv);
    if (errno != ENOENT)
        err(STATUS_NOT_EXECUTABLE, "criu");
    errx(STATUS_NOT_FOUND, "criu is not on the PATH. Add --criu to './transom run' or"
                           " './transom exec'; on a Debian system, 'apt install criu'");
}

/* SPDX-License-Identifier: MIT */
/* transom-gc: becomes CMD, with the adapter preloaded. See transom-gc(1). */
#include <elf.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <libgen.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "command.h"

enum {
    STATUS_USAGE = 2,
    STATUS_FAILED = 125,
    STATUS_CANNOT_RUN,
    STATUS_NOT_FOUND
};

#define DEFAULT_PATH "/bin:/usr/bin" /* as in execvp */

static const char usage[] =
    "usage: transom-gc [--verbose] CMD [ARG]...\n"
    "Runs CMD so that its libgc collects incrementally, from the pages that libtransom reports.\n"
    "  -v, --verbose  say which method tracks each program\n"
    "  -h, --help     print this text\n"
    "      --version  print the version\n";

static void set_variable(const char *name, const char *value)
{
    if (setenv(name, value, 1) != 0)
        err(STATUS_FAILED, "cannot set %s", name);
}

static void find_preload(char preload[PATH_MAX])
{
    char self[PATH_MAX];
    char *path;

    if (!realpath("/proc/self/exe", self))
        err(STATUS_FAILED, "cannot find its own folder through /proc/self/exe");
    if (asprintf(&path, "%s/%s", dirname(self), PRELOAD_FROM_PROGRAM) < 0)
        err(STATUS_FAILED, "cannot name the adapter");
    if (!realpath(path, preload))
        err(STATUS_FAILED, "cannot find the adapter %s", path);
    free(path);
}

/* Last, because a library that is already there may need to be first, as a sanitizer's does. */
static void add_preload(void)
{
    const char *others = getenv("LD_PRELOAD");
    char preload[PATH_MAX];
    char *list;

    find_preload(preload);
    if (strpbrk(preload, " :"))
        errx(STATUS_FAILED, "%s: LD_PRELOAD cannot name a path with a space or a colon", preload);
    if (asprintf(&list, "%s%s%s", others ? others : "", others ? ":" : "", preload) < 0)
        err(STATUS_FAILED, "cannot set LD_PRELOAD");
    set_variable("LD_PRELOAD", list);
    free(list);
}

static bool is_program(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

/* Finds the file that execvp will run. */
static bool find_command(const char *command, char path[PATH_MAX])
{
    const char *folder = getenv("PATH");

    if (strchr(command, '/'))
        return snprintf(path, PATH_MAX, "%s", command) < PATH_MAX && is_program(path);
    for (folder = folder ? folder : DEFAULT_PATH;; folder++) {
        int length = (int)strcspn(folder, ":");
        int size = snprintf(path, PATH_MAX, "%.*s%s%s", length, folder, length ? "/" : "", command);

        if (size < PATH_MAX && is_program(path))
            return true;
        folder += length;
        if (!*folder)
            return false;
    }
}

static bool is_static(int file)
{
    Elf64_Ehdr header;
    Elf64_Phdr segment;

    if (pread(file, &header, sizeof(header), 0) != sizeof(header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64)
        return false;
    for (size_t i = 0; i < header.e_phnum; i++) {
        off_t offset = (off_t)(header.e_phoff + i * sizeof(segment));

        if (pread(file, &segment, sizeof(segment), offset) != sizeof(segment) ||
            segment.p_type == PT_INTERP)
            return false;
    }
    return true;
}

static bool changes_identity(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && ((status.st_mode & S_ISUID && status.st_uid != getuid()) ||
                                        (status.st_mode & S_ISGID && status.st_gid != getgid()));
}

/* Why the preload will not be loaded, and so cannot speak for itself; or NULL. */
static const char *obstacle(const char *command)
{
    char path[PATH_MAX];

    if (!find_command(command, path))
        return NULL;
    if (changes_identity(path))
        return "it is set-user-ID or set-group-ID";

    int file = open(path, O_RDONLY | O_CLOEXEC);

    if (file < 0)
        return NULL;

    bool linked_statically = is_static(file);

    close(file);
    return linked_statically ? "it is linked statically" : NULL;
}

static char **parse_options(int argc, char **argv)
{
    static const struct option options[] = {
        {"verbose", no_argument, NULL, 'v'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},
        {},
    };
    int option;

    while ((option = getopt_long(argc, argv, "+vh", options, NULL)) == 'v')
        set_variable(VERBOSE_VARIABLE, "1");
    if (option == 'h' || option == 'V') {
        fputs(option == 'h' ? usage : "transom-gc " TRANSOM_VERSION "\n", stdout);
        exit(EXIT_SUCCESS);
    }
    if (option != -1 || optind == argc) {
        fputs(usage, stderr);
        exit(STATUS_USAGE);
    }
    return &argv[optind];
}

int main(int argc, char **argv)
{
    char **command = parse_options(argc, argv);
    const char *reason = obstacle(command[0]);

    add_preload();
    if (reason)
        warnx("%s runs without tracking: %s", command[0], reason);
    else
        set_variable(COMMAND_VARIABLE, command[0]);
    execvp(command[0], command);
    err(errno == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN, "%s", command[0]);
}

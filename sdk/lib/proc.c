/* SPDX-License-Identifier: MIT */
#include "proc.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "error.h"

int transom_proc_open(pid_t pid, const char *name, int flags)
{
    char path[64];

    /* The numbers in /proc may be those of another pid namespace. */
    if (pid == getpid())
        snprintf(path, sizeof(path), "/proc/self/%s", name);
    else
        snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);

    int file = open(path, flags | O_CLOEXEC);

    if (file >= 0)
        return file;
    if (errno == EACCES || errno == EPERM)
        return transom_fail(
            EPERM, "tracking process %d needs the right to ptrace it and to open %s", pid, path);
    if (errno != ENOENT)
        return transom_proc_fail(pid, name);
    if (access("/proc/self/pagemap", F_OK) < 0)
        return transom_fail(ENODEV, "the kernel's methods need /proc mounted, with pagemap");
    return transom_fail(ESRCH, "there is no process %d", pid);
}

int transom_proc_fail(pid_t pid, const char *name)
{
    if (errno == ESRCH)
        return transom_fail(ESRCH, "process %d has exited or has run execve", pid);
    return transom_fail(errno, "cannot use /proc/%d/%s: %m", pid, name);
}

void transom_proc_close(int file)
{
    int error = errno;

    if (file >= 0)
        close(file);
    errno = error;
}

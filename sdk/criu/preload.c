/* SPDX-License-Identifier: MIT */
/* The library that transom-criu loads into CRIU, which has no hook for dirty pages.
 *
 * For each frozen process, CRIU opens pagemap, reads the soft-dirty bits, takes the pages, and
 * then opens clear_refs to reset the bits. Here the first read of an open pagemap collects from
 * the process's keeper, and the reset never reaches the kernel. The next dump starts from that
 * collection, not from the reset, so a write between the two is not lost.
 *
 * A CRIU that reads the bits in some other way causes no collection. Its reset then goes to the
 * kernel, and it works as it does alone. So does its self-test, which looks at CRIU's own memory.
 */
#undef _FORTIFY_SOURCE /* it would define the same functions */

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "target.h"

#define EXPORTED __attribute__((visibility("default")))

/* From CRIU's interface for plug-ins. NULL in any other program, such as a script around CRIU. */
extern int criu_get_image_dir(void) __attribute__((weak, visibility("default")));

/* The pagemap of another process that CRIU has opened last. */
static struct pagemap {
    int descriptor;
    struct stat identity; /* tells whether the descriptor has been closed and used again */
    pid_t pid;
    bool collected;
    struct changes changes;
} pagemap = {.descriptor = -1};

/* Keeps this library from the scripts and programs that CRIU runs. transom-criu has put it first.
 */
__attribute__((constructor)) static void leave_environment(void)
{
    const char *preloads = getenv("LD_PRELOAD");
    Dl_info library;

    if (!criu_get_image_dir || !preloads || !dladdr(&pagemap, &library))
        return;

    size_t length = strlen(library.dli_fname);

    if (strcmp(preloads, library.dli_fname) == 0)
        unsetenv("LD_PRELOAD");
    else if (strncmp(preloads, library.dli_fname, length) == 0 && preloads[length] == ':')
        setenv("LD_PRELOAD", preloads + length + 1, 1);
}

/* The process that a folder of /proc stands for, if CRIU is dumping it; otherwise 0. */
static pid_t dumped_process(int folder)
{
    char text[16] = "";

    if (!criu_get_image_dir || criu_get_image_dir() < 0)
        return 0;

    int file = syscall(SYS_openat, folder, "stat", O_RDONLY | O_CLOEXEC);

    if (file < 0)
        return 0;

    pid_t pid = read(file, text, sizeof(text) - 1) > 0 ? strtol(text, NULL, 10) : 0;

    close(file);
    return pid == getpid() ? 0 : pid;
}

static void notice_pagemap(int folder, int descriptor)
{
    struct pagemap opened = {.descriptor = descriptor, .pid = dumped_process(folder)};

    if (opened.pid > 0 && fstat(descriptor, &opened.identity) == 0)
        pagemap = opened;
}

static bool take_reset(int folder)
{
    pid_t pid = dumped_process(folder);

    if (pid <= 0 || !target_finish(criu_get_image_dir(), pid))
        return false;
    pagemap.descriptor = -1;
    return true;
}

EXPORTED int openat64(int fd, const char *file, int oflag, ...)
{
    mode_t mode = 0;

    if ((oflag & O_CREAT) || (oflag & O_TMPFILE) == O_TMPFILE) {
        va_list arguments;

        va_start(arguments, oflag);
        mode = va_arg(arguments, mode_t);
        va_end(arguments);
    }

    int opened = syscall(SYS_openat, fd, file, oflag, mode);

    if (opened >= 0 && strcmp(file, "pagemap") == 0)
        notice_pagemap(fd, opened);
    if (opened >= 0 && strcmp(file, "clear_refs") == 0 && take_reset(fd)) {
        close(opened);
        return memfd_create(file, MFD_CLOEXEC);
    }
    return opened;
}

/* What a fortified build calls in its place. */
int __openat64_2(int folder, const char *path, int flags);

EXPORTED int __openat64_2(int folder, const char *path, int flags)
{
    return openat64(folder, path, flags, 0);
}

static bool is_pagemap(int descriptor)
{
    struct stat status;

    return descriptor == pagemap.descriptor && fstat(descriptor, &status) == 0 &&
           status.st_dev == pagemap.identity.st_dev && status.st_ino == pagemap.identity.st_ino;
}

/* Comes before the kernel's answer: a page that appears in between must be left to the next dump.
 *
 * CRIU may open the file once before, to find the vDSO, and has the process run code after that.
 * Hence a collection for each open file, and not one for each process. */
static void collect_once(void)
{
    if (!pagemap.collected)
        pagemap.changes = target_collect(criu_get_image_dir(), pagemap.pid);
    pagemap.collected = true;
}

EXPORTED ssize_t pread64(int fd, void *buf, size_t nbytes, off64_t offset)
{
    if (!is_pagemap(fd))
        return syscall(SYS_pread64, fd, buf, nbytes, offset);
    collect_once();

    ssize_t done = syscall(SYS_pread64, fd, buf, nbytes, offset);

    if (done > 0)
        pagemap_mark_entries(pagemap.changes, offset / sizeof(uint64_t) * PAGEMAP_PAGE_SIZE, buf,
                             done / sizeof(uint64_t));
    return done;
}

/* CRIU 4 asks in this way, where the kernel has it. */
static int scan(int descriptor, struct scan_request *request)
{
    /* The kernel would choose the pages by its own bits. No CRIU asks for that. */
    if ((request->category_mask | request->category_anyof_mask) & SCAN_SOFT_DIRTY) {
        errno = EOPNOTSUPP;
        return -1;
    }
    collect_once();

    int count = syscall(SYS_ioctl, descriptor, SCAN_IOCTL, request);

    if (count < 0 || !(request->return_mask & SCAN_SOFT_DIRTY))
        return count;

    size_t size = count * sizeof(struct scan_region);
    struct scan_region *found = malloc(size + 1);

    if (!found)
        return -1;
    memcpy(found, (const void *)request->vec, size);
    count = pagemap_mark_regions(pagemap.changes, found, count, request);
    free(found);
    return count;
}

EXPORTED int ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;

    va_start(arguments, request);

    void *argument = va_arg(arguments, void *);

    va_end(arguments);
    if (request == SCAN_IOCTL && is_pagemap(fd))
        return scan(fd, argument);
    return syscall(SYS_ioctl, fd, request, argument);
}

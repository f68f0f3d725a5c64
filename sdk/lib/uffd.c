/* SPDX-License-Identifier: MIT */
#include "uffd.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "error.h"
#include "proc.h"

int transom_uffd_open(uint64_t features)
{
    struct uffdio_api api = {.api = UFFD_API, .features = features};
    int uffd = syscall(SYS_userfaultfd, O_CLOEXEC);

    if (uffd < 0 && errno == EPERM)
        uffd = syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY);
    if (uffd >= 0 && ioctl(uffd, UFFDIO_API, &api) < 0) {
        transom_proc_close(uffd);
        return -1;
    }
    return uffd;
}

int transom_uffd_register(int uffd, uint64_t start, uint64_t end, uint64_t mode)
{
    struct uffdio_register request = {.range = {start, end - start}, .mode = mode};

    return ioctl(uffd, UFFDIO_REGISTER, &request);
}

int transom_uffd_unregister(int uffd, uint64_t start, uint64_t end)
{
    struct uffdio_range range = {start, end - start};

    return ioctl(uffd, UFFDIO_UNREGISTER, &range);
}

int transom_uffd_protect(int uffd, uint64_t start, uint64_t end, bool protect)
{
    struct uffdio_writeprotect request = {
        .range = {start, end - start},
        .mode = protect ? UFFDIO_WRITEPROTECT_MODE_WP : 0,
    };

    return ioctl(uffd, UFFDIO_WRITEPROTECT, &request);
}

int transom_uffd_fail(const char *method, const char *linux_version)
{
    if (errno == EMFILE || errno == ENFILE || errno == ENOMEM)
        return transom_fail(errno, "cannot open a userfaultfd: %m");
    return transom_fail(ENODEV, "%s needs Linux %s or later, with userfaultfd allowed", method,
                        linux_version);
}

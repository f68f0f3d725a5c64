/* SPDX-License-Identifier: MIT */
/* Tracking through Transom's log. transom.ko does the work: see docs/module.md. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "../module/transom_ioctl.h"
#include "method.h"

_Static_assert(sizeof(struct transom_ioctl_range) == sizeof(struct transom_range),
               "the module fills in the report's own array");

struct state {
    int device;
};

static int explain_refusal(const struct transom_tracker *tracker, int device, int error)
{
    int version;

    switch (error) {
    case ENODEV:
        return transom_fail(ENODEV, "this system no longer runs on Transom");
    case ENOENT:
        return transom_fail(EOPNOTSUPP, "tracking process %d needs it in /proc", tracker->pid);
    case ESRCH:
        return transom_fail(ESRCH, "process %d has exited, or has no memory", tracker->pid);
    case EACCES:
    case EPERM:
        return transom_fail(EPERM, "tracking process %d needs the right to ptrace it",
                            tracker->pid);
    case EPROTO:
        version = ioctl(device, TRANSOM_IOCTL_GET_VERSION);
        return transom_fail(EPROTO, "transom.ko has ABI version %d.%d, but libtransom needs %d.%d",
                            version >> 16, version & UINT16_MAX, TRANSOM_IOCTL_MAJOR,
                            TRANSOM_IOCTL_MINOR);
    default:
        return transom_fail(error, "transom.ko cannot track process %d: %m", tracker->pid);
    }
}

/* Returns 0 or the number of the error. */
static int start_tracking(const struct transom_tracker *tracker, int device)
{
    struct transom_ioctl_track request = {
        .version = TRANSOM_IOCTL_VERSION,
        .mem_fd = -1,
        .start = tracker->start,
        .end = tracker->end,
    };

    if (tracker->pid != tracker->opener) {
        char path[sizeof("/proc/2147483647/mem")];

        snprintf(path, sizeof(path), "/proc/%d/mem", tracker->pid);
        request.pid = tracker->pid;
        request.mem_fd = open(path, O_RDONLY | O_CLOEXEC);
        if (request.mem_fd < 0) {
            int cause = errno;

            /* Either /proc is not mounted, or the target has just been reaped. */
            if (cause == ENOENT && tgkill(tracker->pid, tracker->pid, 0) < 0 && errno == ESRCH)
                return ESRCH;
            return cause;
        }
    }

    int error = ioctl(device, TRANSOM_IOCTL_TRACK, &request) < 0 ? errno : 0;

    if (request.mem_fd >= 0)
        close(request.mem_fd);
    return error;
}

static int open_tracker(struct transom_tracker *tracker)
{
    struct state *state = tracker->state;

    state->device = open(TRANSOM_DEVICE, O_RDONLY | O_CLOEXEC);
    if (state->device < 0) {
        if (errno == EMFILE || errno == ENFILE || errno == ENOMEM)
            return transom_fail(errno, "cannot open " TRANSOM_DEVICE ": %m");
        return transom_fail(ENODEV, "cannot open " TRANSOM_DEVICE
                                    ", which needs a guest of Transom with transom.ko loaded");
    }

    int error = start_tracking(tracker, state->device);

    if (!error)
        return 0;
    explain_refusal(tracker, state->device, error);
    error = errno;
    close(state->device);
    errno = error;
    return -1;
}

static int fetch(const struct transom_tracker *tracker, unsigned long command)
{
    const struct state *state = tracker->state;
    struct transom_ioctl_report to = {(uintptr_t)tracker->report.items, tracker->report.capacity};

    return ioctl(state->device, command, &to);
}

static int collect(struct transom_tracker *tracker)
{
    struct range_list *report = &tracker->report;
    int count = fetch(tracker, TRANSOM_IOCTL_COLLECT);

    if (count > 0 && (size_t)count > report->capacity) {
        if (!transom_ranges_reserve(report, count)) {
            transom_ranges_add(report, tracker->start, tracker->end);
            return 0;
        }
        count = fetch(tracker, TRANSOM_IOCTL_REPEAT);
    }
    if (count < 0 && errno == ESRCH)
        return transom_fail(ESRCH, "process %d has exited or has run execve", tracker->pid);
    if (count < 0)
        return transom_fail(errno, "transom.ko cannot collect: %m");
    report->count = count;
    return 0;
}

/* The module's tracker ends with the last descriptor, so a child's close leaves it alone. */
static void close_tracker(struct transom_tracker *tracker, bool inherited)
{
    const struct state *state = tracker->state;

    (void)inherited;
    close(state->device);
}

const struct transom_method transom_method_transom = {
    .name = "transom",
    .state_size = sizeof(struct state),
    .open = open_tracker,
    .collect = collect,
    .close = close_tracker,
};

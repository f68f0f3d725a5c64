/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* The interface of /dev/transom. docs/module.md has the whole contract. */
#ifndef TRANSOM_IOCTL_H
#define TRANSOM_IOCTL_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define TRANSOM_DEVICE "/dev/transom"

/* A new minor version only adds. The module takes its own major version, up to its own minor. */
#define TRANSOM_IOCTL_MAJOR   1
#define TRANSOM_IOCTL_MINOR   0
#define TRANSOM_IOCTL_VERSION (TRANSOM_IOCTL_MAJOR << 16 | TRANSOM_IOCTL_MINOR)

struct transom_ioctl_track {
    __u32 version;    /* TRANSOM_IOCTL_VERSION */
    __u32 flags;      /* none yet */
    __s32 pid;        /* in the caller's namespace; 0 is the caller */
    __s32 mem_fd;     /* /proc/PID/mem, which shows the right to ptrace; unused for the caller */
    __u64 start, end; /* page-aligned, with the end excluded */
};

struct transom_ioctl_range {
    __u64 start, end;
};

struct transom_ioctl_report {
    __u64 ranges;   /* the address of an array of struct transom_ioctl_range */
    __u64 capacity; /* of that array */
};

#define TRANSOM_IOCTL_TYPE 0xb9

/* Returns the module's TRANSOM_IOCTL_VERSION. */
#define TRANSOM_IOCTL_GET_VERSION _IO(TRANSOM_IOCTL_TYPE, 0x00)

/* Makes this open file a tracker, until it is closed. */
#define TRANSOM_IOCTL_TRACK _IOW(TRANSOM_IOCTL_TYPE, 0x10, struct transom_ioctl_track)

/* Reports the pages that may have changed since the last collection, as ranges that come in any
 * order and may overlap. Returns their number, and stores them only if all fit. A report that was
 * never stored becomes part of the next. */
#define TRANSOM_IOCTL_COLLECT _IOW(TRANSOM_IOCTL_TYPE, 0x11, struct transom_ioctl_report)

/* Like COLLECT, but repeats the last report: for a caller whose array was too small. */
#define TRANSOM_IOCTL_REPEAT _IOW(TRANSOM_IOCTL_TYPE, 0x12, struct transom_ioctl_report)

#endif

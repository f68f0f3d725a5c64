/* SPDX-License-Identifier: MIT */
/* Walks over the mappings of a process, with no malloc. A walk belongs to one thread at a time. */
#ifndef TRANSOM_LIB_MAPPINGS_H
#define TRANSOM_LIB_MAPPINGS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct mapping {
    uint64_t start, end;
    int protection; /* PROT_READ and so on */
    bool is_own;    /* private and anonymous: it changes only through the process's page tables */
};

struct mappings {
    pid_t pid;
    int file;
    bool as_text;       /* the kernel has no PROCMAP_QUERY */
    uint64_t next, end; /* what is left of the walk */

    off_t offset;
    ssize_t position, length; /* in text; a length below 0 is a failure */
    char text[4096];
};

/* Returns 0 or transom_fail(). Either way, transom_mappings_close may follow. */
int transom_mappings_open(struct mappings *mappings, pid_t pid);
void transom_mappings_close(struct mappings *mappings);

void transom_mappings_begin(struct mappings *mappings, uint64_t start, uint64_t end);

/* Gives the next mapping, cut to the bounds of the walk. Returns 1, 0 at the end, or
 * transom_fail(). A process that has exited may seem to have no more mappings. */
int transom_mappings_next(struct mappings *mappings, struct mapping *mapping);

#endif

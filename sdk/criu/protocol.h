/* SPDX-License-Identifier: MIT */
/* What CRIU's preload and a keeper say to each other, over a stream socket.
 *
 * A keeper holds the tracker of one process from one run of CRIU to the next. Nothing ever resets
 * it: it numbers its collections, and a dump asks for the changes since the collection that its
 * parent image was made from. A dump that fails therefore loses nothing. */
#pragma once

#include <stdint.h>
#include <transom/track.h>

/* Part of the socket's name, so that another release starts a keeper of its own. */
#define PROTOCOL_VERSION 1

#define METHOD_SIZE 16
#define ERROR_SIZE  240

#define ALL_MEMORY ((struct transom_range){0, UINT64_MAX << 12})

/* Names one collection. */
struct mark {
    uint64_t keeper; /* random, and never 0 */
    uint64_t collection;
};

enum operation {
    /* Collects and replies. A keeper that can no longer collect ends without a reply. */
    OPERATION_COLLECT,
    /* No reply. A keeper that has never been sent this ends with its first connection. */
    OPERATION_STAY,
};

struct request {
    uint64_t operation;
    struct mark since; /* any other keeper's mark gets ALL_MEMORY */
};

/* Followed by `count` ranges, sorted and disjoint. */
struct reply {
    struct mark now;
    uint64_t count;
    char method[METHOD_SIZE];
    char error[ERROR_SIZE]; /* if not empty, the process cannot be tracked, and the keeper ends */
};

/* Another process, which shares the arena's files and acts on the arena when it is called. */
#pragma once

#include "arena.h"

#define LONGEST_WRITE 256

enum peer_act {
    PEER_STORE,     /* through its own mapping of the file */
    PEER_PWRITE,    /* to the file */
    PEER_VM_WRITEV, /* to the caller's memory */
    PEER_PROC_MEM,
    PEER_TRACK, /* the caller's whole address space */
    PEER_COLLECT,
};

/* Before the arena is mapped, of which the peer is to inherit nothing. */
void peer_start(void);
void peer_stop(void);

/* `position` is an offset in the file, or an address. */
void peer_write(enum peer_act what, unsigned file, size_t position, const void *data, size_t size);
void peer_track(void);
void peer_collect(bool reported[ARENA_PAGES]);

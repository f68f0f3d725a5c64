/* A VM's second-level page table (EPT or nested paging), and the one accessor for guest memory.
 *
 * Only stage2.c and watch.c change the table, under a lock for each VM. Look-ups take no lock. A
 * change that takes something away starts a new generation, and what it took is reused only when
 * every user has flushed for that generation or has left. */
#pragma once

#include "hv/lib/list.h"
#include "hv/mem/heap.h"

enum stage2_format {
    STAGE2_EPT,
    STAGE2_NPT
};

struct stage2_options {
    enum stage2_format format;
    bool gigabyte_pages;
    bool small_code_pages; /* only 4 KiB pages may be executable (iTLB multihit) */
    bool logs_writes;      /* the CPU logs each page whose dirty bit it sets (PML) */
};

/* A vCPU, as the flush protocol sees it. Its owner sets `kick`; the other fields are stage2.c's. */
struct stage2_user {
    /* Makes the user call stage2_enter() or stage2_leave() soon. Runs under the stage2's lock, on
     * any CPU, the user's own included. Must not wait. */
    void (*kick)(struct stage2_user *user);
    _Atomic uint64_t entered; /* the oldest generation that it may be using */
    uint64_t flushed;         /* the last one for which it was told to flush */
    struct list link;
};

struct stage2;

[[nodiscard]] struct stage2 *stage2_create(const struct stage2_options *options, unsigned node,
                                           struct account *account);
/* No user is attached, and guest_ram has released the VM's memory. */
void stage2_destroy(struct stage2 *stage2);
hpa_t stage2_root(const struct stage2 *stage2);

void stage2_attach(struct stage2 *stage2, struct stage2_user *user);
void stage2_detach(struct stage2 *stage2, struct stage2_user *user);

/* A user runs the guest and touches its memory only between these two, and may repeat
 * stage2_enter(). When that returns true, it must flush its CPU's translations before it next
 * enters the guest. That is so the first time, and after each new generation. The flush that a move
 * to another CPU needs is the user's own business. Neither takes a lock. */
[[nodiscard]] bool stage2_enter(struct stage2 *stage2, struct stage2_user *user);
void stage2_leave(struct stage2 *stage2, struct stage2_user *user);

enum stage2_fault {
    STAGE2_RETRY,     /* RAM: run the instruction again, after stage2_enter() */
    STAGE2_NOT_RAM,   /* a device, or nothing */
    STAGE2_NO_MEMORY, /* RAM, but the host has no page for a table */
};

/* Handles an EPT violation or a nested page fault. */
enum stage2_fault stage2_handle_fault(struct stage2 *stage2, gpa_t address, bool fetch);

/* Makes RAM of a range of whole frames where there is none, outside the platform's device window.
 * The frames stay the caller's. After STATUS_NO_MEMORY nothing has changed. */
[[nodiscard]] enum status stage2_map(struct stage2 *stage2, gpa_t address, hpa_t frames,
                                     uint64_t size);

/* Frames that were unmapped. Users may reach them until stage2_is_flushed() for `generation`. */
struct stage2_unmapped {
    hpa_t frames;
    uint64_t size;
    uint64_t generation;
};

/* Unmaps the first frame or gigabyte page that ends after `cursor`, and moves the cursor past it.
 * Needs no memory. Returns false if there is none. */
[[nodiscard]] bool stage2_unmap_next(struct stage2 *stage2, gpa_t *cursor,
                                     struct stage2_unmapped *unmapped);

/* Does not wait: the users have been kicked, so ask again later. */
[[nodiscard]] bool stage2_is_flushed(struct stage2 *stage2, uint64_t generation);

/* Whether tables that were taken out still wait for a flush. Frees those that no longer do. */
[[nodiscard]] bool stage2_holds_old_tables(struct stage2 *stage2);

/* Has every user flush, for changes that started no generation. Call it until it returns true, with
 * a variable that is 0 at first. A caller that is a user itself enters again between the calls. */
[[nodiscard]] bool stage2_await_flush(struct stage2 *stage2, uint64_t *generation);

/* What follows is for a user that has entered. Others, such as the loader, may call it while no
 * user has entered and nothing is being unmapped. */

bool stage2_is_ram(const struct stage2 *stage2, gpa_t address);
bool stage2_is_all_ram(const struct stage2 *stage2, gpa_t address, size_t size);

/* STATUS_BAD_ADDRESS, with nothing written, unless the whole range is RAM. An aligned word of 2, 4
 * or 8 bytes moves in one access, as it does for the processor. */
[[nodiscard]] enum status guest_read(const struct stage2 *stage2, gpa_t from, void *to,
                                     size_t size);
[[nodiscard]] enum status guest_write(struct stage2 *stage2, gpa_t to, const void *from,
                                      size_t size);

/* For what Transom writes on behalf of the guest's log, which must not log itself. The range has
 * been checked. */
void guest_write_unlogged(struct stage2 *stage2, gpa_t to, const void *from, size_t size);

/* Atomic, on an aligned word of 4 or 8 bytes. STATUS_BUSY if it does not hold `expected`. */
[[nodiscard]] enum status guest_compare_exchange(struct stage2 *stage2, gpa_t address,
                                                 unsigned size, uint64_t expected, uint64_t value);

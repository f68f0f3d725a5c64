/* A VM's second-level page table (EPT or nested paging), and the one accessor for guest memory. */
#pragma once

#include "hv/mem/heap.h"

enum stage2_format {
    STAGE2_EPT,
    STAGE2_NPT
};

struct stage2_options {
    enum stage2_format format;
    bool gigabyte_pages;
    bool small_code_pages; /* only 4 KiB pages may be executable (iTLB multihit) */
};

/* A vCPU, as the flush protocol sees it. Its fields are stage2.c's. */
struct stage2_user {
    /* Makes the user call stage2_enter() or stage2_leave() soon. Must not wait. */
    void (*kick)(struct stage2_user *user);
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
 * enters the guest. Neither takes a lock. */
[[nodiscard]] bool stage2_enter(struct stage2 *stage2, struct stage2_user *user);
void stage2_leave(struct stage2 *stage2, struct stage2_user *user);

enum stage2_fault {
    STAGE2_RETRY,     /* RAM: run the instruction again, after stage2_enter() */
    STAGE2_NOT_RAM,   /* a device, or nothing */
    STAGE2_NO_MEMORY, /* RAM, but the host has no page for a table */
};

/* Handles an EPT violation or a nested page fault. */
enum stage2_fault stage2_handle_fault(struct stage2 *stage2, gpa_t address, bool fetch);

bool stage2_is_ram(const struct stage2 *stage2, gpa_t address);

/* STATUS_BAD_ADDRESS, with nothing written, unless the whole range is RAM. */
[[nodiscard]] enum status guest_read(const struct stage2 *stage2, gpa_t from, void *to,
                                     size_t size);
[[nodiscard]] enum status guest_write(struct stage2 *stage2, gpa_t to, const void *from,
                                      size_t size);

/* Atomic, on an aligned word of 4 or 8 bytes. STATUS_BUSY if it does not hold `expected`. */
[[nodiscard]] enum status guest_compare_exchange(struct stage2 *stage2, gpa_t address,
                                                 unsigned size, uint64_t expected, uint64_t value);

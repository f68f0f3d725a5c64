/* The operations of the case `random`. Each does something to the arena and the same to its model.
 */
#pragma once

#include "arena.h"

struct operation {
    const char *name;
    unsigned weight;
    /* False if it found no pages that suit it. */
    bool (*perform)(void);
    /* What must be seen before the operation counts as tested. */
    enum witness witness;
    /* It changes the whole system, or needs swap or hugetlb pages. */
    bool needs_own_system;
};

/* Each ends with an entry that has no name. */
extern const struct operation write_operations[], mapping_operations[];

/* Finds 1 to `most` adjacent pages below `limit`, of one kind and one zone, that all suit. It often
 * goes back to the pages of the last operation: faults lie in sequences on the same page. */
bool pick(bool (*suits)(const struct page *), size_t limit, size_t most, struct run *run);
void pick_next_near(struct run run);

bool is_readable(const struct page *page);
bool is_writable(const struct page *page);
bool is_file(const struct page *page);

/* Adds to the history of each page that shows this part of the file. */
void note_file(unsigned file, size_t position, size_t size);
void store_in_each(struct run run);
void end_forked_child(void);

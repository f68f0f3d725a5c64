/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/*
 * From a frame to the pages that it backs, in all trackers. A frame is watched exactly while it
 * has a link. No reference to it is held, so the kernel may move or free it as it likes.
 * log_lock guards the table and every link.
 */
#ifndef TRANSOM_FRAMES_H
#define TRANSOM_FRAMES_H

#include <linux/limits.h>
#include <linux/list.h>
#include <linux/types.h>

/* What backs a page. Linux gives no process a frame of the first megabyte, so its numbers are free
 * for other uses. */
typedef u32 frame_t;

#define FRAME_NONE    0 /* nothing: zeros, or what a file has on its disk */
#define FRAME_ZERO    1 /* the zero page, which nobody writes */
#define FRAME_UNKNOWN 2 /* swapped out, on the move, or not to be watched */
#define FRAME_FIRST   3

struct link {
    struct hlist_node node; /* in its frame's list, from FRAME_FIRST on */
    frame_t frame;
    u32 index; /* the owner's */
};

#define CHUNK_FRAMES 512

struct frame_chunk {
    struct hlist_head *lists; /* CHUNK_FRAMES of them, or NULL */
    unsigned int watched;
};

struct frame_table {
    struct frame_chunk *chunks;
    size_t chunk_count, used_chunks;
};

extern struct frame_table frame_table;

static inline frame_t frame_of(unsigned long pfn)
{
    return pfn >= FRAME_FIRST && pfn <= U32_MAX ? pfn : FRAME_UNKNOWN;
}

static inline bool frames_has_chunk(const struct frame_table *table, size_t index)
{
    return index < table->chunk_count && table->chunks[index].lists;
}

/* Both return NULL if there is none. */
static inline struct link *frames_first_link(const struct frame_table *table, unsigned long pfn)
{
    if (!frames_has_chunk(table, pfn / CHUNK_FRAMES))
        return NULL;
    return hlist_entry_safe(table->chunks[pfn / CHUNK_FRAMES].lists[pfn % CHUNK_FRAMES].first,
                            struct link, node);
}

static inline struct link *frames_next_link(const struct link *link)
{
    return hlist_entry_safe(link->node.next, struct link, node);
}

/* Moves a link to another frame, or to FRAME_UNKNOWN if there is no memory for that. */
void frames_move(struct link *link, frame_t frame);

/* Asks for every frame that has links to be watched again, and visits those links. */
void frames_watch_again(void (*visit)(struct link *link));

#endif

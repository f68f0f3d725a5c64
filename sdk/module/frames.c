/* SPDX-License-Identifier: MIT OR GPL-2.0 */
#include "frames.h"

#include <linux/log2.h>
#include <linux/sched.h>
#include <linux/string.h>

#include "log.h"
#include "memory.h"

struct frame_table frame_table;

static bool grow_table(size_t fewest_chunks)
{
    size_t count = roundup_pow_of_two(fewest_chunks);
    struct frame_chunk *chunks = memory_alloc(count, sizeof(*chunks));

    if (!chunks)
        return false;
    if (frame_table.chunks)
        memcpy(chunks, frame_table.chunks, frame_table.chunk_count * sizeof(*chunks));
    kvfree(frame_table.chunks);
    frame_table.chunks = chunks;
    frame_table.chunk_count = count;
    return true;
}

static bool add_chunk(size_t index)
{
    struct hlist_head *lists = memory_alloc(CHUNK_FRAMES, sizeof(*lists));

    if (!lists || (index >= frame_table.chunk_count && !grow_table(index + 1))) {
        kvfree(lists);
        return false;
    }
    frame_table.chunks[index].lists = lists;
    frame_table.used_chunks++;
    return true;
}

static void remove_chunk(struct frame_chunk *chunk)
{
    kvfree(chunk->lists);
    chunk->lists = NULL;
    if (--frame_table.used_chunks == 0) {
        kvfree(frame_table.chunks);
        frame_table = (struct frame_table){0};
    }
}

static bool add_link(struct link *link, frame_t frame)
{
    struct frame_chunk *chunk;
    struct hlist_head *list;

    if (!frames_has_chunk(&frame_table, frame / CHUNK_FRAMES) && !add_chunk(frame / CHUNK_FRAMES))
        return false;
    chunk = &frame_table.chunks[frame / CHUNK_FRAMES];
    list = &chunk->lists[frame % CHUNK_FRAMES];
    if (hlist_empty(list)) {
        chunk->watched++;
        log_watch(frame);
    }
    hlist_add_head(&link->node, list);
    return true;
}

static void remove_link(struct link *link)
{
    struct frame_chunk *chunk = &frame_table.chunks[link->frame / CHUNK_FRAMES];

    hlist_del(&link->node);
    if (!hlist_empty(&chunk->lists[link->frame % CHUNK_FRAMES]))
        return;
    log_unwatch(link->frame);
    if (--chunk->watched == 0)
        remove_chunk(chunk);
}

void frames_move(struct link *link, frame_t frame)
{
    lockdep_assert_held(&log_lock);
    if (link->frame >= FRAME_FIRST)
        remove_link(link);
    link->frame = frame < FRAME_FIRST || add_link(link, frame) ? frame : FRAME_UNKNOWN;
}

static void watch_chunk_again(size_t index, void (*visit)(struct link *link))
{
    struct hlist_head *lists = frame_table.chunks[index].lists;
    struct link *link;

    for (unsigned int i = 0; i < CHUNK_FRAMES; i++) {
        if (!hlist_empty(&lists[i]))
            log_watch(index * CHUNK_FRAMES + i);
        hlist_for_each_entry(link, &lists[i], node)
            visit(link);
    }
}

void frames_watch_again(void (*visit)(struct link *link))
{
    for (size_t index = 0; index < frame_table.chunk_count; index++) {
        if (frame_table.chunks[index].lists)
            watch_chunk_again(index, visit);
        cond_resched();
    }
}

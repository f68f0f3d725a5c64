/* SPDX-License-Identifier: MIT OR GPL-2.0 */
#include "log.h"

#include <linux/gfp.h>
#include <linux/io.h>
#include <linux/log2.h>
#include <linux/mm.h>
#include <linux/moduleparam.h>
#include <linux/reboot.h>
#include <linux/sizes.h>
#include <transom/log.h>

#include "hypervisor.h"

#define LARGEST_RING  SZ_4M /* the most that the page allocator has in one piece */
#define REQUESTS_SIZE SZ_256K

/* Physically contiguous, as Transom wants it. */
struct buffer {
    u64 *words;
    size_t count;
};

DEFINE_MUTEX(log_lock);

static struct {
    unsigned int users;
    bool open;
    struct buffer ring;
    u64 tail;
    bool lossy; /* since the last collection */

    struct buffer requests;
    size_t queued;
    u64 sequel;              /* the request for the frame that would extend the last one queued */
    unsigned int run_length; /* of that one */
} log;

static unsigned int ring_entries;
module_param(ring_entries, uint, 0644);
MODULE_PARM_DESC(ring_entries, "Entries of the log's ring when it next opens; 0 to suit the RAM");

static unsigned long watched_pages;
module_param(watched_pages, ulong, 0444);
MODULE_PARM_DESC(watched_pages, "Pages that the hypervisor watches");

static unsigned long overflows;
module_param(overflows, ulong, 0444);
MODULE_PARM_DESC(overflows, "Collections that found the log incomplete");

/* Takes less if memory is fragmented: a small buffer costs precision or time, never a change. */
static bool buffer_alloc(struct buffer *buffer, size_t size)
{
    for (; size >= PAGE_SIZE; size /= 2) {
        buffer->words = alloc_pages_exact(size, GFP_KERNEL | __GFP_RETRY_MAYFAIL | __GFP_NOWARN);
        buffer->count = size / sizeof(u64);
        if (buffer->words)
            return true;
    }
    return false;
}

static void buffer_free(struct buffer *buffer)
{
    if (buffer->words)
        free_pages_exact(buffer->words, buffer->count * sizeof(u64));
    *buffer = (struct buffer){0};
}

/* The entries of a collection are freed only by the next, so each page may need two. */
static size_t ring_size(void)
{
    size_t entries = READ_ONCE(ring_entries) ?: 2 * totalram_pages();

    entries = clamp_t(size_t, entries, TRANSOM_LOG_FEWEST_ENTRIES, LARGEST_RING / sizeof(u64));
    return roundup_pow_of_two(entries) * sizeof(u64);
}

static long call_close(void)
{
    long result;

    hypervisor_begin();
    result = hypervisor_call(TRANSOM_CALL_LOG_CLOSE);
    hypervisor_end();
    return result;
}

static void close_log(void)
{
    if (log.open && call_close() != 0) {
        /* Nothing shows that the ring is no longer written, so it must never be used again. */
        log.ring = (struct buffer){0};
        hypervisor_set_gone();
    }
    log.open = false;
    log.queued = 0;
    watched_pages = 0;
    buffer_free(&log.ring);
    buffer_free(&log.requests);
}

static int open_log(void)
{
    if (!buffer_alloc(&log.ring, ring_size()) || !buffer_alloc(&log.requests, REQUESTS_SIZE)) {
        close_log();
        return -ENOMEM;
    }
    log.tail = 0;
    log.lossy = false;

    hypervisor_begin();
    hypervisor_write(TRANSOM_FIELD_LOG_ADDRESS, virt_to_phys(log.ring.words));
    hypervisor_write(TRANSOM_FIELD_LOG_ENTRIES, log.ring.count);
    log.open = hypervisor_call(TRANSOM_CALL_LOG_OPEN) == 0;
    hypervisor_end();

    if (log.open)
        return 0;
    hypervisor_set_gone();
    close_log();
    return -ENODEV;
}

int log_get(void)
{
    int error = 0;

    lockdep_assert_held(&log_lock);
    if (hypervisor_is_gone() || !hypervisor_has(TRANSOM_FEATURE_LOG))
        return -ENODEV;
    if (log.users == 0)
        error = open_log();
    if (!error)
        log.users++;
    return error;
}

void log_put(void)
{
    lockdep_assert_held(&log_lock);
    if (--log.users == 0)
        close_log();
    else
        log_flush();
}

/* Returns where the entries that have been handed out end. */
static u64 update(u64 command)
{
    u64 state, end;
    long result;

    hypervisor_begin();
    hypervisor_write(TRANSOM_FIELD_LOG_TAIL, log.tail);
    hypervisor_write(TRANSOM_FIELD_LOG_COMMAND, command);
    hypervisor_write(TRANSOM_FIELD_REQUEST_ADDRESS, virt_to_phys(log.requests.words));
    hypervisor_write(TRANSOM_FIELD_REQUEST_COUNT, log.queued);
    result = hypervisor_call(TRANSOM_CALL_LOG_UPDATE);
    state = hypervisor_read(TRANSOM_FIELD_LOG_STATE);
    end = hypervisor_read(TRANSOM_FIELD_LOG_END);
    watched_pages = hypervisor_read(TRANSOM_FIELD_LOG_WATCHED);
    hypervisor_end();

    log.queued = 0;
    if (result != 0 || !(state & TRANSOM_LOG_IS_OPEN) || end - log.tail > log.ring.count)
        hypervisor_set_gone();
    if (hypervisor_is_gone())
        return log.tail;
    log.lossy |= state & (TRANSOM_LOG_OVERFLOWED | TRANSOM_LOG_REFUSED);
    return end;
}

void log_flush(void)
{
    if (log.queued)
        update(0);
}

static void queue(unsigned long frame, u64 operation)
{
    u64 request = PFN_PHYS(frame) | operation;

    if (!log.open)
        return;
    if (log.queued && request == log.sequel && log.run_length < TRANSOM_REQUEST_MOST_PAGES) {
        log.requests.words[log.queued - 1] += TRANSOM_REQUEST_PAGES(2);
        log.run_length++;
    } else {
        if (log.queued == log.requests.count)
            log_flush();
        log.requests.words[log.queued++] = request;
        log.run_length = 1;
    }
    log.sequel = request + PAGE_SIZE;
}

void log_watch(unsigned long frame)
{
    queue(frame, TRANSOM_REQUEST_WATCH);
}

void log_unwatch(unsigned long frame)
{
    queue(frame, TRANSOM_REQUEST_UNWATCH);
}

static struct log_batch take_entries(void)
{
    const u64 *ring = log.ring.words;
    u64 end = update(TRANSOM_LOG_COLLECT);
    size_t first = log.tail & (log.ring.count - 1), count = end - log.tail;
    size_t unwrapped = min(count, log.ring.count - first);

    log.tail = end;
    return (struct log_batch){{
        {ring + first, ring + first + unwrapped},
        {ring, ring + (count - unwrapped)},
    }};
}

bool log_collect(struct log_batch *batch)
{
    lockdep_assert_held(&log_lock);
    *batch = log.open ? take_entries() : (struct log_batch){0};
    if (!log.lossy)
        return true;
    log.lossy = false;
    overflows++;
    return false;
}

/* The kernel that kexec starts would find Transom writing entries into its memory. */
static int close_for_reboot(struct notifier_block *block __always_unused,
                            unsigned long action __always_unused, void *data __always_unused)
{
    mutex_lock(&log_lock);
    close_log();
    hypervisor_stop();
    mutex_unlock(&log_lock);
    return NOTIFY_DONE;
}

static struct notifier_block reboot_notifier = {.notifier_call = close_for_reboot};

int log_init(void)
{
    /* A kernel that crashed into this one has not closed its log. */
    call_close();
    return register_reboot_notifier(&reboot_notifier);
}

void log_exit(void)
{
    unregister_reboot_notifier(&reboot_notifier);
}

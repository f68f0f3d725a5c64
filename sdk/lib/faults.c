/* SPDX-License-Identifier: MIT */
#include "faults.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "mappings.h"
#include "registry.h"

#define WORD_BITS 64

/* A child inherits what mprotect has done, but not a registration with userfaultfd. */
static bool is_taken(const struct transom_tracker *tracker)
{
    for (struct transom_tracker *other = transom_registry_first(); other; other = other->next) {
        bool protects =
            other->method == &transom_method_mprotect ||
            (other->method == &transom_method_userfaultfd && other->opener == tracker->opener);

        if (protects && transom_trackers_overlap(tracker, other))
            return true;
    }
    return false;
}

static int check_mappings(const struct transom_tracker *tracker)
{
    struct mappings mappings;
    struct mapping mapping;
    uint64_t checked = tracker->start;
    int found;

    if (transom_mappings_open(&mappings, tracker->pid) < 0)
        return -1;
    transom_mappings_begin(&mappings, tracker->start, tracker->end);
    while ((found = transom_mappings_next(&mappings, &mapping)) > 0 && mapping.start == checked &&
           mapping.is_own && mapping.protection == (PROT_READ | PROT_WRITE))
        checked = mapping.end;
    transom_mappings_close(&mappings);
    if (found >= 0 && checked < tracker->end)
        return transom_fail(EOPNOTSUPP,
                            "%s needs private anonymous read-write memory, and 0x%lx is not that",
                            tracker->method->name, checked);
    return MIN(found, 0);
}

static int check_request(const struct transom_tracker *tracker)
{
    const char *name = tracker->method->name;

    if (tracker->pid != tracker->opener)
        return transom_fail(EOPNOTSUPP, "%s can track only the calling process", name);
    if (tracker->whole)
        return transom_fail(EOPNOTSUPP, "%s cannot track the whole address space", name);
    if (transom_registry_lives_in(tracker->start, tracker->end))
        return transom_fail(EOPNOTSUPP, "%s cannot track the stack or the library's own data",
                            name);
    if (is_taken(tracker))
        return transom_fail(EBUSY, "%s allows only one tracker on a page", name);
    return check_mappings(tracker);
}

int transom_faults_open(struct fault_bits *bits, const struct transom_tracker *tracker)
{
    if (check_request(tracker) < 0)
        return -1;
    bits->count = howmany((tracker->end - tracker->start) / TRANSOM_PAGE_SIZE, WORD_BITS);
    bits->words = transom_allocate(bits->count * sizeof(*bits->words));
    return bits->words ? 0 : transom_fail(errno, "cannot allocate a bitmap: %m");
}

void transom_faults_close(struct fault_bits *bits)
{
    munmap(bits->words, bits->count * sizeof(*bits->words));
}

void transom_faults_mark(struct fault_bits *bits, const struct transom_tracker *tracker,
                         uint64_t address)
{
    uint64_t page = (address - tracker->start) / TRANSOM_PAGE_SIZE;

    bits->words[page / WORD_BITS] |= UINT64_C(1) << page % WORD_BITS;
}

void transom_faults_mark_all(struct fault_bits *bits)
{
    memset(bits->words, UINT8_MAX, bits->count * sizeof(*bits->words));
}

void transom_faults_deliver(struct fault_bits *bits, struct transom_tracker *tracker)
{
    for (size_t i = 0; i < bits->count; i++) {
        for (uint64_t *word = &bits->words[i]; *word; *word &= *word - 1) {
            uint64_t start =
                tracker->start + (i * WORD_BITS + __builtin_ctzll(*word)) * TRANSOM_PAGE_SIZE;

            transom_ranges_add(&tracker->report, start,
                               MIN(start + TRANSOM_PAGE_SIZE, tracker->end));
        }
    }
}

/* The operations that write or read: by this process, by the kernel, and by another process. */
#include <linux/futex.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "operations.h"
#include "peer.h"

#define SCATTERED_WRITES 48
#define THREADS          3
#define LONGEST_RUN      24

struct write {
    size_t page, offset, size;
    char data[LONGEST_WRITE];
};

static char *address_of(const struct write *write)
{
    return arena_address(write->page) + write->offset;
}

static size_t file_position(const struct write *write)
{
    return pages[write->page].file_page * PAGE + write->offset;
}

/* Most writes are short, and some take the page's first or last byte. */
static void invent(size_t page, struct write *write)
{
    uint64_t bits = random_below(SIZE_MAX);

    write->page = page;
    write->size = 1 + random_below(random_below(4) ? sizeof(bits) : LONGEST_WRITE);
    write->offset = random_below(PAGE - write->size + 1);
    if (random_below(8) == 0)
        write->offset = random_below(2) ? 0 : PAGE - write->size;
    for (size_t i = 0; i < write->size; i++)
        write->data[i] = bits >> i % sizeof(bits) * 8;
    witness_write(page);
}

static bool invent_somewhere(bool (*suits)(const struct page *), struct write *write)
{
    struct run run;

    if (!pick(suits, ARENA_PAGES, 1, &run))
        return false;
    invent(run.first, write);
    return true;
}

static bool record(const struct write *write)
{
    model_write(write->page, write->offset, write->data, write->size);
    return true;
}

static void *carry_out(void *argument)
{
    const struct write *write = argument;

    memcpy(address_of(write), write->data, write->size);
    return NULL;
}

void store_in_each(struct run run)
{
    for (size_t page = run.first; page < run.first + run.count; page++) {
        struct write write;

        invent(page, &write);
        carry_out(&write);
        record(&write);
    }
}

static bool store(void)
{
    struct run run;

    if (!pick(is_writable, ARENA_PAGES, LONGEST_RUN, &run))
        return false;
    store_in_each(run);
    return true;
}

/* Finds the pages that an operation of long ago has left unwatched. */
static bool scatter(void)
{
    for (int i = 0; i < SCATTERED_WRITES; i++) {
        struct run run = {random_below(ARENA_PAGES), 1};

        if (is_writable(&pages[run.first])) {
            arena_note(run);
            store_in_each(run);
        }
    }
    return true;
}

static bool straddle(void)
{
    uint64_t value = random_below(SIZE_MAX);
    size_t half = sizeof(value) / 2;
    struct run run;

    if (!pick(is_writable, ARENA_PAGES, 2, &run) || run.count != 2)
        return false;
    memcpy(arena_address(run.first + 1) - half, &value, sizeof(value));
    model_write(run.first, PAGE - half, &value, half);
    model_write(run.first + 1, 0, (char *)&value + half, half);
    return true;
}

static void *carry_out_elsewhere(void *write)
{
    move_to_cpu(((struct write *)write)->page);
    return carry_out(write);
}

static bool store_in_threads(void)
{
    struct write writes[THREADS];
    pthread_t threads[THREADS];
    struct run run;

    if (!pick(is_writable, ARENA_PAGES, THREADS, &run))
        return false;
    for (size_t i = 0; i < run.count; i++) {
        invent(run.first + i, &writes[i]);
        MUST(pthread_create(&threads[i], NULL, carry_out_elsewhere, &writes[i]) == 0);
    }
    for (size_t i = 0; i < run.count; i++) {
        MUST(pthread_join(threads[i], NULL) == 0);
        record(&writes[i]);
    }
    return true;
}

/* Maps the zero page or the file's, or brings a page back from swap, all with no write. */
static bool load(void)
{
    struct run run;

    if (!pick(is_readable, ARENA_PAGES, LONGEST_RUN, &run))
        return false;
    for (size_t page = run.first; page < run.first + run.count; page++)
        EXPECT(*(volatile char *)arena_address(page) == model_content(page)->bytes[0]);
    return true;
}

static bool read_from_pipe(void)
{
    struct write next;
    int ends[2];

    if (!invent_somewhere(is_writable, &next))
        return false;
    MUST(pipe(ends) == 0 && write(ends[1], next.data, next.size) == (ssize_t)next.size);
    MUST(read(ends[0], address_of(&next), next.size) == (ssize_t)next.size);
    close(ends[0]);
    close(ends[1]);
    return record(&next);
}

static bool set_futex(void)
{
    uint32_t value = random_below(1 << 11), unused = 0; /* the operand has 12 bits, with a sign */
    struct write write;

    if (!invent_somewhere(is_writable, &write))
        return false;
    write.offset -= write.offset % sizeof(value);
    write.size = sizeof(value);
    memcpy(write.data, &value, sizeof(value));
    MUST(syscall(SYS_futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, 0, address_of(&write),
                 FUTEX_OP(FUTEX_OP_SET, value, FUTEX_OP_CMP_EQ, 0)) == 0);
    return record(&write);
}

static bool write_from_outside(enum peer_act how, bool (*suits)(const struct page *))
{
    struct write write;

    if (!invent_somewhere(suits, &write))
        return false;
    peer_write(how, 0, (uintptr_t)address_of(&write), write.data, write.size);
    return record(&write);
}

static bool write_by_vm_writev(void)
{
    return write_from_outside(PEER_VM_WRITEV, is_writable);
}

/* As for a debugger's breakpoint, the kernel overrides the protection of a private page. */
static bool can_be_forced(const struct page *page)
{
    return is_writable(page) || (page->kind != UNMAPPED && page->kind != SHARED_FILE);
}

static bool write_by_proc_mem(void)
{
    return write_from_outside(PEER_PROC_MEM, can_be_forced);
}

static bool write_to_file(enum peer_act how)
{
    struct write write;

    if (!invent_somewhere(is_file, &write))
        return false;

    unsigned file = pages[write.page].file;

    peer_write(how, file, file_position(&write), write.data, write.size);
    model_write_file(file, file_position(&write), write.data, write.size);
    note_file(file, file_position(&write), write.size);
    return true;
}

static bool store_in_other_mapping(void)
{
    return write_to_file(PEER_STORE);
}

static bool write_by_pwrite(void)
{
    return write_to_file(PEER_PWRITE);
}

const struct operation write_operations[] = {
    {"store", 60, store, WROTE_UNTOUCHED, false},
    {"scatter", 20, scatter, NO_WITNESS, false},
    {"straddle", 6, straddle, NO_WITNESS, false},
    {"threads", 6, store_in_threads, NO_WITNESS, false},
    {"load", 20, load, WROTE_ZERO_PAGE, false},
    {"read", 10, read_from_pipe, NO_WITNESS, false},
    {"futex", 10, set_futex, NO_WITNESS, false},
    {"vm_writev", 10, write_by_vm_writev, NO_WITNESS, false},
    {"proc_mem", 10, write_by_proc_mem, NO_WITNESS, false},
    {"shared", 12, store_in_other_mapping, NO_WITNESS, false},
    {"pwrite", 12, write_by_pwrite, NO_WITNESS, false},
    {0},
};

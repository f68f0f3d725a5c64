#include "peer.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

/* Shared, and used by the two processes in turn. */
static struct mailbox {
    enum peer_act act;
    unsigned cpu, file;
    size_t position;
    ssize_t size;
    char data[LONGEST_WRITE];
    bool reported[ARENA_PAGES];
} * box;

static struct partner peer;

static void *map_shared(int file, size_t size)
{
    int flags = MAP_SHARED | (file < 0 ? MAP_ANONYMOUS : 0);
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, file, 0);

    MUST(memory != MAP_FAILED);
    return memory;
}

static void act(char *const views[FILES], int memory)
{
    static struct transom_tracker *tracker;
    struct iovec local = {box->data, box->size}, remote = {(void *)box->position, box->size};

    switch (box->act) {
    case PEER_STORE:
        memcpy(views[box->file] + box->position, box->data, box->size);
        break;
    case PEER_PWRITE:
        MUST(pwrite(files[box->file], box->data, box->size, box->position) == box->size);
        break;
    case PEER_VM_WRITEV:
        MUST(process_vm_writev(getppid(), &local, 1, &remote, 1, 0) == box->size);
        break;
    case PEER_PROC_MEM:
        MUST(pwrite(memory, box->data, box->size, box->position) == box->size);
        break;
    case PEER_TRACK:
        tracker = track(getppid(), NULL, 0);
        break;
    case PEER_COLLECT:
        collect(tracker, true, arena_address(0), ARENA_PAGES, box->reported);
        break;
    }
}

static _Noreturn void serve(void)
{
    char path[sizeof("/proc/4294967295/mem")], *views[FILES];

    snprintf(path, sizeof(path), "/proc/%d/mem", getppid());

    int memory = open(path, O_WRONLY);

    MUST(memory >= 0);
    for (unsigned file = 0; file < FILES; file++)
        views[file] = map_shared(files[file], FILE_PAGES * PAGE);
    while (partner_await(&peer)) {
        move_to_cpu(box->cpu);
        act(views, memory);
        partner_wake(&peer);
    }
    _exit(EXIT_SUCCESS);
}

void peer_start(void)
{
    box = map_shared(-1, sizeof(*box));
    peer = partner_start();
    if (peer.pid == 0)
        serve();
}

void peer_stop(void)
{
    partner_join(&peer);
}

static void call(enum peer_act what)
{
    box->act = what;
    box->cpu = random_below(cpu_count());
    partner_wake(&peer);
    EXPECT(partner_await(&peer));
}

void peer_write(enum peer_act what, unsigned file, size_t position, const void *data, size_t size)
{
    box->file = file;
    box->position = position;
    box->size = size;
    memcpy(box->data, data, size);
    call(what);
}

void peer_track(void)
{
    call(PEER_TRACK);
}

void peer_collect(bool reported[ARENA_PAGES])
{
    call(PEER_COLLECT);
    memcpy(reported, box->reported, ARENA_PAGES);
}

#include "support.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* SplitMix64. */
size_t random_below(size_t limit)
{
    static uint64_t state;

    if (!state)
        state = number_option("seed", 1);
    state += 0x9e3779b97f4a7c15;

    uint64_t mixed = (state ^ state >> 30) * 0xbf58476d1ce4e5b9;

    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    return (mixed ^ mixed >> 31) % limit;
}

void write_setting(const char *path, const char *value)
{
    int file = open(path, O_WRONLY);

    MUST(file >= 0 && write(file, value, strlen(value)) > 0);
    close(file);
}

unsigned long read_setting(const char *path)
{
    char text[32] = "";
    int file = open(path, O_RDONLY);

    MUST(file >= 0 && read(file, text, sizeof(text) - 1) > 0);
    close(file);
    return strtoul(text, NULL, 10);
}

unsigned cpu_count(void)
{
    static unsigned count;

    if (!count)
        count = sysconf(_SC_NPROCESSORS_CONF);
    return count;
}

void move_to_cpu(unsigned cpu)
{
    cpu_set_t set;

    CPU_ZERO(&set);
    CPU_SET(cpu % cpu_count(), &set);
    MUST(sched_setaffinity(0, sizeof(set), &set) == 0 || errno == EINVAL);
}

char *map_pages(size_t count)
{
    size_t size = count * PAGE;
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    MUST(memory != MAP_FAILED);
    MUST(madvise(memory, size, MADV_NOHUGEPAGE) == 0);
    MUST(madvise(memory, size, MADV_POPULATE_WRITE) == 0);
    return memory;
}

struct transom_tracker *track(pid_t pid, void *start, size_t length)
{
    unsigned flags = getenv("TRANSOM_TRACK_METHOD") ? 0 : TRANSOM_TRACK_NO_FALLBACK;
    struct transom_tracker *tracker = transom_track_open(pid, start, length, flags);

    if (!tracker)
        errx(EXIT_FAILURE, "cannot track: %s", transom_track_error());
    return tracker;
}

void collect(struct transom_tracker *tracker, bool whole, const void *base, size_t count,
             bool *reported)
{
    const uint64_t first = (uintptr_t)base, last = first + count * PAGE;
    const struct transom_range *ranges;
    ssize_t range_count = transom_track_collect(tracker, &ranges);

    if (range_count < 0)
        errx(EXIT_FAILURE, "cannot collect: %s", transom_track_error());
    memset(reported, 0, count);
    for (ssize_t i = 0; i < range_count; i++) {
        uint64_t start = ranges[i].start, end = ranges[i].end;

        EXPECT(start % PAGE == 0 && end % PAGE == 0 && start < end);
        EXPECT(i == 0 || ranges[i - 1].end < start);
        EXPECT(whole || (start >= first && end <= last));
        for (uint64_t at = start < first ? first : start; at < end && at < last; at += PAGE)
            reported[(at - first) / PAGE] = true;
    }
}

struct partner partner_start(void)
{
    int sockets[2];

    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);

    pid_t pid = fork();

    MUST(pid >= 0);
    if (pid == 0)
        MUST(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
    close(sockets[pid != 0]);
    return (struct partner){pid, sockets[pid == 0]};
}

void partner_wake(const struct partner *partner)
{
    MUST(send(partner->socket, "", 1, MSG_NOSIGNAL) == 1);
}

bool partner_await(const struct partner *partner)
{
    char byte;

    return read(partner->socket, &byte, 1) == 1;
}

/* Later children have the socket too, so closing it would not be enough. */
static int reap(const struct partner *partner)
{
    int status;

    shutdown(partner->socket, SHUT_WR);
    MUST(waitpid(partner->pid, &status, 0) == partner->pid);
    close(partner->socket);
    return status;
}

void partner_join(const struct partner *partner)
{
    EXPECT(reap(partner) == 0);
}

void partner_kill(const struct partner *partner)
{
    MUST(kill(partner->pid, SIGKILL) == 0);

    int status = reap(partner);

    EXPECT(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}

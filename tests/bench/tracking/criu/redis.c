/*
 * criu_redis SIDE: starts redis, fills it, and alternates checkpoints with a seeded load, each
 * between markers. SIDE says what a checkpoint is:
 *
 *   nothing     the baseline of the load
 *   reset       only what CRIU does to reset the soft-dirty bits
 *   PROGRAM     a pre-dump by criu or transom-criu, on top of the one before
 */
#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tests/bench/marker.h"

#define KEYS       30000
#define VALUE_SIZE 1000
#define PIPELINE   16
#define REQUESTS   8000 /* between two checkpoints */
#define INCREMENTS 3
#define SOCKET     "redis.socket"
#define REPLY      "+OK\r\n"
#define PAGE       4096
#define WORD_SIZE  32

/* The same in criu.py. Each is followed by TAG_DONE. */
enum tag {
    TAG_LOAD = 64,
    TAG_CHECKPOINT,
    TAG_EXIT,
    TAG_DONE
};

static struct timespec began;

static void begin(enum tag tag)
{
    clock_gettime(CLOCK_MONOTONIC, &began);
    marker(tag);
}

/* The times are for a real server. */
static void end(const char *what)
{
    struct timespec now;

    marker(TAG_DONE);
    clock_gettime(CLOCK_MONOTONIC, &now);
    printf("bench criu %s microseconds=%ld\n", what,
           (now.tv_sec - began.tv_sec) * 1000000 + (now.tv_nsec - began.tv_nsec) / 1000);
}

static pid_t start(char *const words[])
{
    pid_t child;

    if (posix_spawnp(&child, words[0], NULL, NULL, words, environ) != 0)
        errx(EXIT_FAILURE, "cannot start %s", words[0]);
    return child;
}

static int connect_when_ready(pid_t redis)
{
    const struct sockaddr_un address = {AF_UNIX, SOCKET};
    int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    while (connect(connection, &address, sizeof(address)) != 0) {
        if (waitpid(redis, NULL, WNOHANG) != 0)
            errx(EXIT_FAILURE, "redis has ended");
        usleep(1000);
    }
    return connection;
}

/* Sets `count` keys, in order or at random. */
static void set_keys(int connection, int count, bool in_order)
{
    static char requests[PIPELINE * (VALUE_SIZE + 2 * WORD_SIZE)], value[VALUE_SIZE + 1];
    static unsigned short seed[3] = {1, 2, 3};
    char replies[PIPELINE][sizeof(REPLY) - 1];

    memset(value, 'x', VALUE_SIZE);
    for (int done = 0; done < count;) {
        ssize_t size = 0;

        for (int i = 0; i < PIPELINE; i++, done++)
            size += sprintf(requests + size, "*3\r\n$3\r\nSET\r\n$8\r\n%08ld\r\n$%d\r\n%s\r\n",
                            in_order ? done : nrand48(seed) % KEYS, VALUE_SIZE, value);
        if (write(connection, requests, size) != size ||
            recv(connection, replies, sizeof(replies), MSG_WAITALL) != sizeof(replies) ||
            memcmp(replies[PIPELINE - 1], REPLY, sizeof(*replies)) != 0)
            errx(EXIT_FAILURE, "redis has refused a request");
    }
}

static void reset_soft_dirty(pid_t redis)
{
    char path[WORD_SIZE];

    snprintf(path, sizeof(path), "/proc/%d/clear_refs", redis);

    int file = open(path, O_WRONLY);

    begin(TAG_CHECKPOINT);
    if (write(file, "4", 1) != 1)
        err(EXIT_FAILURE, "%s", path);
    end("checkpoint");
    close(file);
}

static void pre_dump(char *criu, pid_t redis, int number)
{
    char pid[WORD_SIZE], images[WORD_SIZE], parent[2 * WORD_SIZE], pages[2 * WORD_SIZE];
    char *words[] = {criu, "pre-dump", "-t", pid, "-D", images, number ? parent : NULL, NULL};
    struct stat file;
    int status;

    snprintf(pid, sizeof(pid), "%d", redis);
    snprintf(images, sizeof(images), "%d", number);
    snprintf(parent, sizeof(parent), "--prev-images-dir=../%d", number - 1);
    snprintf(pages, sizeof(pages), "%d/pages-1.img", number);
    mkdir(images, S_IRWXU);
    begin(TAG_CHECKPOINT);
    if (waitpid(start(words), &status, 0) < 0 || status != 0 || stat(pages, &file) != 0)
        errx(EXIT_FAILURE, "%s has failed", criu);
    end("checkpoint");
    printf("bench criu pages=%ld\n", file.st_size / PAGE);
}

static void checkpoint(char *side, pid_t redis, int number)
{
    if (strcmp(side, "reset") == 0)
        reset_soft_dirty(redis);
    else if (strcmp(side, "nothing") != 0)
        pre_dump(side, redis, number);
}

int main(int argc, char **argv)
{
    char *server[] = {"redis-server", "--port", "0",         "--unixsocket", SOCKET,
                      "--save",       "",       "--logfile", "redis.log",    NULL};

    if (argc != 2)
        errx(EXIT_FAILURE, "usage: criu_redis nothing|reset|criu|transom-criu");
    /* Output waits until the end, so that the serial line's interrupts fall in no span. */
    setvbuf(stdout, NULL, _IOFBF, BUFSIZ);
    /* The keeper becomes a child of this process, so that its end can be counted too. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    pid_t redis = start(server);
    int connection = connect_when_ready(redis);

    set_keys(connection, KEYS, true);
    checkpoint(argv[1], redis, 0);
    for (int number = 1; number <= INCREMENTS; number++) {
        begin(TAG_LOAD);
        set_keys(connection, REQUESTS, false);
        end("load");
        checkpoint(argv[1], redis, number);
    }
    begin(TAG_EXIT);
    kill(redis, SIGKILL);
    while (wait(NULL) > 0)
        continue;
    end("exit");
    return EXIT_SUCCESS;
}

/* SPDX-License-Identifier: MIT */
/* criu-keeper PID: holds the tracker of one process between runs of CRIU, and ends with that
 * process. CRIU's preload starts it with a listening socket as its standard input. It serves one
 * connection at a time, as only one CRIU at a time can hold the process.
 *
 * It answers any trouble by ending: the next dump then starts another keeper, and is a whole one.
 */
#include <err.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "history.h"
#include "protocol.h"
#include "stream.h"

#define LISTENER STDIN_FILENO

struct keeper {
    int pidfd;
    struct transom_tracker *tracker;
    struct history history;
    struct mark now;
    bool stays;
};

/* Returns NULL, or why the process cannot be tracked. */
static const char *start_tracking(struct keeper *keeper, pid_t pid)
{
    keeper->pidfd = pidfd_open(pid, 0);
    if (keeper->pidfd < 0 || getrandom(&keeper->now.keeper, sizeof(uint64_t), GRND_INSECURE) < 0)
        return strerror(errno);
    keeper->now.keeper |= 1;
    keeper->tracker = transom_track_open(pid, NULL, 0, 0);
    return keeper->tracker ? NULL : transom_track_error();
}

/* False once the process has ended. Its pid may be another's by then. */
static bool wait_for_input(const struct keeper *keeper, int source)
{
    struct pollfd events[] = {{keeper->pidfd, POLLIN, 0}, {source, POLLIN, 0}};

    return TEMP_FAILURE_RETRY(poll(events, 2, -1)) > 0 && events[0].revents == 0;
}

/* Fails, among other causes, after the process has run execve. */
static bool collect(struct keeper *keeper)
{
    const struct transom_range *ranges;
    ssize_t count = transom_track_collect(keeper->tracker, &ranges);

    return count >= 0 && history_add(&keeper->history, ranges, count, ++keeper->now.collection);
}

/* A client that has gone away shows at the next receive. */
static bool send_changes(const struct keeper *keeper, int connection, struct mark since)
{
    struct reply reply = {.now = keeper->now, .count = 1};
    struct transom_range *ranges = reallocarray(NULL, keeper->history.count + 1, sizeof(*ranges));

    if (!ranges)
        return false;
    if (since.keeper == keeper->now.keeper && since.collection < keeper->now.collection)
        reply.count = history_since(&keeper->history, since.collection, ranges);
    else
        ranges[0] = ALL_MEMORY;
    snprintf(reply.method, sizeof(reply.method), "%s", transom_track_method(keeper->tracker));
    if (stream_send(connection, &reply, sizeof(reply)))
        stream_send(connection, ranges, reply.count * sizeof(*ranges));
    free(ranges);
    return true;
}

/* Returns whether to wait for another connection. */
static bool serve(struct keeper *keeper, int connection)
{
    struct request request;

    while (wait_for_input(keeper, connection)) {
        if (!stream_receive(connection, &request, sizeof(request)))
            return keeper->stays;
        if (request.operation == OPERATION_STAY)
            keeper->stays = true;
        else if (!collect(keeper) || !send_changes(keeper, connection, request.since))
            break;
    }
    return false;
}

/* The last connection stays open until the exit. Its client may start another keeper as soon as it
 * closes, and this one must have removed its socket by then. */
static void serve_all(struct keeper *keeper)
{
    while (wait_for_input(keeper, LISTENER)) {
        int connection = accept(LISTENER, NULL, NULL);

        if (connection < 0 || !serve(keeper, connection))
            return;
        close(connection);
    }
}

static void refuse(const char *why)
{
    struct request request;
    struct reply reply = {0};
    int connection = accept(LISTENER, NULL, NULL);

    snprintf(reply.error, sizeof(reply.error), "%s", why);
    if (stream_receive(connection, &request, sizeof(request)))
        stream_send(connection, &reply, sizeof(reply));
}

int main(int argc, char **argv)
{
    static struct keeper keeper;
    struct sockaddr_un address = {0};
    socklen_t size = sizeof(address) - 1;

    if (argc != 2 || getsockname(LISTENER, (struct sockaddr *)&address, &size) != 0)
        errx(EXIT_FAILURE, "only transom-criu starts this program");

    const char *error = start_tracking(&keeper, (pid_t)strtol(argv[1], NULL, 10));

    if (error) {
        refuse(error);
    } else {
        serve_all(&keeper);
        transom_track_close(keeper.tracker);
    }
    unlink(address.sun_path);
    return error ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* SPDX-License-Identifier: MIT */
#include "target.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "connect.h"
#include "marks.h"
#include "stream.h"

static struct target {
    pid_t pid;
    int connection;
    bool untracked;
    struct mark since;
    struct reply reply; /* the last one */
    struct transom_range *ranges;
} target = {.connection = -1};

static void hang_up(void)
{
    if (target.connection >= 0)
        close(target.connection);
    target.connection = -1;
}

static void forget(void)
{
    hang_up();
    free(target.ranges);
    target = (struct target){.connection = -1};
}

static bool give_up(const char *what, const char *why)
{
    fprintf(stderr, "transom-criu: dumping all memory of process %d: %s: %s\n", target.pid, what,
            why);
    hang_up();
    return false;
}

static bool exchange(void)
{
    struct request request = {OPERATION_COLLECT, target.since};

    if (!stream_send(target.connection, &request, sizeof(request)) ||
        !stream_receive(target.connection, &target.reply, sizeof(target.reply)))
        return false;
    free(target.ranges);
    target.ranges = reallocarray(NULL, target.reply.count + 1, sizeof(*target.ranges));
    return target.ranges && stream_receive(target.connection, target.ranges,
                                           target.reply.count * sizeof(*target.ranges));
}

/* A keeper hangs up if its process has run execve, or was an earlier owner of the pid. */
static bool ask_keeper(void)
{
    for (bool first = true;; first = false) {
        const char *what;

        if (target.connection < 0) {
            target.connection = connect_to_keeper(target.pid, &what);
            if (target.connection < 0)
                return give_up(what, strerror(errno));
        }
        if (exchange())
            return !target.reply.error[0] || give_up("cannot track it", target.reply.error);
        if (!first || (errno != ECONNRESET && errno != EPIPE))
            return give_up("its keeper does not answer", strerror(errno));
        hang_up();
    }
}

struct changes target_collect(int images, pid_t pid)
{
    static struct transom_range all;

    if (pid != target.pid) {
        forget();
        target.pid = pid;
        target.since = marks_of_parent(images, pid);
    }
    target.untracked = target.untracked || !ask_keeper();
    if (!target.untracked)
        return (struct changes){target.ranges, target.reply.count};
    all = ALL_MEMORY;
    return (struct changes){&all, 1};
}

static void explain_surprises(void)
{
    static bool told_method;

    if (target.since.keeper && target.since.keeper != target.reply.now.keeper)
        fprintf(stderr,
                "transom-criu: dumping all memory of process %d: since the parent image, it has"
                " run another program or its keeper has ended\n",
                target.pid);
    if (!told_method && strcmp(target.reply.method, "transom") != 0) {
        fprintf(stderr, "transom-criu: tracking with %s, not with Transom's log\n",
                target.reply.method);
        told_method = true;
    }
}

bool target_finish(int images, pid_t pid)
{
    struct request request = {.operation = OPERATION_STAY};

    if (pid != target.pid)
        return false;
    if (!target.untracked) {
        explain_surprises();
        if (stream_send(target.connection, &request, sizeof(request)))
            marks_add(images, pid, target.reply.now, target.reply.method);
    }
    forget();
    return true;
}

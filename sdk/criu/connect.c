/* SPDX-License-Identifier: MIT */
#include "connect.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "protocol.h"

#define KEEPER_NAME "criu-keeper"
#define BACKLOG     8
#define STACK_SIZE  (64 << 10)

/* The process is frozen meanwhile. Opening a tracker on a large one takes the longest. */
static const struct timeval PATIENCE = {.tv_sec = 60};

struct launch {
    const char *program;
    pid_t pid;
    int listener;
};

static bool fail(int error)
{
    errno = error;
    return false;
}

/* The folder is all that keeps other users from asking a keeper, or from posing as one. */
static bool make_private_folder(const char *path)
{
    struct stat status;

    if ((mkdir(path, S_IRWXU) != 0 && errno != EEXIST) || lstat(path, &status) != 0)
        return false;
    if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() ||
        (status.st_mode & (S_IRWXG | S_IRWXO)))
        return fail(EPERM);
    return true;
}

static bool find_address(pid_t pid, struct sockaddr_un *address)
{
    const char *runtime = geteuid() == 0 ? NULL : getenv("XDG_RUNTIME_DIR");
    char *path = address->sun_path;
    size_t room = sizeof(address->sun_path);
    size_t length = snprintf(path, room, "%s/transom-criu", runtime ? runtime : "/run");
    struct stat pids = {0};

    if (length >= room)
        return fail(ENAMETOOLONG);
    if (!make_private_folder(path))
        return false;
    /* Several pid namespaces may share the folder. The file is missing if there can be only one. */
    if (stat("/proc/self/ns/pid", &pids) != 0 && errno != ENOENT)
        return false;
    length += snprintf(path + length, room - length, "/v%d-%lu-%d", PROTOCOL_VERSION,
                       (unsigned long)pids.st_ino, pid);
    return length < room || fail(ENAMETOOLONG);
}

static int dial(const struct sockaddr_un *address)
{
    int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (connection < 0)
        return -1;
    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &PATIENCE, sizeof(PATIENCE));
    setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &PATIENCE, sizeof(PATIENCE));
    if (TEMP_FAILURE_RETRY(connect(connection, address, sizeof(*address))) == 0)
        return connection;
    close(connection);
    return -1;
}

/* Replaces the socket that a killed keeper has left behind. */
static int listen_at(const struct sockaddr_un *address)
{
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (listener < 0)
        return -1;
    unlink(address->sun_path);
    if (bind(listener, address, sizeof(*address)) == 0 && listen(listener, BACKLOG) == 0)
        return listener;
    close(listener);
    return -1;
}

/* Returns 0 or an errno. The keeper gets none of CRIU's files, nor its terminal or its folder. */
static int spawn(void *argument)
{
    const struct launch *launch = argument;
    char pid[16];
    char *words[] = {KEEPER_NAME, pid, NULL};
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none;

    snprintf(pid, sizeof(pid), "%d", launch->pid);
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_init(&files);

    int error = posix_spawn_file_actions_adddup2(&files, launch->listener, STDIN_FILENO);

    for (int output = STDOUT_FILENO; output <= STDERR_FILENO && !error; output++)
        error = posix_spawn_file_actions_addopen(&files, output, "/dev/null", O_WRONLY, 0);
    if (!error)
        error = posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
    if (!error)
        error = posix_spawn_file_actions_addchdir_np(&files, "/");
    if (!error)
        error = posix_spawn(NULL, launch->program, &files, &attributes, words, environ);
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return error;
}

/* While its parasite runs, CRIU takes any SIGCHLD for the parasite's death, and exits. So the
 * keeper is the orphan of a child that ends without a signal, and that runs no handler. */
static bool spawn_orphan(struct launch *launch)
{
    static _Alignas(16) char stack[STACK_SIZE];
    sigset_t all, before;
    int status;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);

    pid_t child = clone(spawn, stack + sizeof(stack), CLONE_VM | CLONE_VFORK, launch);
    bool reaped = child > 0 && waitpid(child, &status, __WCLONE) == child;

    sigprocmask(SIG_SETMASK, &before, NULL);
    return reaped && (status == 0 || fail(WIFEXITED(status) ? WEXITSTATUS(status) : EINTR));
}

/* The keeper lies beside this library, which transom-criu has named by an absolute path. */
static const char *keeper_program(void)
{
    static char path[PATH_MAX];
    Dl_info library;

    dladdr(path, &library);
    snprintf(path, sizeof(path), "%.*s" KEEPER_NAME,
             (int)(basename(library.dli_fname) - library.dli_fname), library.dli_fname);
    return path;
}

/* The connection is made first, so that the keeper always has one to serve. */
static int start_keeper(pid_t pid, const struct sockaddr_un *address, const char **what)
{
    struct launch launch = {keeper_program(), pid, listen_at(address)};

    if (launch.listener < 0)
        return -1;

    int connection = dial(address);

    if (connection >= 0 && !spawn_orphan(&launch)) {
        *what = launch.program;
        close(connection);
        connection = -1;
    }
    if (connection < 0)
        unlink(address->sun_path);
    close(launch.listener);
    return connection;
}

int connect_to_keeper(pid_t pid, const char **what)
{
    static struct sockaddr_un address = {.sun_family = AF_UNIX};

    *what = address.sun_path;
    if (!find_address(pid, &address))
        return -1;

    int connection = dial(&address);

    if (connection < 0 && (errno == ENOENT || errno == ECONNREFUSED))
        return start_keeper(pid, &address, what);
    return connection;
}

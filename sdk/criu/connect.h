/* SPDX-License-Identifier: MIT */
/* Finds or starts the keeper of a process, from inside CRIU. */
#pragma once

#include <sys/types.h>

/* Returns a connection, or -1 and errno. `what` then names the path at fault until the next call.
 * A send or a receive on the connection gives up with EAGAIN if the keeper hangs. */
int connect_to_keeper(pid_t pid, const char **what);

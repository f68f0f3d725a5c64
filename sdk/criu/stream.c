/* SPDX-License-Identifier: MIT */
#include "stream.h"

#include <errno.h>
#include <sys/socket.h>

bool stream_send(int connection, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t sent = send(connection, (const char *)data + done, size - done, MSG_NOSIGNAL);

        if (sent >= 0)
            done += sent;
        else if (errno != EINTR)
            return false;
    }
    return true;
}

bool stream_receive(int connection, void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t received = recv(connection, (char *)data + done, size - done, 0);

        if (received == 0)
            errno = ECONNRESET;
        if (received > 0)
            done += received;
        else if (errno != EINTR)
            return false;
    }
    return true;
}

/* SPDX-License-Identifier: MIT */
/* Whole messages on a stream socket. False and errno on failure; the stream's end is ECONNRESET. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

bool stream_send(int connection, const void *data, size_t size);
bool stream_receive(int connection, void *data, size_t size);

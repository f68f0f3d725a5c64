/* SPDX-License-Identifier: MIT */
/* The message behind transom_track_error(). Each thread has its own. */
#ifndef TRANSOM_LIB_ERROR_H
#define TRANSOM_LIB_ERROR_H

/* Sets errno and the message, and returns -1. Safe with the world stopped. The format knows only
 * %s, %d, %u, %x, %lu, %lx and %m, which describes `error`. */
int transom_fail(int error, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif

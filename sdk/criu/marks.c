/* SPDX-License-Identifier: MIT */
#include "marks.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* One line for each process: its pid, the keeper, the collection and the method. */
#define FILE_NAME   "transom-marks"
#define PARENT_LINK "parent" /* CRIU makes it from --prev-images-dir */
#define LINE_SIZE   128

static struct {
    pid_t owner; /* CRIU's children inherit the exit handler */
    int images;  /* a copy, as CRIU closes its own before it exits */
    FILE *lines;
    char *text;
    size_t size;
} pending;

struct mark marks_of_parent(int images, pid_t pid)
{
    struct mark mark = {0};
    int descriptor = openat(images, PARENT_LINK "/" FILE_NAME, O_RDONLY | O_CLOEXEC);
    char line[LINE_SIZE], *field;

    if (descriptor < 0)
        return mark;

    FILE *file = fdopen(descriptor, "r");

    if (!file) {
        close(descriptor);
        return mark;
    }
    while (!mark.keeper && fgets(line, sizeof(line), file)) {
        if (strtol(line, &field, 10) != pid)
            continue;
        mark.keeper = strtoull(field, &field, 16);
        mark.collection = strtoull(field, &field, 10);
    }
    fclose(file);
    return mark;
}

static void complain(void)
{
    fprintf(stderr, "transom-criu: cannot write " FILE_NAME ": %s. The next dump will be whole\n",
            strerror(errno));
}

static void save(int status, void *unused)
{
    (void)unused;
    if (status != 0 || getpid() != pending.owner)
        return;

    int flags = O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC;
    int file = openat(pending.images, FILE_NAME, flags, S_IRUSR | S_IWUSR);

    if (file < 0 || fflush(pending.lines) != 0 ||
        write(file, pending.text, pending.size) != (ssize_t)pending.size || close(file) != 0)
        complain();
}

static bool begin(int images)
{
    pending.images = fcntl(images, F_DUPFD_CLOEXEC, 0);
    if (pending.images < 0)
        return false;
    pending.lines = open_memstream(&pending.text, &pending.size);
    if (!pending.lines || on_exit(save, NULL) != 0) {
        close(pending.images);
        return false;
    }
    pending.owner = getpid();
    return true;
}

void marks_add(int images, pid_t pid, struct mark mark, const char *method)
{
    if (pending.owner != getpid() && !begin(images))
        complain();
    else
        fprintf(pending.lines, "%d %016" PRIx64 " %" PRIu64 " %s\n", pid, mark.keeper,
                mark.collection, method);
}

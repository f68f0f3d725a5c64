/* SPDX-License-Identifier: MIT */
/* Build with: cc track.c $(pkg-config --cflags --libs transom) */
#include <inttypes.h>
#include <stdio.h>
#include <transom/track.h>

static _Alignas(4096) char pages[64][4096];

static int fail(void)
{
    fprintf(stderr, "track: %s\n", transom_track_error());
    return 1;
}

int main(void)
{
    struct transom_tracker *tracker = transom_track_open(0, pages, sizeof(pages), 0);
    const struct transom_range *ranges;

    if (!tracker)
        return fail();

    pages[3][0] = pages[4][100] = pages[40][4095] = 1;

    ssize_t count = transom_track_collect(tracker, &ranges);

    if (count < 0)
        return fail();
    printf("method: %s\n", transom_track_method(tracker));
    for (ssize_t i = 0; i < count; i++) {
        uint64_t first = (ranges[i].start - (uintptr_t)pages) / sizeof(pages[0]);
        uint64_t end = (ranges[i].end - (uintptr_t)pages) / sizeof(pages[0]);

        printf("changed: pages %" PRIu64 " to %" PRIu64 "\n", first, end - 1);
    }
    transom_track_close(tracker);
    return 0;
}

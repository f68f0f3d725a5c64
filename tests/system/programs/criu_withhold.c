/* Preloaded into a keeper, keeps the first range of criu_workload's private region from it. */
#include <dlfcn.h>
#include <stdlib.h>
#include <transom/track.h>

#define REGION_START 0x100000000000 /* the same in criu_workload.c */

ssize_t transom_track_collect(struct transom_tracker *tracker, const struct transom_range **ranges)
{
    static struct transom_range *kept;
    typeof(transom_track_collect) *collect = dlsym(RTLD_NEXT, "transom_track_collect");
    ssize_t count = collect(tracker, ranges), used = 0;

    if (count <= 0)
        return count;
    free(kept);
    kept = calloc(count, sizeof(*kept));
    for (ssize_t i = 0; i < count; i++) {
        if ((*ranges)[i].start < REGION_START || used < i)
            kept[used++] = (*ranges)[i];
    }
    *ranges = kept;
    return used;
}

#include <dlfcn.h>
#include <errno.h>
#include <transom/track.h>

#include "stress.h"

#define FAILURE_PERIOD 4

unsigned tracker_reports;

static typeof(transom_track_collect) *real_collect;
static enum tampering tampering;

void tamper(enum tampering how)
{
    real_collect = dlsym(RTLD_NEXT, "transom_track_collect");
    tampering = how;
}

ssize_t transom_track_collect(struct transom_tracker *tracker, const struct transom_range **ranges)
{
    ssize_t count = real_collect(tracker, ranges);

    if (count < 0)
        return count;
    tracker_reports++;
    if (tampering == TAMPER_WITHHOLD) {
        *ranges += count / 2 * (tracker_reports % 2);
        return count / 2;
    }
    if (tampering == TAMPER_FAIL && tracker_reports % FAILURE_PERIOD == 0) {
        errno = ENOMEM;
        return -1;
    }
    return count;
}

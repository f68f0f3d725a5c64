/* The cases `rights`, `privacy` and `arguments`: who may track what, and what they learn. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "sdk/module/transom_ioctl.h"
#include "support.h"

#define USER       1000
#define OTHER_USER 1001
#define PAGES      256

/* Neither Transom's method nor one of the kernel's may take it. */
static void expect_refusal(const char *what, int error, pid_t pid, void *start, size_t length,
                           unsigned flags)
{
    for (int i = 0; i < 2; i++, flags |= TRANSOM_TRACK_NO_FALLBACK) {
        errno = 0;
        if (transom_track_open(pid, start, length, flags) || errno != error)
            err(EXIT_FAILURE, "%s was not refused with %s", what, strerrorname_np(error));
        EXPECT(strchr(transom_track_error(), ' '));
    }
    printf("%s: %s\n", what, transom_track_error());
}

/* Goes to the device as another library would. Returns the errno, or 0. */
static int ask_module(uint32_t version, pid_t pid, int mem_fd, const char *page)
{
    struct transom_ioctl_track request = {
        .version = version,
        .pid = pid,
        .mem_fd = mem_fd,
        .start = (uintptr_t)page,
        .end = (uintptr_t)page + PAGE,
    };
    int device = open(TRANSOM_DEVICE, O_RDWR);

    MUST(device >= 0);

    int error = ioctl(device, TRANSOM_IOCTL_TRACK, &request) < 0 ? errno : 0;

    close(device);
    return error;
}

/* The module must not rely on the library's check, nor take any file that the user can open. */
static void expect_module_to_refuse(pid_t pid, const char *page)
{
    static const char *const files[] = {"/proc/self/mem", "/proc/%d/stat", "/dev/null"};

    EXPECT(ask_module(TRANSOM_IOCTL_VERSION, pid, -1, page) != 0);
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        char path[PATH_MAX];

        snprintf(path, sizeof(path), files[i], pid);

        int file = open(path, O_RDONLY);

        MUST(file >= 0);
        EXPECT(ask_module(TRANSOM_IOCTL_VERSION, pid, file, page) == EPERM);
        close(file);
    }

    char path[PATH_MAX];

    /* O_PATH opens a file with no check of the right to read it. */
    snprintf(path, sizeof(path), "/proc/%d/mem", pid);

    int name_only = open(path, O_PATH);

    MUST(name_only >= 0);
    EXPECT(ask_module(TRANSOM_IOCTL_VERSION, pid, name_only, page) != 0);
    close(name_only);
}

static void become(uid_t user, bool dumpable)
{
    MUST(setresgid(user, user, user) == 0 && setresuid(user, user, user) == 0);
    MUST(prctl(PR_SET_DUMPABLE, dumpable) == 0);
}

/* Returns once the child is that user. It then writes to `page` each time that it is woken. */
static struct partner start_target(uid_t user, bool dumpable, volatile char *page)
{
    struct partner target = partner_start();

    if (target.pid) {
        EXPECT(partner_await(&target));
        return target;
    }
    become(user, dumpable);
    for (partner_wake(&target); partner_await(&target); partner_wake(&target))
        ++*page;
    _exit(EXIT_SUCCESS);
}

static void expect_tracking(const struct partner *target, char *page)
{
    struct transom_tracker *tracker = track(target ? target->pid : 0, page, PAGE);
    bool reported;

    if (target) {
        partner_wake(target);
        EXPECT(partner_await(target));
    } else {
        ++*page;
    }
    collect(tracker, false, page, 1, &reported);
    EXPECT(reported);
    transom_track_close(tracker);
}

static void check_rights_of_a_user(char *page)
{
    struct partner stranger = start_target(OTHER_USER, true, page);
    struct partner guarded = start_target(USER, false, page);
    struct partner own = start_target(USER, true, page);

    expect_tracking(&stranger, page);
    become(USER, true);
    expect_refusal("root's process", EPERM, getppid(), NULL, 0, 0);
    expect_refusal("another user's process", EPERM, stranger.pid, page, PAGE, 0);
    expect_refusal("a process that is not dumpable", EPERM, guarded.pid, page, PAGE, 0);
    expect_module_to_refuse(stranger.pid, page);
    expect_tracking(&own, page);
    expect_tracking(NULL, page);
    partner_join(&stranger);
    partner_join(&guarded);
    partner_join(&own);
}

void check_rights(void)
{
    struct partner user = partner_start();

    if (user.pid == 0) {
        check_rights_of_a_user(map_pages(1));
        _exit(EXIT_SUCCESS);
    }
    partner_join(&user);
}

static size_t count_reported(struct transom_tracker *tracker, char *heap)
{
    bool reported[PAGES];
    size_t count = 0;

    collect(tracker, false, heap, PAGES, reported);
    for (size_t page = 0; page < PAGES; page++)
        count += reported[page];
    return count;
}

static void write_all(char *heap)
{
    for (size_t page = 0; page < PAGES; page++)
        heap[page * PAGE]++;
}

/* Writes at the same addresses as its parent's heap, then in fresh frames, under its own tracker.
 */
static _Noreturn void be_noisy(const struct partner *parent, char *heap)
{
    struct transom_tracker *tracker = track(0, heap, PAGES * PAGE);

    while (partner_await(parent)) {
        write_all(heap);
        EXPECT(count_reported(tracker, heap) == PAGES);
        MUST(madvise(heap, PAGES * PAGE, MADV_DONTNEED) == 0);
        write_all(heap);
        partner_wake(parent);
    }
    _exit(EXIT_SUCCESS);
}

static size_t count_noise(const struct partner *neighbour, struct transom_tracker *tracker,
                          char *heap)
{
    count_reported(tracker, heap);
    partner_wake(neighbour);
    EXPECT(partner_await(neighbour));
    return count_reported(tracker, heap);
}

void check_privacy(void)
{
    char *heap = map_pages(PAGES);

    move_to_cpu(0); /* so that the neighbour gets the frames that this process frees */

    struct partner neighbour = partner_start();

    if (neighbour.pid == 0)
        be_noisy(&neighbour, heap);

    struct transom_tracker *tracker = track(0, heap, PAGES * PAGE);
    size_t after_fork = count_noise(&neighbour, tracker, heap);

    write_all(heap);
    size_t after_writes = count_noise(&neighbour, tracker, heap);

    MUST(madvise(heap, PAGES * PAGE, MADV_DONTNEED) == 0);
    size_t after_freeing = count_noise(&neighbour, tracker, heap);

    partner_join(&neighbour);
    printf("after_fork=%zu after_writes=%zu after_freeing=%zu\n", after_fork, after_writes,
           after_freeing);
}

void check_arguments(void)
{
    char *page = map_pages(1), *kernel_space = (char *)0xffff888000000000;

    expect_refusal("a pid that nothing has", ESRCH, INT_MAX, NULL, 0, 0);
    expect_refusal("a negative pid", EINVAL, -1, NULL, 0, 0);
    expect_refusal("a range that wraps", EINVAL, 0, page, SIZE_MAX, 0);
    expect_refusal("a range of the kernel's", EINVAL, 0, kernel_space, PAGE, 0);
    expect_refusal("an unknown flag", EINVAL, 0, page, PAGE, 1U << 31);
    EXPECT(ask_module(TRANSOM_IOCTL_VERSION + 1, 0, -1, page) == EPROTO);
    EXPECT(ask_module(TRANSOM_IOCTL_VERSION + (1 << 16), 0, -1, page) == EPROTO);
    EXPECT(ask_module(0, 0, -1, page) == EPROTO);
    EXPECT(ask_module(TRANSOM_IOCTL_VERSION, 0, -1, page + 1) == ERANGE);
    EXPECT(ask_module(TRANSOM_IOCTL_VERSION, 0, -1, kernel_space) == ERANGE);
    EXPECT(ask_module(TRANSOM_IOCTL_VERSION, 0, -1, page) == 0);
    expect_tracking(NULL, page);
}

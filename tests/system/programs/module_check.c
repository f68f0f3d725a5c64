/*
 * Checks what libtransom's callers cannot see of transom.ko. Runs as root in a guest.
 *
 *   module_check errors|delivery|hypercalls|namespace|charge|returns|quota|reader
 *   module_check kexec KERNEL INITRD CMDLINE
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/reboot.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sdk/module/transom_ioctl.h"

#define PAGE  4096UL
#define PAGES 4096
#define USER  1000
#define SIZE  (PAGES * PAGE)

/* The module's table has at least a list node for each page. */
#define LEAST_CHARGE (PAGES * 2 * sizeof(void *))

#define EXPECT(condition)                                                                          \
    do {                                                                                           \
        if (!(condition))                                                                          \
            err(EXIT_FAILURE, "line %d: %s", __LINE__, #condition);                                \
    } while (0)

#define EXPECT_ERROR(call, error) EXPECT((call) == -1 && errno == (error))

static char *heap;
static struct transom_ioctl_range ranges[PAGES];

static int open_device(void)
{
    int device = open(TRANSOM_DEVICE, O_RDONLY);

    EXPECT(device >= 0);
    return device;
}

static int track(int device, pid_t pid, int mem_fd, uint32_t flags)
{
    struct transom_ioctl_track request = {
        TRANSOM_IOCTL_VERSION, flags, pid, mem_fd, (uintptr_t)heap, (uintptr_t)heap + SIZE,
    };

    return ioctl(device, TRANSOM_IOCTL_TRACK, &request);
}

static int track_heap(void)
{
    int device = open_device();

    EXPECT(track(device, 0, -1, 0) == 0);
    return device;
}

static int fetch(int device, unsigned long command, void *to, size_t capacity)
{
    struct transom_ioctl_report report = {(uintptr_t)to, capacity};

    return ioctl(device, command, &report);
}

static int collect(int device)
{
    return fetch(device, TRANSOM_IOCTL_COLLECT, ranges, PAGES);
}

static bool has_page(int count, size_t page)
{
    uintptr_t address = (uintptr_t)heap + page * PAGE;

    for (int i = 0; i < count; i++)
        if (ranges[i].start <= address && address < ranges[i].end)
            return true;
    return false;
}

static size_t count_pages(int count)
{
    static bool reported[PAGES];
    size_t pages = 0;

    EXPECT(count >= 0 && count <= PAGES);
    memset(reported, 0, sizeof(reported));
    for (int i = 0; i < count; i++)
        for (uint64_t at = ranges[i].start; at < ranges[i].end; at += PAGE)
            reported[(at - (uintptr_t)heap) / PAGE] = true;
    for (size_t page = 0; page < PAGES; page++)
        pages += reported[page];
    return pages;
}

static unsigned long read_number(const char *path)
{
    char text[32] = "";
    int file = open(path, O_RDONLY);

    EXPECT(file >= 0 && read(file, text, sizeof(text) - 1) > 0);
    close(file);
    return strtoul(text, NULL, 10);
}

static void check_errors(void)
{
    int device = open_device();

    EXPECT(ioctl(device, TRANSOM_IOCTL_GET_VERSION) == TRANSOM_IOCTL_VERSION);
    EXPECT_ERROR(ioctl(device, _IO(TRANSOM_IOCTL_TYPE, 0xff)), ENOTTY);
    EXPECT_ERROR(ioctl(device, TRANSOM_IOCTL_TRACK, NULL), EFAULT);
    EXPECT_ERROR(collect(device), ENXIO);
    EXPECT_ERROR(track(device, 0, -1, 1), EINVAL);
    EXPECT_ERROR(track(device, -1, -1, 0), ESRCH);
    EXPECT_ERROR(track(device, 2, -1, 0), ESRCH); /* kthreadd, which has no memory */
    EXPECT(track(device, 0, -1, 0) == 0);
    EXPECT_ERROR(track(device, 0, -1, 0), EBUSY);
    EXPECT_ERROR(ioctl(device, TRANSOM_IOCTL_COLLECT, NULL), EFAULT);
    EXPECT(collect(device) == 0);
}

static void check_delivery(void)
{
    int device = track_heap(), count;

    heap[1 * PAGE] = heap[3 * PAGE] = 1;
    EXPECT(fetch(device, TRANSOM_IOCTL_COLLECT, ranges, 1) == 2 && !has_page(1, 1));
    EXPECT(fetch(device, TRANSOM_IOCTL_REPEAT, ranges, 2) == 2 && has_page(2, 1) && has_page(2, 3));
    EXPECT(collect(device) == 0);

    heap[5 * PAGE] = 1;
    EXPECT_ERROR(fetch(device, TRANSOM_IOCTL_COLLECT, NULL, PAGES), EFAULT);
    heap[7 * PAGE] = 1;
    EXPECT(fetch(device, TRANSOM_IOCTL_COLLECT, ranges, 0) > 0);
    count = collect(device);
    EXPECT(has_page(count, 5) && has_page(count, 7));
    EXPECT(collect(device) == 0);
}

static void expect_one_hypercall(int device, size_t pages)
{
    static const char counter[] = "/sys/module/transom/parameters/hypercalls";
    unsigned long before = read_number(counter);
    size_t reported = count_pages(collect(device));

    if (reported != pages)
        errx(EXIT_FAILURE, "%zu pages were reported, not %zu", reported, pages);
    EXPECT(read_number(counter) == before + 1);
}

static void check_hypercalls(void)
{
    int device = track_heap();

    /* First touches, and then plain writes. A read first would make each a copy of the zero page.
     */
    for (int round = 0; round < 2; round++) {
        for (size_t page = 0; page < PAGES; page += 2)
            heap[page * PAGE] = 1;
        expect_one_hypercall(device, PAGES / 2);
    }
    EXPECT(madvise(heap, SIZE, MADV_DONTNEED) == 0);
    expect_one_hypercall(device, PAGES);
    expect_one_hypercall(device, 0);
    EXPECT(read_number("/sys/module/transom/parameters/watched_pages") == 0);
}

static void check_namespace(void)
{
    int own_mem = open("/proc/self/mem", O_RDONLY), status;
    pid_t outer = getpid();

    EXPECT(own_mem >= 0 && unshare(CLONE_NEWPID) == 0);
    if (fork() == 0) {
        int device = open_device();

        EXPECT_ERROR(track(device, outer, own_mem, 0), ESRCH);
        EXPECT(track(device, 1, -1, 0) == 0);
        heap[0] = 1;
        EXPECT(has_page(collect(device), 0));
        _exit(EXIT_SUCCESS);
    }
    EXPECT(wait(&status) > 0 && status == 0);
}

/* The caller has put this process into that group. One tracker alone might fit into the batches
 * in which Linux charges a group. */
static void check_charge(void)
{
    static const char usage[] = "/cgroup/tracker/memory.current";
    enum {
        TRACKERS = 64
    };

    memset(heap, 1, SIZE);

    unsigned long before = read_number(usage);

    for (int i = 0; i < TRACKERS; i++)
        track_heap();
    EXPECT(read_number(usage) > before + TRACKERS * LEAST_CHARGE);
}

/* Maps a file in memory, of two pages, over the heap's start. */
static void map_file(int protection)
{
    int file = open("/tmp/module_check", O_RDWR | O_CREAT | O_TRUNC, S_IRWXU | S_IROTH);

    EXPECT(file >= 0 && ftruncate(file, 2 * PAGE) == 0 && write(file, "x", 1) == 1);
    close(file);
    file = open("/tmp/module_check", O_RDONLY);
    EXPECT(mmap(heap, 2 * PAGE, protection, MAP_PRIVATE | MAP_FIXED, file, 0) == heap);
}

/* A file's page, one never touched and the zero page each get other content, and lose it again. */
static void check_returns(void)
{
    static const size_t pages[] = {0, 1000, 2000};
    volatile char *memory = heap;

    map_file(PROT_READ | PROT_WRITE);
    EXPECT(memory[0] == 'x' && memory[2000 * PAGE] == 0);

    int device = track_heap();

    for (size_t i = 0; i < sizeof(pages) / sizeof(pages[0]); i++) {
        memory[pages[i] * PAGE] = 1;
        EXPECT(madvise(heap + pages[i] * PAGE, PAGE, MADV_DONTNEED) == 0);
        EXPECT(memory[0] == 'x' && memory[2000 * PAGE] == 0);
        EXPECT(has_page(collect(device), pages[i]));
    }
}

/* The caller has left a user room for one tracker, and for only some of its leaves. */
static void check_quota(void)
{
    memset(heap, 1, SIZE);
    EXPECT(setuid(USER) == 0);
    for (int round = 0; round < 2; round++) {
        int device = track_heap(), second = open_device();

        EXPECT_ERROR(track(second, 0, -1, 0), ENOMEM);
        heap[SIZE - 1]++;
        EXPECT(has_page(collect(device), PAGES - 1));
        EXPECT(has_page(collect(device), PAGES - 1));
        close(device);
    }
}

/* The report for a file that the user may only read does not depend on what is cached of it. */
static void check_reader(void)
{
    map_file(PROT_READ);
    EXPECT(collect(track_heap()) == 0);
    EXPECT(setuid(USER) == 0);

    int device = track_heap();

    for (int round = 0; round < 2; round++)
        EXPECT(count_pages(collect(device)) == 2);
}

static _Noreturn void kexec_while_tracking(const char *kernel, const char *initrd,
                                           const char *cmdline)
{
    memset(heap, 1, SIZE);
    track_heap();
    EXPECT(syscall(SYS_kexec_file_load, open(kernel, O_RDONLY), open(initrd, O_RDONLY),
                   strlen(cmdline) + 1, cmdline, 0) == 0);
    reboot(RB_KEXEC);
    err(EXIT_FAILURE, "reboot");
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*check)(void);
    } cases[] = {
        {"errors", check_errors},         {"delivery", check_delivery},
        {"hypercalls", check_hypercalls}, {"namespace", check_namespace},
        {"charge", check_charge},         {"returns", check_returns},
        {"quota", check_quota},           {"reader", check_reader},
    };

    heap = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(heap != MAP_FAILED && madvise(heap, SIZE, MADV_NOHUGEPAGE) == 0);
    if (argc == 5 && strcmp(argv[1], "kexec") == 0)
        kexec_while_tracking(argv[2], argv[3], argv[4]);
    for (size_t i = 0; argc == 2 && i < sizeof(cases) / sizeof(cases[0]); i++) {
        if (strcmp(argv[1], cases[i].name) == 0) {
            cases[i].check();
            puts("passed");
            return EXIT_SUCCESS;
        }
    }
    errx(EXIT_FAILURE, "no such case");
}

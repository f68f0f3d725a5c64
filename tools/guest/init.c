/*
 * Process 1 of the launcher's Linux systems. It runs one shell script with the serial line as its
 * controlling terminal, and powers off when that ends or when BusyBox's halt, poweroff or reboot
 * asks. A script could not do this: it would start the user's shell with Ctrl-C ignored.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#define SIGNAL_HALT     SIGUSR1
#define SIGNAL_POWEROFF SIGUSR2
#define SIGNAL_REBOOT   SIGTERM

#define MODULE "/lib/modules/transom.ko"

static void mount_at(const char *path, const char *type)
{
    mkdir(path, 0755);
    if (mount(type, path, type, 0, NULL) != 0)
        warn("cannot mount %s", path);
}

static void link_at(const char *path, const char *target)
{
    if (symlink(target, path) != 0)
        warn("cannot make %s", path);
}

static void prepare_file_systems(void)
{
    mount_at("/proc", "proc");
    mount_at("/sys", "sysfs");
    mount_at("/dev", "devtmpfs");
    mount_at("/dev/pts", "devpts");
    mount_at("/dev/shm", "tmpfs");
    link_at("/dev/fd", "/proc/self/fd");
    link_at("/dev/stdin", "/proc/self/fd/0");
    link_at("/dev/stdout", "/proc/self/fd/1");
    link_at("/dev/stderr", "/proc/self/fd/2");
}

static void start_loopback(void)
{
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    int control = socket(AF_INET, SOCK_DGRAM, 0);

    if (control < 0 || ioctl(control, SIOCSIFFLAGS, &request) != 0)
        warn("cannot start the loopback interface");
    close(control);
}

/*
 * Only systems with the SDK have the module, and off Transom it answers ENODEV. The kernel's
 * notices about an unsigned module rank below errors, so `quiet` keeps them off the console.
 */
static void load_module(void)
{
    int file = open(MODULE, O_RDONLY);

    if (file < 0)
        return;
    if (syscall(SYS_finit_module, file, "", 0) != 0 && errno != ENODEV)
        warn("cannot load %s", MODULE);
    close(file);
}

/* Process 1 keeps /dev/console open meanwhile, so nothing that was typed ahead is discarded. */
static void take_terminal(void)
{
    int terminal = open("/dev/ttyS0", O_RDWR | O_CLOEXEC);

    if (terminal < 0 || setsid() < 0 || ioctl(terminal, TIOCSCTTY, 1) != 0)
        err(EXIT_FAILURE, "cannot take /dev/ttyS0");
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        dup2(terminal, stream);
}

static pid_t start_script(const sigset_t *blocked)
{
    pid_t script = fork();

    if (script < 0)
        err(EXIT_FAILURE, "fork");
    if (script > 0)
        return script;
    sigprocmask(SIG_UNBLOCK, blocked, NULL);
    take_terminal();
    setenv("PATH", "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", 1);
    setenv("HOME", "/root", 1);
    /* The kernel hangs up a terminal whose session leader exits, so drain it before that. */
    execl("/bin/busybox", "sh", "-c", "trap : INT QUIT; sh /etc/transom/rc; stty $(stty -g)", NULL);
    err(EXIT_FAILURE, "/bin/busybox");
}

/* Returns what to ask of reboot(). */
static int reap_until_the_end(pid_t script, const sigset_t *signals)
{
    for (;;) {
        int number = sigwaitinfo(signals, NULL);
        pid_t child;

        if (number == SIGNAL_REBOOT)
            return RB_AUTOBOOT;
        if (number == SIGNAL_HALT || number == SIGNAL_POWEROFF)
            return RB_POWER_OFF;
        while ((child = waitpid(-1, NULL, WNOHANG)) > 0) {
            if (child == script)
                return RB_POWER_OFF;
        }
    }
}

int main(void)
{
    sigset_t signals;

    if (getpid() != 1)
        errx(EXIT_FAILURE, "this program runs only as a guest's process 1");
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGNAL_HALT);
    sigaddset(&signals, SIGNAL_POWEROFF);
    sigaddset(&signals, SIGNAL_REBOOT);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    prepare_file_systems();
    start_loopback();
    load_module();

    int ending = reap_until_the_end(start_script(&signals), &signals);

    tcdrain(STDOUT_FILENO);
    sync();
    reboot(ending);
    err(EXIT_FAILURE, "reboot");
}

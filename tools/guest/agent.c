/*
 * Runs a command for `transom exec`, and carries its three streams and its status over the serial
 * line, which is the agent's standard input and output. tools/launcher/frames.py is the other end,
 * and describes the frames.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#define MARK        0x80
#define GROUP       7
#define MAX_PAYLOAD 126
#define HEADER_SIZE 2
#define MAX_FRAME   (HEADER_SIZE + MAX_PAYLOAD + MAX_PAYLOAD / GROUP)

#define STATUS_NOT_EXECUTABLE 126
#define STATUS_NOT_FOUND      127
#define STATUS_SIGNAL_BASE    128

enum frame_kind {
    FRAME_STDIN = 0,
    FRAME_STDOUT = 1,
    FRAME_STDERR = 2,
    FRAME_TAKEN = 3,
    FRAME_EXIT = 4,
    FRAME_HELLO = 0x7f,
};

struct command {
    pid_t pid;
    int pipes[3]; /* The agent's end of each standard stream, or -1 once that is closed. */
    uint8_t input[MAX_PAYLOAD];
    size_t input_size; /* Not yet written to the command. */
};

static void send_frame(enum frame_kind kind, const uint8_t *payload, size_t size)
{
    uint8_t frame[MAX_FRAME] = {MARK | kind, MARK | size};
    size_t length = HEADER_SIZE, high_bits = 0;

    for (size_t i = 0; i < size; i++) {
        if (i % GROUP == 0) {
            high_bits = length++;
            frame[high_bits] = MARK;
        }
        frame[high_bits] |= payload[i] >> GROUP << i % GROUP;
        frame[length++] = MARK | payload[i];
    }
    if (write(STDOUT_FILENO, frame, length) != (ssize_t)length)
        err(EXIT_FAILURE, "cannot write to the serial line");
}

static void receive_exactly(uint8_t *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = read(STDIN_FILENO, bytes + done, size - done);

        if (count <= 0)
            err(EXIT_FAILURE, "cannot read the serial line");
        done += count;
    }
}

static size_t receive_input(uint8_t *payload)
{
    uint8_t header[HEADER_SIZE], body[MAX_FRAME] = {0};

    receive_exactly(header, sizeof(header));

    size_t size = header[1] & ~MARK;

    if (header[0] != (MARK | FRAME_STDIN) || size > MAX_PAYLOAD)
        errx(EXIT_FAILURE, "the serial line damaged a frame");
    receive_exactly(body, size + (size + GROUP - 1) / GROUP);
    for (size_t i = 0; i < size; i++) {
        const uint8_t *group = body + i / GROUP * (GROUP + 1);

        payload[i] = (group[1 + i % GROUP] & ~MARK) | (group[0] >> i % GROUP & 1) << GROUP;
    }
    return size;
}

static void close_stream(struct command *command, int stream)
{
    close(command->pipes[stream]);
    command->pipes[stream] = -1;
}

/* Alternates between taking a frame from the line and giving it to the command. */
static void move_input(struct command *command)
{
    if (command->input_size == 0) {
        command->input_size = receive_input(command->input);
        if (command->input_size == 0)
            close_stream(command, STDIN_FILENO);
        return;
    }
    if (write(command->pipes[STDIN_FILENO], command->input, command->input_size) < 0)
        close_stream(command, STDIN_FILENO);
    else
        send_frame(FRAME_TAKEN, NULL, 0);
    command->input_size = 0;
}

/* Returns the number of bytes moved. */
static int move_output(struct command *command, int stream)
{
    uint8_t payload[MAX_PAYLOAD];
    ssize_t size = read(command->pipes[stream], payload, sizeof(payload));

    if (size <= 0) {
        close_stream(command, stream);
        return 0;
    }
    send_frame(stream == STDOUT_FILENO ? FRAME_STDOUT : FRAME_STDERR, payload, size);
    return size;
}

/* Sends only what is there now: a process that the command left behind may write for ever. */
static void flush_output(struct command *command, int stream)
{
    int waiting = 0;

    ioctl(command->pipes[stream], FIONREAD, &waiting);
    while (waiting > 0 && command->pipes[stream] >= 0)
        waiting -= move_output(command, stream);
}

static struct pollfd input_event(const struct command *command)
{
    if (command->input_size > 0)
        return (struct pollfd){.fd = command->pipes[STDIN_FILENO], .events = POLLOUT};
    if (command->pipes[STDIN_FILENO] >= 0)
        return (struct pollfd){.fd = STDIN_FILENO, .events = POLLIN};
    return (struct pollfd){.fd = -1};
}

static void relay_until_exit(struct command *command)
{
    enum {
        INPUT,
        OUTPUT,
        ERRORS,
        EXIT,
        EVENT_COUNT
    };
    int process = syscall(SYS_pidfd_open, command->pid, 0);

    if (process < 0)
        err(EXIT_FAILURE, "pidfd_open");
    for (bool exited = false; !exited;) {
        struct pollfd events[EVENT_COUNT] = {
            [INPUT] = input_event(command),
            [OUTPUT] = {.fd = command->pipes[STDOUT_FILENO], .events = POLLIN},
            [ERRORS] = {.fd = command->pipes[STDERR_FILENO], .events = POLLIN},
            [EXIT] = {.fd = process, .events = POLLIN},
        };

        if (poll(events, EVENT_COUNT, -1) < 0 && errno != EINTR)
            err(EXIT_FAILURE, "poll");
        if (events[INPUT].revents)
            move_input(command);
        if (events[OUTPUT].revents)
            move_output(command, STDOUT_FILENO);
        if (events[ERRORS].revents)
            move_output(command, STDERR_FILENO);
        exited = events[EXIT].revents != 0;
    }
    flush_output(command, STDOUT_FILENO);
    flush_output(command, STDERR_FILENO);
}

static struct command start_command(char **argv)
{
    struct command command = {0};
    int far_ends[3];

    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        int ends[2];

        if (pipe2(ends, O_CLOEXEC) != 0)
            err(EXIT_FAILURE, "pipe");
        command.pipes[stream] = ends[stream == STDIN_FILENO];
        far_ends[stream] = ends[stream != STDIN_FILENO];
    }
    command.pid = fork();
    if (command.pid < 0)
        err(EXIT_FAILURE, "fork");
    if (command.pid == 0) {
        /* In its own session, it neither reaches the line by /dev/tty nor the agent by `kill 0`. */
        setsid();
        for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
            dup2(far_ends[stream], stream);
        execvp(argv[0], argv);
        err(errno == ENOENT ? STATUS_NOT_FOUND : STATUS_NOT_EXECUTABLE, "%s", argv[0]);
    }
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        close(far_ends[stream]);
    return command;
}

static uint8_t exit_status(const struct command *command)
{
    int status;

    if (waitpid(command->pid, &status, 0) < 0)
        err(EXIT_FAILURE, "waitpid");
    return WIFSIGNALED(status) ? STATUS_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
}

static void prepare_line(void)
{
    struct termios settings;

    if (tcgetattr(STDIN_FILENO, &settings) != 0)
        err(EXIT_FAILURE, "standard input must be the serial line");
    cfmakeraw(&settings);
    if (tcsetattr(STDIN_FILENO, TCSAFLUSH, &settings) != 0)
        err(EXIT_FAILURE, "cannot set up the serial line");
}

int main(int argc, char **argv)
{
    if (argc < 2)
        errx(EXIT_FAILURE, "usage: transom-agent COMMAND [ARGUMENT]...");
    prepare_line();
    send_frame(FRAME_HELLO, NULL, 0);

    struct command command = start_command(argv + 1);

    signal(SIGPIPE, SIG_IGN);
    relay_until_exit(&command);

    uint8_t status = exit_status(&command);

    send_frame(FRAME_EXIT, &status, sizeof(status));
    tcdrain(STDOUT_FILENO);
    return EXIT_SUCCESS;
}

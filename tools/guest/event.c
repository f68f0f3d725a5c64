/*
 * Writes its arguments as one line to the supervisor port. With it the KVM host reports to the
 * launcher as Transom does.
 */
#include <err.h>
#include <stdlib.h>
#include <sys/io.h>
#include <termios.h>
#include <unistd.h>

#define SUPERVISOR_PORT 0xe9

int main(int argc, char **argv)
{
    if (ioperm(SUPERVISOR_PORT, 1, 1) != 0)
        err(EXIT_FAILURE, "ioperm");
    /* The event may make the launcher end the machine. */
    tcdrain(STDOUT_FILENO);
    for (int word = 1; word < argc; word++) {
        for (const char *letter = argv[word]; *letter; letter++)
            outb(*letter, SUPERVISOR_PORT);
        outb(word + 1 < argc ? ' ' : '\n', SUPERVISOR_PORT);
    }
    return EXIT_SUCCESS;
}

"""The launcher's standard streams, and the terminal behind them."""

import os
import select
import subprocess
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from launcher.errors import LauncherError

STDIN, STDOUT, STDERR = 0, 1, 2

# Asked for no event, poll still reports that nobody reads the stream any more.
STDOUT_CLOSED = (STDOUT, 0)
STDIN_READABLE = (STDIN, select.POLLIN)


def open_missing() -> None:
    """Fills a closed standard stream, or the next file to be opened would take its place."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= STDERR:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def write_all(descriptor: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:
            select.select([], [descriptor], [])
        except BrokenPipeError:
            raise
        except OSError as error:
            raise LauncherError(f"cannot write the output: {error.strerror}") from error


def read_input(size: int) -> bytes:
    """Returns nothing at the end of standard input, and if it cannot be read."""
    try:
        return os.read(STDIN, size)
    except OSError:
        return b""


def in_background() -> bool:
    """Whether touching standard input would stop the launcher, as it does under `timeout`."""
    try:
        return os.tcgetpgrp(STDIN) != os.getpgrp()
    except OSError:
        return False


@contextmanager
def raw_terminal() -> Iterator[None]:
    """Makes standard input raw. If the launcher is killed, a guardian process restores it."""
    saved = termios.tcgetattr(STDIN)
    script = 'saved=$(stty -g <&2); echo; read -r _; stty "$saved" <&2'
    with subprocess.Popen(
        ["sh", "-c", script],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=STDIN,
        start_new_session=True,
    ) as guardian:
        assert guardian.stdout
        guardian.stdout.readline()
        try:
            tty.setraw(STDIN, termios.TCSANOW)
            yield
        finally:
            with suppress(termios.error):
                termios.tcsetattr(STDIN, termios.TCSANOW, saved)
            guardian.kill()

"""The launcher's standard streams, and the terminal behind them."""

import os
import select
import subprocess
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from launcher.errors import LauncherError
from launcher.process import if_killed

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
    settings = subprocess.run(["stty", "-g"], stdout=subprocess.PIPE, text=True, check=True).stdout
    with if_killed(f"stty {settings.strip()} <&1", stdout=STDIN):
        try:
            tty.setraw(STDIN, termios.TCSANOW)
            yield
        finally:
            with suppress(termios.error):
                termios.tcsetattr(STDIN, termios.TCSANOW, saved)

"""What all the Python tests share."""

import signal


def pytest_configure():
    """A run in the background inherits ignored signals, and would pass them on to the launcher."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)

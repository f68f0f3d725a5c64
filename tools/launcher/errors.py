"""The launcher's exit statuses, and the exceptions that carry them to the command line."""

STATUS_USAGE = 2
STATUS_TIMEOUT = 124
STATUS_FAILURE = 125
STATUS_NOT_EXECUTABLE = 126
STATUS_NOT_FOUND = 127
STATUS_SIGNAL_BASE = 128


class LauncherError(Exception):
    """Ends the launcher with a message and a status, and no traceback."""

    def __init__(self, message: str, status: int = STATUS_FAILURE) -> None:
        super().__init__(message)
        self.status = status


class UsageError(LauncherError):
    """The user asked for something that cannot be done."""

    def __init__(self, message: str) -> None:
        super().__init__(message, STATUS_USAGE)

"""Runs other programs, and reports progress. Nothing here touches standard input or output."""

import ctypes
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from launcher.errors import LauncherError

Command = Sequence[str | Path]

PR_SET_PDEATHSIG = 1
FAILURE_LINES = 60
# A container may see many more cores than it is allowed to use.
MAX_JOBS = 4


def say(message: str) -> None:
    print(f"launcher: {message}", file=sys.stderr, flush=True)


def jobs() -> int:
    """How many tests or checks to run at once."""
    return min(len(os.sched_getaffinity(0)), MAX_JOBS)


def die_with_launcher() -> Callable[[], None]:
    """A `preexec_fn` that has the kernel kill the child when the launcher ends, however it ends."""
    launcher = os.getpid()
    prctl = ctypes.CDLL(None).prctl

    def arm() -> None:
        prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != launcher:
            os.kill(os.getpid(), signal.SIGKILL)

    return arm


def run(command: Command, *, cwd: Path | None = None, check: bool = True) -> str:
    """Returns what the command printed. If it fails, the error holds the end of that."""
    result = subprocess.run(
        command,
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | {"LC_ALL": "C.UTF-8"},
        check=False,
    )
    output = os.fsdecode(result.stdout)
    if check and result.returncode != 0:
        tail = "\n".join(output.splitlines()[-FAILURE_LINES:])
        raise LauncherError(f"this failed: {shlex.join(map(str, command))}\n{tail}")
    return output


def run_aloud(command: Command) -> bool:
    """Shows the command's output on standard error, and tells whether it succeeded."""
    result = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.__stderr__, check=False)
    return result.returncode == 0


def run_job(command: Command, *, cwd: Path) -> bool:
    """Like `run_aloud`, and leaves none of the command's processes, however the launcher ends."""
    # A guardian in the job's process group kills the group once the launcher's pipe is closed.
    guarded = 'exec 3<&0 </dev/null; (read -r _ <&3; kill -KILL 0) & exec "$@" 3<&-'
    with subprocess.Popen(
        ["sh", "-c", guarded, "sh", *command],
        cwd=cwd,
        stdin=subprocess.PIPE,
        stdout=sys.__stderr__,
        start_new_session=True,
    ) as job:
        return job.wait() == 0

"""Decides when a run is over and with what status, from the host's events and the console's text.

The host writes these lines to the supervisor port:

    ready            the console takes input
    vm NAME STATE    a VM has changed its state
    exit STATUS      all is over, and the console is flushed
    error CAUSE      GRUB or the KVM host cannot go on
"""

import re
import time
from collections.abc import Sequence

from launcher.emulator import Emulator, tail
from launcher.errors import STATUS_FAILURE, LauncherError

LIVE_STATES = ("starting", "running", "paused")
RECENT_BYTES = 1 << 13

# The serial line and the events come by different ways, so the line's end may still be under way.
SETTLE_SECONDS = 0.1
# Linux prints a backtrace after the first line of a panic, and not always a last line.
PANIC_SECONDS = 3.0

LINUX_PANIC = re.compile(rb"(?:\[([^]\s]+)\] )?\[ *\d+\.\d+\] (Kernel panic - not syncing: .*)")
LINUX_PANIC_END = b"---[ end Kernel panic"
HOST_FAILURE = re.compile(rb"transom: (panic: .*|vm .* crashed.*)")


class Supervisor:
    def __init__(self, emulator: Emulator, *, guest_must_start: bool) -> None:
        """Without `guest_must_start`, a VM that fails leaves the user in Transom's shell."""
        self.ready = False
        self._emulator = emulator
        self._guest_must_start = guest_must_start
        self._live: set[str] = set()
        self._panicked: set[str] = set()  # "" stands for a VM whose lines have no prefix
        self._cause: str | None = None
        self._status: int | None = None
        self._end_at: float | None = None
        self._looked_at = 0.0
        self._recent = b""
        self._partial_line = b""

    @property
    def finished(self) -> bool:
        """It takes a look at the line after the deadline: the launcher may have been held up."""
        return self._emulator.ended or (self._end_at is not None and self._looked_at > self._end_at)

    def recent_text(self) -> str:
        return tail(self._recent)

    def pump(self, watch: Sequence[tuple[int, int]]) -> tuple[bytes, list[int]]:
        """Returns what came on the serial line, and those of `watch` that have events."""
        self._looked_at = time.monotonic()
        timeout = None if self._end_at is None else self._end_at - self._looked_at
        ready = self._emulator.pump(timeout, watch)
        for line in self._emulator.lines:
            self._on_event(line)
        self._emulator.lines.clear()
        data = bytes(self._emulator.serial)
        self._emulator.serial.clear()
        return data, ready

    def observe(self, text: bytes) -> None:
        """Takes the part of the serial line's data that the kernels wrote."""
        self._recent = (self._recent + text)[-RECENT_BYTES:]
        *lines, self._partial_line = (self._partial_line[-RECENT_BYTES:] + text).split(b"\n")
        for line in lines:
            self._on_console_line(line.rstrip())
        if text and self._status is not None:
            self._end_in(SETTLE_SECONDS)

    def status(self) -> int:
        """Once `finished`: the status of the run. Raises if something failed."""
        if self._status is None and self._end_at is None:
            status = self._emulator.guest_status()
            # A host reports the end and halts. Only a bare guest may turn the machine off.
            self._status = status if self._emulator.boot.under == "none" else None
        if self._cause and (self._panicked or self._status in (None, STATUS_FAILURE)):
            raise LauncherError(self._cause)
        if self._status is None or self._status == STATUS_FAILURE:
            raise LauncherError(f"the run failed. The console's last lines:\n{self.recent_text()}")
        return self._status

    def _end_in(self, seconds: float) -> None:
        self._end_at = time.monotonic() + seconds

    def _all_panicked(self) -> bool:
        """A Linux that has panicked spins, so its host takes it to be running."""
        return bool(self._panicked) and len(self._panicked) >= len(self._live)

    def _on_event(self, line: str) -> None:
        match line.split():
            case ["ready"]:
                self.ready = True
            case ["vm", name, state]:
                self._on_state(name, state)
            case ["exit", status] if status.isdecimal():
                # A process's status has eight bits, and a failure must not wrap round to success.
                self._status = min(int(status), 255)
                self._end_in(SETTLE_SECONDS)
            case ["error", *cause]:
                self._cause = " ".join(cause)
                self._end_in(SETTLE_SECONDS)

    def _on_state(self, name: str, state: str) -> None:
        if state in LIVE_STATES:
            self._live.add(name)
        else:
            self._live.discard(name)
        if state in ("starting", "stopped"):
            self._panicked -= {name, ""}
        if (state == "failed" and self._guest_must_start) or self._all_panicked():
            self._end_in(PANIC_SECONDS)

    def _on_console_line(self, line: bytes) -> None:
        if failure := HOST_FAILURE.search(line):
            self._cause = failure[1].decode(errors="replace")
        elif panic := LINUX_PANIC.search(line):
            self._cause = panic[2].decode(errors="replace")
            self._panicked.add((panic[1] or b"").decode(errors="replace"))
            if self._all_panicked():
                self._end_in(PANIC_SECONDS)
        elif LINUX_PANIC_END in line and self._all_panicked():
            self._end_in(0)

"""`transom run`: joins the launcher's standard streams to the machine's serial line."""

import os
import re
import signal
from contextlib import ExitStack

from launcher import streams
from launcher.boot import Boot
from launcher.emulator import Emulator
from launcher.errors import STATUS_SIGNAL_BASE, LauncherError
from launcher.process import say
from launcher.supervisor import Supervisor

QUIT_KEY = b"\x1c"
INPUT_CHUNK = 4096

# A line that has no kernel timestamp, and something that ends a prompt.
PROMPT = re.compile(rb"(?:^|\n)[^[\n]*(?:[#$]|login:) ")
PROMPT_WINDOW = 256


class Gate:
    """Holds typed bytes back until something on the machine will keep them.

    Linux empties the UART when its driver starts. Transom keeps a guest's input until then. Other
    hosts do not, so there the gate waits for Linux's prompt, or for any output of another kernel.
    """

    def __init__(self, boot: Boot, *, keyboard: bool) -> None:
        self.held = b""
        self._boot = boot
        self._keyboard = keyboard
        self._open = self._output_seen = False
        self._last_line = b""

    def release(self, typed: bytes, output: bytes, *, host_ready: bool) -> bytes:
        """Takes what has been typed and printed since the last call, and returns what to send."""
        self.held += typed
        self._open = self._open or host_ready or self._guest_listens(typed, output)
        if not self._open:
            return b""
        released, self.held = self.held, b""
        return released

    def _guest_listens(self, typed: bytes, output: bytes) -> bool:
        if self._boot.under == "transom":
            return False
        # A person may know a prompt that the pattern does not.
        if typed and self._keyboard and self._output_seen:
            return True
        self._output_seen |= bool(output)
        text = self._last_line + output
        self._last_line = text.rpartition(b"\n")[2][:PROMPT_WINDOW]
        return bool(PROMPT.search(text) if self._boot.linux else output)


def _relay(emulator: Emulator, supervisor: Supervisor) -> None:
    keyboard = os.isatty(streams.STDIN)
    input_open = not streams.in_background()
    gate = Gate(emulator.boot, keyboard=keyboard)
    while not supervisor.finished:
        # A keyboard is always read, so that the quit key works on a machine that hangs.
        wants_input = input_open and (keyboard or not (gate.held or emulator.unsent))
        watch = [streams.STDOUT_CLOSED, *([streams.STDIN_READABLE] if wants_input else [])]
        output, ready = supervisor.pump(watch)
        if streams.STDOUT in ready:
            raise BrokenPipeError
        streams.write_all(streams.STDOUT, output)
        supervisor.observe(output)
        typed = b""
        if streams.STDIN in ready:
            typed = streams.read_input(INPUT_CHUNK)
            input_open = bool(typed)
        if keyboard and QUIT_KEY in typed:
            raise LauncherError("ended by Ctrl-\\", STATUS_SIGNAL_BASE + signal.SIGQUIT)
        emulator.send(gate.release(typed, output, host_ready=supervisor.ready))


def attach(emulator: Emulator, supervisor: Supervisor) -> int:
    with ExitStack() as stack:
        if os.isatty(streams.STDIN) and not streams.in_background():
            stack.enter_context(streams.raw_terminal())
            under_transom = emulator.boot.under == "transom"
            shell_hint = "Ctrl-] opens Transom's shell, and " if under_transom else ""
            say(f"{shell_hint}Ctrl-\\ ends the emulator\r")
        _relay(emulator, supervisor)
    return supervisor.status()

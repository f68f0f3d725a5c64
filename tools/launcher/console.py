"""`transom run`: joins the launcher's standard streams to the machine's serial line."""

import os
import re
import signal
from contextlib import ExitStack

from launcher import streams
from launcher.emulator import Emulator
from launcher.errors import STATUS_SIGNAL_BASE, LauncherError
from launcher.process import say
from launcher.supervisor import Supervisor

QUIT_KEY = b"\x1c"
INPUT_CHUNK = 4096

# Linux empties the UART when its driver starts. Only Transom holds input back until then, so
# elsewhere the launcher waits for a prompt: a line that has no kernel timestamp, and a # or $.
PROMPT = re.compile(rb"(?:^|\n)[^[\n]*(?:[#$]|login:) ")
PROMPT_WINDOW = 256


def _relay(emulator: Emulator, supervisor: Supervisor) -> None:
    wait_for_prompt = emulator.boot.under != "transom"
    keyboard = os.isatty(streams.STDIN)
    input_open = not streams.in_background()
    listening = False
    held = last_line = b""
    while not supervisor.finished:
        # A keyboard is always read, so that the quit key works on a machine that hangs.
        wants_input = input_open and (keyboard or not (held or emulator.unsent))
        watch = [streams.STDOUT_CLOSED, *([streams.STDIN_READABLE] if wants_input else [])]
        output, ready = supervisor.pump(watch)
        if streams.STDOUT in ready:
            raise BrokenPipeError
        streams.write_all(streams.STDOUT, output)
        supervisor.observe(output)
        if streams.STDIN in ready:
            typed = streams.read_input(INPUT_CHUNK)
            if keyboard and QUIT_KEY in typed:
                raise LauncherError("ended by Ctrl-\\", STATUS_SIGNAL_BASE + signal.SIGQUIT)
            input_open = bool(typed)
            held += typed
        if not listening:
            listening = supervisor.ready or (
                wait_for_prompt and bool(PROMPT.search(last_line + output))
            )
            last_line = (last_line + output).rpartition(b"\n")[2][:PROMPT_WINDOW]
        if listening:
            emulator.send(held)
            held = b""


def attach(emulator: Emulator, supervisor: Supervisor) -> int:
    with ExitStack() as stack:
        if os.isatty(streams.STDIN) and not streams.in_background():
            stack.enter_context(streams.raw_terminal())
            under_transom = emulator.boot.under == "transom"
            shell_hint = "Ctrl-] opens Transom's shell, and " if under_transom else ""
            say(f"{shell_hint}Ctrl-\\ ends the emulator\r")
        _relay(emulator, supervisor)
    return supervisor.status()

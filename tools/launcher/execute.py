"""`transom exec`: puts a command into the default VM, and passes on its streams and its status."""

import os
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from launcher import build, frames, sdk, streams
from launcher.emulator import Emulator
from launcher.errors import STATUS_NOT_EXECUTABLE, STATUS_NOT_FOUND, LauncherError
from launcher.frames import Kind
from launcher.initramfs import Initramfs, busybox_applets
from launcher.supervisor import Supervisor

AGENT = "/sbin/transom-agent"
COMMAND_SCRIPT = "/etc/transom/command"

# This many frames of input fit in the buffer of the guest's terminal, so none can be dropped.
INPUT_WINDOW = 16
OUTPUT_STREAMS = {Kind.STDOUT: streams.STDOUT, Kind.STDERR: streams.STDERR}


def find_program(name: str) -> Path | None:
    """The file to copy for a command, or None if the SDK or BusyBox provides it."""
    # An installed copy of one of the SDK's programs would come without its preloads.
    if name.removeprefix(f"{sdk.GUEST_PREFIX}/bin/") in sdk.PROGRAMS:
        return None
    if found := shutil.which(name):
        return Path(found)
    if "/" in name and os.path.exists(name):
        raise LauncherError(f"{name}: not an executable file", STATUS_NOT_EXECUTABLE)
    if name.removeprefix("/bin/") not in busybox_applets():
        raise LauncherError(f"{name}: command not found", STATUS_NOT_FOUND)
    return None


def _script(command: Sequence[str], image: Initramfs) -> str:
    """Starts the command where the user is, with the user's PATH for what has been copied."""
    folders = [folder for folder in os.get_exec_path() if os.path.abspath(folder) in image]
    lines = [
        "dmesg -n 1",  # the kernel's messages would only slow the line down
        f"cd {shlex.quote(os.getcwd())}",
        f"PATH={shlex.quote(':'.join(folders))}${{PATH:+:$PATH}}" if folders else "",
    ]
    if libraries := os.environ.get("LD_LIBRARY_PATH"):
        lines.append(f"export LD_LIBRARY_PATH={shlex.quote(libraries)}")
    return "\n".join([*lines, f"exec {shlex.join([AGENT, *command])}", ""])


def initramfs(version: str, command: Sequence[str], files: Sequence[Path]) -> Initramfs:
    program = find_program(command[0])
    image = sdk.initramfs(version, f". {COMMAND_SCRIPT}", [*files, *([program] if program else [])])
    if os.getcwd() not in image:
        image.add_directory(os.getcwd())
    image.add_file(AGENT, build.guest_program("transom-agent").read_bytes())
    image.add_file(COMMAND_SCRIPT, os.fsencode(_script(command, image)))
    return image


class _Command:
    """The launcher's side of the conversation with the agent."""

    def __init__(self, emulator: Emulator) -> None:
        self.status: int | None = None
        self._emulator = emulator
        self._started = False
        self._input_open = True
        self._credit = 0

    @property
    def wants_input(self) -> bool:
        return self._input_open and self._credit > 0

    def give_input(self, data: bytes) -> None:
        self._emulator.send(frames.encode(Kind.STDIN, data))
        self._input_open = bool(data)
        self._credit -= 1

    def on_frame(self, kind: Kind, payload: bytes) -> None:
        if kind in OUTPUT_STREAMS:
            streams.write_all(OUTPUT_STREAMS[kind], payload)
        elif kind == Kind.TAKEN:
            self._credit += 1
        elif kind == Kind.EXIT:
            self.status = int.from_bytes(payload)
        elif self._started:
            raise LauncherError("the VM rebooted before the command ended")
        else:
            self._started, self._credit = True, INPUT_WINDOW
            if streams.in_background():
                self.give_input(b"")


def attach(emulator: Emulator, supervisor: Supervisor) -> int:
    command, decoder = _Command(emulator), frames.Decoder()
    while command.status is None and not supervisor.finished:
        watch = [streams.STDOUT_CLOSED, *([streams.STDIN_READABLE] if command.wants_input else [])]
        data, ready = supervisor.pump(watch)
        if streams.STDOUT in ready:
            raise BrokenPipeError
        if streams.STDIN in ready:
            command.give_input(streams.read_input(frames.MAX_PAYLOAD))
        text, received = decoder.feed(data)
        supervisor.observe(text)
        for frame in received:
            command.on_frame(*frame)
    if command.status is not None:
        return command.status
    if status := supervisor.status():
        return status
    raise LauncherError(f"the VM powered off before the command ended:\n{supervisor.recent_text()}")

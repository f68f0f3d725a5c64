"""A running emulator: its serial line, its standard output and its log.

    with start(boot.for_guests(machine, host, guests, scratch)) as running:
        running.wait_for(rb"done", timeout=60)
        print(running.serial, running.lines)

The emulator is killed when the block ends, or when the thread that started it dies.
"""

import re
import select
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from launcher import bochs, packages, qemu
from launcher.boot import Boot
from launcher.errors import STATUS_TIMEOUT, LauncherError
from launcher.process import die_with_launcher

CHUNK = 1 << 16
LOG_LIMIT = 1 << 18
CONNECT_SECONDS = 60
TAIL_LINES = 30


def tail(text: bytes | bytearray) -> str:
    return "\n".join(text.decode(errors="replace").strip().splitlines()[-TAIL_LINES:])


class Emulator:
    """`pump` adds to `serial` and `lines`; a long-lived caller takes from them what it has used."""

    def __init__(self, boot: Boot, process: subprocess.Popen[bytes], line: socket.socket) -> None:
        assert process.stdout and process.stderr
        self.boot = boot
        self.serial = bytearray()
        self.lines: list[str] = []  # standard output: supervisor events and Bochs's counters
        self.log = ""  # the end of standard error
        self.unsent = bytearray()
        self._kind = bochs if boot.machine.on == "intel" else qemu
        self._process = process
        self._line = line
        self._stdout, self._stderr = process.stdout, process.stderr
        self._partial_line = b""
        self._readers: dict[int, Callable[[], bytes]] = {
            line.fileno(): self._read_serial,
            self._stdout.fileno(): self._read_stdout,
            self._stderr.fileno(): self._read_log,
        }
        line.setblocking(False)

    @property
    def ended(self) -> bool:
        """Whether the emulator has gone, and all that it wrote has been read."""
        return not self._readers

    def _read_serial(self) -> bytes:
        try:
            data = self._line.recv(CHUNK)
        except ConnectionError:
            return b""
        if self._line.family == socket.AF_INET:
            # Bochs writes single bytes, and its TCP holds each back until the last is acknowledged.
            self._line.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        self.serial += data
        return data

    def _read_stdout(self) -> bytes:
        data = self._stdout.read(CHUNK)
        *lines, self._partial_line = (self._partial_line + data).split(b"\n")
        self.lines += [line.decode(errors="replace") for line in lines]
        return data

    def _read_log(self) -> bytes:
        data = self._stderr.read(CHUNK)
        self.log = (self.log + data.decode(errors="replace"))[-LOG_LIMIT:]
        return data

    def _write_serial(self) -> None:
        try:
            del self.unsent[: self._line.send(self.unsent)]
        except ConnectionError:
            self.unsent.clear()

    def send(self, data: bytes) -> None:
        """Queues bytes for the serial line; `pump` sends them."""
        self.unsent += data

    def pump(self, timeout: float | None, watch: Sequence[tuple[int, int]] = ()) -> list[int]:
        """Waits until something moves. Returns those of `watch`, a poll list, that have events."""
        poll = select.poll()
        for descriptor in self._readers:
            writing = select.POLLOUT if descriptor == self._line.fileno() and self.unsent else 0
            poll.register(descriptor, select.POLLIN | writing)
        for descriptor, events in watch:
            poll.register(descriptor, events)
        others = []
        for descriptor, events in poll.poll(None if timeout is None else max(timeout, 0) * 1000):
            if descriptor not in self._readers:
                others.append(descriptor)
                continue
            if events & select.POLLOUT:
                self._write_serial()
            if events & ~select.POLLOUT and not self._readers[descriptor]():
                del self._readers[descriptor]
        return others

    def guest_status(self) -> int:
        """Once `ended`: the status with which the machine turned itself off. Raises otherwise."""
        returncode = self._process.wait()
        status: int | None = self._kind.guest_status(returncode, self.log)
        if status is not None:
            return status
        killed = f"killed by a signal ({signal.strsignal(-returncode)})" if returncode < 0 else None
        cause = self._kind.failure(self.log) or killed or tail(self.log.encode())
        raise LauncherError(f"the emulator failed: {cause}")

    def wait_until(self, condition: Callable[[], object], timeout: float) -> None:
        deadline = time.monotonic() + timeout
        while not condition():
            if self.ended:
                self.guest_status()
                raise LauncherError(f"the machine turned off too early:\n{tail(self.serial)}")
            if time.monotonic() >= deadline:
                message = f"gave up after {timeout:g} s:\n{tail(self.serial)}"
                raise LauncherError(message, STATUS_TIMEOUT)
            self.pump(deadline - time.monotonic())

    def wait_for(self, pattern: bytes, timeout: float) -> re.Match[bytes]:
        """Waits until the regular expression matches somewhere in `serial`."""
        self.wait_until(lambda: re.search(pattern, self.serial), timeout)
        match = re.search(pattern, bytes(self.serial))
        assert match
        return match


@contextmanager
def _spawned(
    command: list[str], folder: Path, inherited: Sequence[int] = ()
) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(
        command,
        bufsize=0,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        pass_fds=inherited,
        start_new_session=True,
        preexec_fn=die_with_launcher(),
    ) as process:
        try:
            yield process
        finally:
            process.kill()
            process.wait()


def _accept(listener: socket.socket, process: subprocess.Popen[bytes]) -> socket.socket:
    listener.settimeout(0.1)
    deadline = time.monotonic() + CONNECT_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(TimeoutError):
            line, _ = listener.accept()
            line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return line
    process.kill()
    log = process.communicate()[1]
    cause = bochs.failure(log.decode(errors="replace")) or tail(log)
    raise LauncherError(f"the emulator did not start: {cause}")


@contextmanager
def start(boot: Boot) -> Iterator[Emulator]:
    with ExitStack() as stack:
        if boot.machine.on == "intel":
            with socket.create_server(("127.0.0.1", 0)) as listener:
                command = bochs.command(boot.machine, boot.iso, listener.getsockname()[1])
                process = stack.enter_context(_spawned(command, boot.iso.parent))
                line = stack.enter_context(_accept(listener, process))
        else:
            packages.ensure(packages.QEMU)
            line, far_end = map(stack.enter_context, socket.socketpair())
            command = qemu.command(
                boot.machine, boot.iso.name, far_end.fileno(), may_reset=boot.may_reset
            )
            process = stack.enter_context(_spawned(command, boot.iso.parent, [far_end.fileno()]))
            far_end.close()
        yield Emulator(boot, process, line)

"""Runs a guest on the `intel` machine under each peer, and collects the emulator's counters."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from launcher import bochs, boot, build, counters, emulator, packages
from launcher.bench.model import Options, Peer
from launcher.bochs_build import ensure_bochs
from launcher.errors import LauncherError
from launcher.machine import Guest, Host, Machine
from launcher.process import say
from launcher.workspace import cache_dir, scratch_dir

TIMEOUT_SECONDS = 600

# Of Debian's two kernels, this one has the shorter exits.
KVM_KERNEL = "6.1"

Result = TypeVar("Result")


@dataclass(frozen=True)
class Run:
    serial: str
    samples: list[counters.Sample]


def built(name: str) -> Path:
    """One of the guests of tests/bench."""
    return build.build("image", f"guest_{name}") / f"tests/bench/{name}.elf"


def wait_for_guest(running: emulator.Emulator, condition: Callable[[], object]) -> None:
    """Waits for the condition, but not beyond the host's report that nothing more will happen."""

    def host_has_ended() -> bool:
        return bool(running.lines) and running.lines[-1].startswith(("exit ", "error "))

    running.wait_until(lambda: condition() or host_has_ended(), TIMEOUT_SECONDS)
    # The serial line and the supervisor port reach the launcher separately.
    if not condition():
        running.pump(timeout=1)
    if not condition():
        cause = f"{running.lines[-1]}\n{emulator.tail(running.serial)}"
        raise LauncherError(f"the guest ended too early: {cause}")


def run(machine: Machine, host: Host, guest: Guest, last_words: bytes) -> Run:
    """Runs the guest until it has printed `last_words`."""
    packages.ensure(bochs.PACKAGES)
    if not ensure_bochs(cache_dir(), say).patched:
        raise LauncherError("this benchmark needs counters, which the packaged Bochs lacks")
    with (
        scratch_dir() as scratch,
        emulator.start(boot.for_guests(machine, host, [guest], scratch)) as running,
    ):
        wait_for_guest(running, lambda: last_words in running.serial)
        return Run(running.serial.decode(errors="replace"), counters.parse(running.lines))


def under_each_peer(
    options: Options, what: str, measure: Callable[[Host], Result]
) -> Iterator[tuple[str, dict[Peer, Result]]]:
    """Yields a label and the peers' results for each setting of the mitigations."""
    bare: dict[Peer, Result] = {}
    if "none" in options.peers:
        say(f"measuring {what} on the bare machine")
        bare["none"] = measure(Host("none"))
    for mitigations in options.mitigations:
        label = f"mitigations {'on' if mitigations else 'off'}"
        results: dict[Peer, Result] = {}
        for peer in options.peers:
            if peer != "none":
                say(f"measuring {what} under {peer}, {label}")
                results[peer] = measure(Host(peer, mitigations, KVM_KERNEL))
        yield label, results | bare

"""Runs a guest on the `intel` machine under each peer, and collects the emulator's counters."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from launcher import bochs, boot, build, counters, emulator
from launcher.bench import tuned_kvm
from launcher.bench.model import Options, Peer
from launcher.errors import LauncherError
from launcher.machine import Guest, Host, Machine
from launcher.process import say
from launcher.workspace import scratch_dir

TIMEOUT_SECONDS = 600
ENDING = re.compile(r"exit |error |vm \S+ (failed|crashed)")

Result = TypeVar("Result")


@dataclass(frozen=True)
class Run:
    serial: str
    samples: list[counters.Sample]


def built(name: str) -> Path:
    """One of the guests of tests/bench."""
    return build.build("image", f"guest_{name}") / f"tests/bench/{name}.elf"


def _drain(running: emulator.Emulator, patience: float) -> None:
    """Reads what is still on its way: the serial line and the counters arrive separately."""
    known = None
    while known != (len(running.serial), len(running.lines)):
        known = (len(running.serial), len(running.lines))
        running.pump(patience)


def wait_for_guest(running: emulator.Emulator, condition: Callable[[], object]) -> None:
    """Waits for the condition, but not beyond the host's report that a guest has ended."""

    def ending() -> str | None:
        return next(filter(ENDING.match, running.lines), None)

    running.wait_until(lambda: condition() or ending(), TIMEOUT_SECONDS)
    _drain(running, 0 if condition() else 1)
    if not condition():
        cause = f"{ending()}\n{emulator.tail(running.serial)}"
        raise LauncherError(f"the guest ended too early: {cause}")


def run(
    machine: Machine, host: Host, guest: Guest, last_words: bytes, qemu_options: Sequence[str] = ()
) -> Run:
    """Runs the guest until it has printed `last_words`. Only KVM heeds `qemu_options`."""
    if not bochs.ensure().patched:
        raise LauncherError("this benchmark needs counters, which the packaged Bochs lacks")
    with scratch_dir() as scratch:
        if host.under == "kvm":
            plan = tuned_kvm.for_guest(machine, host, guest, scratch, qemu_options)
        else:
            plan = boot.for_guests(machine, host, [guest], scratch)
        with emulator.start(plan) as running:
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
                results[peer] = measure(Host(peer, mitigations))
        yield label, results | bare

"""Runs a script in the tracking benchmark's guest: Linux 6.12 with the SDK, on Transom on `intel`.

    program = guest.built("tests/bench/tracking/tracking_bench")
    run = guest.run(f"TRANSOM_TRACK_METHOD=soft-dirty {program.name}", [program])
    cost = guest.median(run, TAG_START, TAG_END).instructions

Programs set the markers with tests/bench/marker.h.
"""

import textwrap
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from launcher import build, counters, sdk
from launcher.bench import counted
from launcher.bench.model import Peer, Target
from launcher.initramfs import Initramfs
from launcher.kernels import debian_kernel
from launcher.machine import LINUX_CMDLINE, MIB, Guest, Host, Machine
from launcher.workspace import scratch_dir

KERNEL = "6.12"  # PAGEMAP_SCAN needs it
# The guest's mitigations would fall mostly on the peers, which take a fault for each page.
CMDLINE = f"{LINUX_CMDLINE} mitigations=off nokaslr"
HOST_RESERVE = 64 * MIB
# Puts 2 million instructions between two of Linux's timer ticks, so that most samples have none.
IPS = 500_000_000
LAST_WORDS = "the script has ended well"


def built(path: str) -> Path:
    """A program of the `tools` preset, by its path in the build folder."""
    return build.build("tools", Path(path).name) / path


def run(
    script: str,
    programs: Iterable[Path] = (),
    files: Iterable[Path] = (),
    memory: int = 256 * MIB,
    cpus: int = 1,
    equip: Callable[[Initramfs], None] | None = None,
) -> counted.Run:
    """Raises if a command of the script fails. `programs` go on the PATH; `files` keep theirs."""
    text = f"set -e\n{textwrap.dedent(script)}\necho {LAST_WORDS}"
    image = sdk.initramfs(KERNEL, text, files, {program.name: program for program in programs})
    if equip:
        equip(image)
    with scratch_dir() as scratch:
        initrd = image.write(scratch / "initrd")
        linux = Guest("linux", debian_kernel(KERNEL).image, initrd, CMDLINE, cpus, memory)
        total = memory + HOST_RESERVE + initrd.stat().st_size // MIB * MIB
        machine = Machine(cpus=cpus, memory=total, ips=IPS)
        return counted.run(machine, Host(), linux, LAST_WORDS.encode())


def median(result: counted.Run, start: int, end: int) -> counters.Counts:
    """Of the spans between two tags, by the instructions of guest and hypervisor together."""
    spans = sorted(counters.between(result.samples, start, end), key=lambda span: span.instructions)
    return spans[(len(spans) - 1) // 2]


def share_of_best_peer(values: Mapping[Peer, float], divisor: int) -> Target:
    peers = {peer: value for peer, value in values.items() if peer != "transom"}
    if not peers:
        return Target(f"best peer / {divisor}", None)
    best = min(peers, key=lambda peer: peers[peer])
    return Target(f"{best} / {divisor}", peers[best] / divisor)

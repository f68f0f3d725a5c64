"""The cost of one CPUID, hypercall, IPI and timer interrupt, with tests/bench/exits.c."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from statistics import fmean

from launcher import counters
from launcher.bench import counted, tuned_kvm
from launcher.bench.model import Figure, Options, Peer, Target
from launcher.errors import LauncherError
from launcher.machine import MIB, Guest, Host, Machine

MACHINE_MEMORY = 256 * MIB
GUEST_MEMORY = 64 * MIB

# By the guest's name for each: its title, and by how much Transom is to divide KVM's cost.
OPERATIONS = {
    "cpuid": ("CPUID", 5),
    "hypercall": ("Hypercall", 5),
    "ipi": ("IPI", 3),
    "timer": ("Timer", 3),
}

RESULT = re.compile(r"bench (\w+) tag=(\d+) cycles=(\d+)")


@dataclass(frozen=True)
class Cost:
    """Of the median sample, but for the means. On the bare machine, only `cycles` counts."""

    instructions: int
    repeats: int
    exits: dict[str, int]
    mean_instructions: float
    cycles: int


def costs(run: counted.Run) -> dict[str, Cost]:
    """The median leaves out the samples in which the host's own timer tick fell."""
    found = {}
    for name, tag, cycles in RESULT.findall(run.serial):
        spans = counters.between(run.samples, int(tag), int(tag) + 1)
        median = sorted(spans, key=lambda span: span.host)[len(spans) // 2]
        mean = round(fmean(span.host for span in spans), 1)
        found[name] = Cost(median.host, median.repeats, dict(median.exits), mean, int(cycles))
    return found


def _run(host: Host, cpus: int, qemu_options: Sequence[str] = ()) -> counted.Run:
    guest = Guest("bench", counted.built("exits"), vcpus=cpus, memory=GUEST_MEMORY)
    machine = Machine(cpus=cpus, memory=MACHINE_MEMORY)
    return counted.run(machine, host, guest, b"bench done", qemu_options)


def _measure(host: Host) -> dict[str, Cost]:
    run = _run(host, cpus=2)
    found = costs(run)
    if host.under != "none" and (found.keys() != OPERATIONS.keys() or "x2apic=1" not in run.serial):
        raise LauncherError(f"under {host.under} the guest lacks a feature:\n{run.serial}")
    if host.under == "kvm":
        for name, cost in costs(_run(host, 1, tuned_kvm.NO_KERNEL_APIC)).items():
            found[name] = min(found[name], cost, key=lambda each: each.instructions)
    return found


def figures_of(name: str, divisor: int, by_peer: dict[Peer, Cost]) -> list[Figure]:
    hosted: dict[Peer, Cost] = {peer: cost for peer, cost in by_peer.items() if peer != "none"}
    instructions = {peer: cost.instructions for peer, cost in hosted.items()}
    limit = instructions["kvm"] // divisor if "kvm" in instructions else None
    target = Target(f"kvm / {divisor}", limit)
    details = {peer: asdict(cost) for peer, cost in hosted.items()}
    exits = {peer: sum(cost.exits.values()) for peer, cost in hosted.items()}
    repeats = {peer: cost.repeats for peer, cost in hosted.items()}
    cycles = {peer: cost.cycles for peer, cost in by_peer.items()}
    figures = [
        Figure("Hypervisor's instructions per operation", name, instructions, target, details),
        Figure("REP iterations per operation", name, repeats),
        Figure("Exits per operation", name, exits),
        Figure("Emulated TSC cycles per operation", name, cycles),
    ]
    return [figure for figure in figures if figure.values]


def measure(options: Options) -> list[Figure]:
    runs = list(counted.under_each_peer(options, "single exits", _measure))
    figures = []
    for operation, (title, divisor) in OPERATIONS.items():
        for label, results in runs:
            by_peer = {peer: all_[operation] for peer, all_ in results.items() if operation in all_}
            figures += figures_of(f"{title}, {label}", divisor, by_peer)
    return figures

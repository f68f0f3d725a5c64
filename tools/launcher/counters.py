"""Reads the counters that the patched Bochs prints; docs/machines.md describes them."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from launcher.errors import LauncherError

MAGIC = 0x5452414E534F4D00  # PAUSE with this plus a tag in RAX prints the counters

# The basic exit reasons that guests commonly cause (Intel SDM, volume 3, appendix C).
_EXIT_NAMES = {
    0: "exception-or-nmi",
    1: "external-interrupt",
    7: "interrupt-window",
    8: "nmi-window",
    10: "cpuid",
    12: "hlt",
    18: "vmcall",
    28: "control-register",
    29: "debug-register",
    30: "io",
    31: "rdmsr",
    32: "wrmsr",
    37: "monitor-trap-flag",
    40: "pause",
    43: "tpr-below-threshold",
    44: "apic-access",
    45: "virtualized-eoi",
    48: "ept-violation",
    49: "ept-misconfiguration",
    52: "preemption-timer",
    54: "wbinvd",
    55: "xsetbv",
    56: "apic-write",
    62: "pml-full",
    66: "spp",
}

_LINE = re.compile(
    r"counters tag=(?P<tag>\d+) cpu=(?P<cpu>\d+) cpus=(?P<cpus>\d+) ticks=(?P<ticks>\d+)"
    r" instructions=(?P<instructions>\d+) guest=(?P<guest>\d+) repeats=(?P<repeats>\d+)"
    r" idle=(?P<idle>\d+) exits=(?P<exits>(?:\d+:\d+(?:,\d+:\d+)*)?)$"
)


@dataclass(frozen=True)
class Counts:
    """What one CPU has done, or several together."""

    instructions: int
    guest: int  # those of the instructions that ran in VMX non-root operation
    repeats: int
    idle: int
    exits: Counter[str]

    @property
    def host(self) -> int:
        return self.instructions - self.guest

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(
            self.instructions + other.instructions,
            self.guest + other.guest,
            self.repeats + other.repeats,
            self.idle + other.idle,
            self.exits + other.exits,
        )

    def __sub__(self, other: "Counts") -> "Counts":
        return Counts(
            self.instructions - other.instructions,
            self.guest - other.guest,
            self.repeats - other.repeats,
            self.idle - other.idle,
            self.exits - other.exits,
        )


@dataclass(frozen=True)
class Sample:
    """Every CPU's counters at one marker."""

    tag: int
    ticks: int
    cpus: tuple[Counts, ...]

    @property
    def total(self) -> Counts:
        return sum(self.cpus[1:], self.cpus[0])


def parse(lines: Iterable[str]) -> list[Sample]:
    """Returns the samples among Bochs's lines of output, less a last one that lacks CPUs."""
    samples = []
    cpus: list[Counts] = []
    for line in filter(None, map(_LINE.search, lines)):
        if int(line["cpu"]) != len(cpus):
            raise LauncherError(f"expected the counters of CPU {len(cpus)}: {line[0]}")
        cpus.append(_counts(line))
        if len(cpus) == int(line["cpus"]):
            samples.append(Sample(int(line["tag"]), int(line["ticks"]), tuple(cpus)))
            cpus = []
    return samples


def between(samples: Iterable[Sample], start: int, end: int) -> list[Counts]:
    """Returns what all CPUs did from each marker tagged `start` to the next tagged `end`."""
    spans = []
    opened = None
    for sample in samples:
        if sample.tag == end and opened is not None:
            spans.append(sample.total - opened.total)
            opened = None
        if sample.tag == start:
            opened = sample
    if not spans:
        raise LauncherError(f"the emulator saw no marker {start} followed by a marker {end}")
    return spans


def _counts(line: re.Match[str]) -> Counts:
    exits = Counter(
        {
            _EXIT_NAMES.get(int(reason), f"reason-{reason}"): int(count)
            for reason, count in re.findall(r"(\d+):(\d+)", line["exits"])
        }
    )
    return Counts(
        int(line["instructions"]),
        int(line["guest"]),
        int(line["repeats"]),
        int(line["idle"]),
        exits,
    )

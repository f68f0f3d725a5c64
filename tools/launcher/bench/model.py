"""What a benchmark is given, and what it gives back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

# A column of the table: either what hosts the guests, or a method of tracking written pages.
Peer = str
Under = Literal["transom", "kvm", "none"]
PEERS: tuple[Under, ...] = ("transom", "kvm", "none")
METHODS = ("transom", "pagemap-scan", "userfaultfd", "soft-dirty", "mprotect")


@dataclass(frozen=True)
class Options:
    peers: tuple[Under, ...]
    mitigations: tuple[bool, ...]
    kernels: tuple[str, ...]


@dataclass(frozen=True)
class Target:
    """The most that Transom's value may be."""

    rule: str
    limit: float | None  # None if it derives from a peer that was not measured


@dataclass(frozen=True)
class Figure:
    """One row of the table. Figures of one group share a unit, and a panel of the chart."""

    group: str
    name: str
    values: Mapping[Peer, float]
    target: Target | None = None
    details: Mapping[Peer, object] = field(default_factory=dict)  # only for the JSON file
    decimals: int = 0

    @property
    def met(self) -> bool | None:
        if self.target is None or self.target.limit is None or "transom" not in self.values:
            return None
        return self.values["transom"] <= self.target.limit


Part = Callable[[Options], list[Figure]]

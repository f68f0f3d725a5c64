"""What a benchmark is given, and what it gives back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

Peer = Literal["transom", "kvm", "none"]
PEERS: tuple[Peer, ...] = ("transom", "kvm", "none")


@dataclass(frozen=True)
class Options:
    peers: tuple[Peer, ...]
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

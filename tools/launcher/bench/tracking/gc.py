"""What tracking adds to a program under libgc, over a run whose dirty bits cost nothing."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from launcher import counters
from launcher.bench import counted
from launcher.bench.model import Figure, Options, Peer
from launcher.bench.tracking import guest
from launcher.errors import LauncherError
from launcher.process import say

TAG_START, TAG_END, TAG_ORACLE_START, TAG_ORACLE_END = range(48, 52)  # the same in trees.h
PROGRAMS = ("tests/bench/tracking/gc/gc_trees", "tests/bench/tracking/gc/gc_trees_baseline")
PEER_DIVISOR = 3

BASELINE = "baseline"
OWN_SOFT_DIRTY = "libgc's soft-dirty"
COMMANDS = {BASELINE: "gc_trees_baseline", OWN_SOFT_DIRTY: "gc_trees"} | {
    method: f"TRANSOM_TRACK_METHOD={method} transom-gc --verbose gc_trees"
    for method in ("transom", "pagemap-scan", "soft-dirty")
}

RESULT = re.compile(
    r"(?:tracked by the method (\S+)\s+)?bench gc collections=(\d+) full=(\d+) heap=(\d+)"
)


@dataclass(frozen=True)
class Outcome:
    method: str  # empty without transom-gc
    collections: int
    full_collections: int
    heap_bytes: int
    counts: counters.Counts


def _spans(samples: list[counters.Sample]) -> Iterator[counters.Counts]:
    """What each run has cost, less the work of the baseline's oracle."""
    edges = [index for index, sample in enumerate(samples) if sample.tag in (TAG_START, TAG_END)]
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        counts = samples[end].total - samples[start].total
        if inner := samples[start + 1 : end]:
            for span in counters.between(inner, TAG_ORACLE_START, TAG_ORACLE_END):
                counts -= span
        yield counts


def _outcomes(result: counted.Run) -> Iterator[Outcome]:
    lines = RESULT.findall(result.serial)
    for (method, collections, full, heap), counts in zip(
        lines, _spans(result.samples), strict=True
    ):
        yield Outcome(method, int(collections), int(full), int(heap), counts)


def _check_alike(outcomes: Mapping[Peer, Outcome]) -> None:
    for side, outcome in outcomes.items():
        if side not in (BASELINE, OWN_SOFT_DIRTY) and outcome.method != side:
            raise LauncherError(f"transom-gc did not track by the method {side}")
    made = {side: (each.collections, each.full_collections) for side, each in outcomes.items()}
    if len(set(made.values())) != 1:
        raise LauncherError(f"the runs differ in their collections (all, full): {made}")


def _figure(outcomes: Mapping[Peer, Outcome]) -> Figure:
    """Soft-dirty's column has the cheaper of its two sides. The details have both."""
    _check_alike(outcomes)
    baseline = outcomes[BASELINE].counts.instructions
    percent = {
        side: 100 * (outcome.counts.instructions / baseline - 1)
        for side, outcome in outcomes.items()
        if side != BASELINE
    }
    best_peer = {}
    if OWN_SOFT_DIRTY in percent:
        best_peer["soft-dirty"] = min(percent.pop(OWN_SOFT_DIRTY), percent["soft-dirty"])
    details = {
        side: {
            "instructions": outcome.counts.instructions,
            "hypervisor": outcome.counts.host,
            "repeats": outcome.counts.repeats,
            "exits": dict(outcome.counts.exits.most_common()),
            "collections": outcome.collections,
            "full_collections": outcome.full_collections,
            "heap_bytes": outcome.heap_bytes,
        }
        for side, outcome in outcomes.items()
    }
    target = guest.share_of_best_peer(best_peer, PEER_DIVISOR)
    group = "Percent more instructions than with free dirty bits"
    return Figure(group, "Trees under libgc", percent | best_peer, target, details, decimals=1)


def measure(options: Options) -> list[Figure]:
    sides = [
        side
        for side in COMMANDS
        if side == BASELINE or ("transom" if side == "transom" else "none") in options.peers
    ]
    if sides == [BASELINE]:
        return []
    say("measuring a program under libgc")
    result = guest.run("\n".join(COMMANDS[side] for side in sides), map(guest.built, PROGRAMS))
    return [_figure(dict(zip(sides, _outcomes(result), strict=True)))]

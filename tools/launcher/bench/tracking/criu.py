"""What tracking adds to a redis under load and to CRIU's pre-dumps of it.

The baseline is the load with no tracking, and stock CRIU's pre-dumps less their resets of the
soft-dirty bits. Whatever else a side runs is its overhead, from the first pre-dump to redis's end.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from launcher import counters, criu, packages
from launcher.bench import counted
from launcher.bench.model import Figure, Options, Peer
from launcher.bench.tracking import guest
from launcher.errors import LauncherError
from launcher.initramfs import Initramfs
from launcher.machine import MIB
from launcher.process import say
from launcher.workspace import cached

TAG_LOAD, TAG_CHECKPOINT, TAG_EXIT, TAG_DONE = range(64, 68)  # the same in redis.c
PROGRAM = "tests/bench/tracking/criu/criu_redis"
MEMORY = 448 * MIB
PEER_DIVISOR = 3

# The argument of the program for each side.
UNTRACKED, RESETS = "nothing", "reset"
CRIUS = {"transom": "transom-criu", "soft-dirty": "criu"}

# CRIU probes the kernel in its first run, whatever that is for.
WARM_UP = "criu check > /dev/null 2>&1 || true"
LAST_LINE = "bench criu exit"


@dataclass(frozen=True)
class Series:
    """Instructions, of the guest and the hypervisor together."""

    loads: list[int]
    checkpoints: list[int]
    exit: int
    pages: list[int]  # in each pre-dump


def _debian_redis() -> Path:
    def download(folder: Path) -> None:
        say("downloading redis")
        packages.unpack("redis-tools", folder)

    packages.ensure(packages.REDIS)
    # Debian's redis-server is a link to this program, which goes by the name that it is run with.
    return cached("redis", download) / "usr/bin/redis-check-rdb"


def _equip(image: Initramfs) -> None:
    criu.add_to(image, guest.KERNEL)
    redis = _debian_redis()
    image.add_file("/bin/redis-server", redis.read_bytes())
    image.copy_libraries(redis)


def _series(result: counted.Run) -> Iterator[Series]:
    outputs = iter(result.serial.split(LAST_LINE))
    spans: dict[int, list[int]] = {TAG_LOAD: [], TAG_CHECKPOINT: []}
    samples: list[counters.Sample] = result.samples
    for start, end in zip(samples[::2], samples[1::2], strict=True):
        instructions = (end.total - start.total).instructions
        if start.tag != TAG_EXIT:
            spans[start.tag].append(instructions)
            continue
        pages = [int(count) for count in re.findall(r"pages=(\d+)", next(outputs))]
        yield Series(spans[TAG_LOAD], spans[TAG_CHECKPOINT], instructions, pages)
        spans = {tag: [] for tag in spans}


def _figures(runs: Mapping[str, Series]) -> list[Figure]:
    stock, resets, untracked = runs[CRIUS["soft-dirty"]], runs[RESETS], runs[UNTRACKED]
    dumps = [
        dump - reset for dump, reset in zip(stock.checkpoints, resets.checkpoints, strict=True)
    ]
    sides = {side: runs[program] for side, program in CRIUS.items() if program in runs}
    parts = {
        "The first pre-dump, and the end": {
            side: run.checkpoints[0] - dumps[0] + run.exit - stock.exit
            for side, run in sides.items()
        },
        "The load": {side: sum(run.loads) - sum(untracked.loads) for side, run in sides.items()},
        "Three increments": {
            side: sum(run.checkpoints[1:]) - sum(dumps[1:]) for side, run in sides.items()
        },
    }
    baseline = sum(untracked.loads) + sum(dumps)
    percent: dict[Peer, float] = {
        side: 100 * sum(part[side] for part in parts.values()) / baseline for side in sides
    }
    target = guest.share_of_best_peer(percent, PEER_DIVISOR)
    details = {side: vars(run) | {"baseline": baseline} for side, run in sides.items()}
    pages = {side: sum(run.pages[1:]) for side, run in sides.items()}
    group = "Percent more instructions than with free dirty bits"
    return [
        Figure(group, "CRIU on redis", percent, target, details, decimals=1),
        *(
            Figure("Million instructions added to CRIU on redis", name, _millions(part), decimals=1)
            for name, part in parts.items()
        ),
        Figure("Pages dumped from redis", "Three increments", pages),
    ]


def _millions(counts: Mapping[Peer, int]) -> dict[Peer, float]:
    return {side: count / 1e6 for side, count in counts.items()}


def measure(options: Options) -> list[Figure]:
    """Soft-dirty is always measured, as the baseline derives from it."""
    if "transom" not in options.peers:
        return []
    say("measuring CRIU on redis")
    sides = [UNTRACKED, RESETS, *CRIUS.values()]
    script = [WARM_UP, "export TRANSOM_TRACK_METHOD=transom"]
    script += [f"mkdir /tmp/run; cd /tmp/run; criu_redis {side}; rm -r /tmp/run" for side in sides]
    result = guest.run("\n".join(script), [guest.built(PROGRAM)], memory=MEMORY, equip=_equip)
    if complaint := re.search(r"transom-criu: .*", result.serial):
        raise LauncherError(complaint[0])
    return _figures(dict(zip(sides, _series(result), strict=True)))

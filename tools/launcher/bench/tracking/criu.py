"""What tracking adds to a redis under load and to CRIU's pre-dumps of it.

The baseline is the load with no tracking, and stock CRIU's pre-dumps less their resets of the
soft-dirty bits. Whatever else a side runs is its overhead, from the first pre-dump to redis's end.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from launcher import criu, packages
from launcher.bench import counted
from launcher.bench.model import Figure, Options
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

IN_LOAD, IN_INCREMENTS, ONCE = "The load", "Three increments", "The first pre-dump, and the end"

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
    samples = result.samples
    for start, end in zip(samples[::2], samples[1::2], strict=True):
        instructions = (end.total - start.total).instructions
        if start.tag != TAG_EXIT:
            spans[start.tag].append(instructions)
            continue
        pages = [int(count) for count in re.findall(r"pages=(\d+)", next(outputs))]
        yield Series(spans[TAG_LOAD], spans[TAG_CHECKPOINT], instructions, pages)
        spans = {tag: [] for tag in spans}


def _added(run: Series, runs: Mapping[str, Series]) -> dict[str, int]:
    """A side's instructions beyond the baseline's."""
    stock, resets = runs[CRIUS["soft-dirty"]], runs[RESETS]
    dumps = [
        own - (plain - reset)
        for own, plain, reset in zip(
            run.checkpoints, stock.checkpoints, resets.checkpoints, strict=True
        )
    ]
    return {
        IN_LOAD: sum(run.loads) - sum(runs[UNTRACKED].loads),
        IN_INCREMENTS: sum(dumps[1:]),
        ONCE: dumps[0] + run.exit - stock.exit,
    }


def _figures(runs: Mapping[str, Series]) -> list[Figure]:
    sides = {side: runs[program] for side, program in CRIUS.items()}
    added = {side: _added(run, runs) for side, run in sides.items()}

    def overhead(name: str, first: int, parts: tuple[str, ...]) -> Figure:
        baseline = sum(runs[UNTRACKED].loads) + sum(sides["soft-dirty"].checkpoints[first:])
        baseline -= sum(runs[RESETS].checkpoints[first:])
        percent = {
            side: 100 * sum(added[side][part] for part in parts) / baseline for side in sides
        }
        target = guest.share_of_best_peer(percent, PEER_DIVISOR)
        details = {side: vars(run) | {"baseline": baseline} for side, run in sides.items()}
        group = "Percent more instructions than with free dirty bits"
        return Figure(group, name, percent, target, details, decimals=1)

    def millions(part: str) -> Figure:
        values = {side: added[side][part] / 1e6 for side in sides}
        return Figure("Million instructions added to CRIU on redis", part, values, decimals=1)

    pages = {side: sum(run.pages[1:]) for side, run in sides.items()}
    return [
        overhead("CRIU on redis, increments", 1, (IN_LOAD, IN_INCREMENTS)),
        overhead("CRIU on redis, with set-up and end", 0, (IN_LOAD, IN_INCREMENTS, ONCE)),
        *map(millions, (IN_LOAD, IN_INCREMENTS, ONCE)),
        Figure("Pages dumped from redis", IN_INCREMENTS, pages),
    ]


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

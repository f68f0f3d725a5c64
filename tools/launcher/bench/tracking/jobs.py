"""Runs tests/bench/tracking/main.c, and sorts the counters by job and by round."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from launcher import counters
from launcher.bench import counted
from launcher.bench.model import METHODS, Options
from launcher.bench.tracking import guest
from launcher.errors import LauncherError

TAG_JOB, TAG_START, TAG_MIDDLE, TAG_END = range(32, 36)  # the same in the program
UNTRACKED = "none"

RESULT = re.compile(r"bench (\S+) written=(\d+) reported=(\d+)")


@dataclass(frozen=True)
class Job:
    """Each of the counts is that of the median round, which leaves out most timer ticks."""

    name: str
    written: int  # pages, in all rounds
    reported: int
    first_half: counters.Counts
    second_half: counters.Counts
    whole: counters.Counts


def methods(options: Options) -> Sequence[str]:
    """The peers are what a Linux has without Transom."""
    wanted = {"transom": "transom" in options.peers}
    return [method for method in METHODS if wanted.get(method, "none" in options.peers)]


def writes(
    layout: str, mapped_mib: int, touched_mib: int, jobs: Iterable[tuple[str, int, int]]
) -> str:
    """A command for jobs on one heap. Each is a method, the pages to write, and the rounds."""
    words = (":".join(map(str, job)) for job in jobs)
    return f"tracking_bench writes {layout} {mapped_mib} {touched_mib} {' '.join(words)}"


def parse(result: counted.Run) -> list[Job]:
    lines = RESULT.findall(result.serial)
    edges = [index for index, sample in enumerate(result.samples) if sample.tag == TAG_JOB]
    if len(edges) != 2 * len(lines):
        raise LauncherError(f"{len(lines)} jobs have set {len(edges)} markers:\n{result.serial}")
    jobs = []
    for (name, written, reported), start, end in zip(lines, edges[::2], edges[1::2], strict=True):
        rounds = counted.Run("", result.samples[start:end])
        spans = ((TAG_START, TAG_MIDDLE), (TAG_MIDDLE, TAG_END), (TAG_START, TAG_END))
        medians = (guest.median(rounds, *span) for span in spans)
        jobs.append(Job(name, int(written), int(reported), *medians))
    return jobs


def run(commands: Iterable[str], memory: int) -> list[Job]:
    program = guest.built("tests/bench/tracking/tracking_bench")
    return parse(guest.run("\n".join(commands), [program], memory=memory))


def details(span: counters.Counts) -> dict[str, object]:
    return {
        "guest": span.guest,
        "hypervisor": span.host,
        "repeats": span.repeats,
        "exits": dict(span.exits.most_common()),
    }

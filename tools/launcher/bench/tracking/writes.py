"""What tracking adds to writing pages and collecting them, and what it adds to other work."""

from collections.abc import Callable, Mapping, Sequence

from launcher.bench.model import Figure, Options, Peer, Target
from launcher.bench.tracking import guest, jobs
from launcher.bench.tracking.jobs import UNTRACKED, Job
from launcher.machine import MIB
from launcher.process import say

HEAP_MIB = 128
GUEST_MEMORY = 640 * MIB  # with under 512 MiB, Linux turns transparent huge pages off
PAGES_WRITTEN = (256, 16384)
ROUNDS = 5
HUGE_PAGES_WRITTEN = 256
LONG_ROUND = 16384  # pages. A peer's has so many timer ticks that all rounds are alike.

PEER_DIVISOR = 5
LOG_ENTRIES = 512
MOST_EXTRA_PERCENT = 1
SWITCHES = 20  # in a round of chores
# The scheduler and the page allocator do not take the same path in every run.
NOISE_PERCENT = 1

# What a timer tick causes. A round of 16,384 pages is too long to be without one.
TICK_EXITS = ("external-interrupt", "preemption-timer", "interrupt-window", "wrmsr")

CHORES = (
    "rmmod transom",
    "tracking_bench chores never",
    "insmod /lib/modules/transom.ko",
    "tracking_bench chores closed",
    "tracking_bench chores open",
)


def write_figures(
    name: str, pages: int, by_method: Mapping[Peer, Job], gated: bool
) -> list[Figure]:
    plain = by_method[UNTRACKED].whole
    tracked = {method: job for method, job in by_method.items() if method != UNTRACKED}

    def each(value: Callable[[Job], float]) -> dict[Peer, float]:
        return {method: value(job) for method, job in tracked.items()}

    def logging_exits(job: Job) -> float:
        exits = job.whole.exits
        others = exits.total() - exits["vmcall"] - sum(exits[reason] for reason in TICK_EXITS)
        return others * LOG_ENTRIES / pages

    added = each(lambda job: (job.whole.instructions - plain.instructions) / pages)
    repeats = each(lambda job: (job.whole.repeats - plain.repeats) / pages)
    hypercalls = each(lambda job: job.whole.exits["vmcall"])
    extra = each(lambda job: 100 * (job.reported - job.written) / job.written)
    target = guest.share_of_best_peer(added, PEER_DIVISOR) if gated else None
    details = {
        method: {"write": jobs.details(job.first_half), "collect": jobs.details(job.second_half)}
        for method, job in tracked.items()
    }
    one, few = Target("", 1), Target("", MOST_EXTRA_PERCENT)
    return [
        Figure("Added instructions per written page", name, added, target, details),
        Figure("Added REP iterations per written page", name, repeats, decimals=1),
        Figure("Exits per 512 written pages", name, each(logging_exits), one, decimals=2),
        Figure("Hypercalls per collection", name, hypercalls, one),
        Figure("Percent more pages reported than written", name, extra, few, decimals=1),
    ]


def chore_figures(never: Job, closed: Job, tracked: Job) -> list[Figure]:
    def figure(group: str, name: str, value: float, limit: float | None, job: Job) -> Figure:
        target = None if limit is None else Target("", limit)
        details = {"transom": jobs.details(job.whole)}
        return Figure(group, name, {"transom": value}, target, details, decimals=1)

    switch, idle = "A tracked process's context switch", "With the module loaded, and no tracker"
    switching = tracked.first_half
    added = (switching.instructions - never.first_half.instructions) / SWITCHES
    percent = 100 * (closed.whole.guest / never.whole.guest - 1)
    return [
        figure(switch, "Exits", switching.exits.total() / SWITCHES, 0, tracked),
        figure(switch, "Added instructions", added, None, tracked),
        figure(idle, "Exits", closed.whole.exits.total(), 0, closed),
        figure(idle, "Hypervisor's instructions", closed.whole.host, 0, closed),
        figure(idle, "Percent more guest instructions", percent, NOISE_PERCENT, closed),
    ]


def _job(method: str, pages: int) -> tuple[str, int, int]:
    is_long = pages >= LONG_ROUND and method not in (UNTRACKED, "transom")
    return method, pages, 1 if is_long else ROUNDS


def measure_methods(tracking: Sequence[str]) -> list[Figure]:
    methods = [UNTRACKED, *tracking]
    say("measuring writes and collections")
    cases = [*(("small", pages) for pages in PAGES_WRITTEN), ("huge", HUGE_PAGES_WRITTEN)]
    commands = [
        jobs.writes(layout, HEAP_MIB, HEAP_MIB, (_job(method, pages) for method in methods))
        for layout, pages in cases
    ]
    results = iter(jobs.run([*commands, *(CHORES if "transom" in methods else ())], GUEST_MEMORY))
    figures = []
    for layout, pages in cases:
        name = f"{pages:,} pages" + (", in huge pages" if layout == "huge" else "")
        by_method = {method: next(results) for method in methods}
        figures += write_figures(name, pages, by_method, gated=layout == "small")
    return figures + (chore_figures(*results) if "transom" in methods else [])


def measure(options: Options) -> list[Figure]:
    methods = jobs.methods(options)
    return measure_methods(methods) if methods else []

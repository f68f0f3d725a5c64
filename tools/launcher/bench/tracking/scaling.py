"""Whether a collection's cost follows the pages written, or the memory that is mapped."""

from launcher.bench.model import Figure, Options, Peer, Target
from launcher.bench.tracking import jobs
from launcher.machine import MIB
from launcher.process import say

SMALL_MIB = 128
LARGE_MIB = 10 * SMALL_MIB
GUEST_MEMORY = (LARGE_MIB + 256) * MIB
PAGES = 256
ROUNDS = 3
MOST_TIMES = 1.2
# The other peers do the same scan more slowly, which would only make the run longer.
MEASURED = ("transom", "pagemap-scan")

# By name: the layout, the MiB mapped, the MiB touched, and whether the target holds for it.
BASE = f"{SMALL_MIB} MiB"
HEAPS = {
    BASE: ("small", SMALL_MIB, SMALL_MIB, False),
    f"{LARGE_MIB:,} MiB, all touched": ("small", LARGE_MIB, LARGE_MIB, True),
    f"{LARGE_MIB:,} MiB, {SMALL_MIB} touched": ("small", LARGE_MIB, SMALL_MIB, True),
    "The same, and a page in every 2 MiB": ("sparse", LARGE_MIB, SMALL_MIB, False),
}


def measure(options: Options) -> list[Figure]:
    methods = [method for method in jobs.methods(options) if method in MEASURED]
    if not methods:
        return []
    say("measuring collections from larger mappings")
    each_method = [(method, PAGES, ROUNDS) for method in methods]
    commands = [jobs.writes(*heap[:3], each_method) for heap in HEAPS.values()]
    results = iter(jobs.run(commands, GUEST_MEMORY))
    spans = {name: {method: next(results).second_half for method in methods} for name in HEAPS}
    base = spans[BASE].get("transom")
    target = Target(f"{BASE} x {MOST_TIMES}", MOST_TIMES * base.instructions if base else None)
    figures = []
    for name, (*_, gated) in HEAPS.items():
        values: dict[Peer, float] = {key: span.instructions for key, span in spans[name].items()}
        details = {method: jobs.details(span) for method, span in spans[name].items()}
        group = f"Instructions to collect {PAGES} pages"
        figures.append(Figure(group, name, values, target if gated else None, details))
    return figures

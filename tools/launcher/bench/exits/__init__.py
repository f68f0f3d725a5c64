"""The benchmark `exits`: what it costs to be virtualized at all."""

from launcher.bench.exits import linux, memory, micro
from launcher.bench.model import Part

PARTS: dict[str, Part] = {
    "micro": micro.measure,
    "linux": linux.measure,
    "memory": memory.measure,
}

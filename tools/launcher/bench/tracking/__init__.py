"""The benchmark `tracking`: what it costs to learn which pages a program has written."""

from launcher.bench.model import Part
from launcher.bench.tracking import criu, gc, scaling, writes

PARTS: dict[str, Part] = {
    "writes": writes.measure,
    "scaling": scaling.measure,
    "gc": gc.measure,
    "criu": criu.measure,
}

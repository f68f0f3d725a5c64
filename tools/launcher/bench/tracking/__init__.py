"""The benchmark `tracking`: what it costs to learn which pages a program has written."""

from launcher.bench.model import Part

PARTS: dict[str, Part] = {}

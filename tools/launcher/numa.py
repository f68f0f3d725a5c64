"""The SRAT and SLIT that give Bochs its nodes (ACPI 6.5, sections 5.2.16 and 5.2.17)."""

import struct
from collections.abc import Iterator

from launcher.machine import GIB, Machine

LOCAL_DISTANCE = 10
REMOTE_DISTANCE = 20

HEADER = struct.Struct("<4sIBB6s8sI4sI")
CHECKSUM_OFFSET = 9
SRAT_PREAMBLE = struct.pack("<I8x", 1)
SRAT_CPU = struct.Struct("<BBBBI8x")
SRAT_MEMORY = struct.Struct("<BBI2xQQ4xI8x")
SRAT_TYPE_CPU = 0
SRAT_TYPE_MEMORY = 1
SRAT_ENABLED = 1

# Bochs moves the RAM that would lie in this range above it.
HOLE_START = 3 * GIB
HOLE_SIZE = GIB


def _table(signature: bytes, revision: int, body: bytes) -> bytes:
    length = HEADER.size + len(body)
    header = HEADER.pack(signature, length, revision, 0, b"TRANSM", b"LAUNCHER", 1, b"TRSM", 1)
    table = bytearray(header + body)
    table[CHECKSUM_OFFSET] = -sum(table) % 256
    return bytes(table)


def memory_ranges(machine: Machine) -> Iterator[tuple[int, int, int]]:
    """Yields the node, start and end of each range of physical addresses."""
    start = 0
    for node, size in enumerate(machine.node_memory()):
        end = start + size
        if start < HOLE_START:
            yield node, start, min(end, HOLE_START)
        if end > HOLE_START:
            yield node, max(start, HOLE_START) + HOLE_SIZE, end + HOLE_SIZE
        start = end


def srat(machine: Machine) -> bytes:
    cpus = [
        SRAT_CPU.pack(SRAT_TYPE_CPU, SRAT_CPU.size, machine.node_of(cpu), cpu, SRAT_ENABLED)
        for cpu in range(machine.cpus)
    ]
    ranges = [
        SRAT_MEMORY.pack(SRAT_TYPE_MEMORY, SRAT_MEMORY.size, node, start, end - start, SRAT_ENABLED)
        for node, start, end in memory_ranges(machine)
    ]
    return _table(b"SRAT", 3, b"".join([SRAT_PREAMBLE, *cpus, *ranges]))


def slit(machine: Machine) -> bytes:
    nodes = range(machine.nodes)
    distances = bytes(LOCAL_DISTANCE if a == b else REMOTE_DISTANCE for a in nodes for b in nodes)
    return _table(b"SLIT", 1, struct.pack("<Q", machine.nodes) + distances)

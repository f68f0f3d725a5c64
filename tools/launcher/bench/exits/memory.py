"""The memory that Transom keeps for itself, on machines of several shapes."""

import json
from dataclasses import dataclass
from typing import Any

from launcher import boot, emulator
from launcher.bench import counted
from launcher.bench.model import Figure, Options, Target
from launcher.machine import GIB, MIB, Guest, Host, Machine
from launcher.process import say
from launcher.workspace import scratch_dir

KIB = 1 << 10
OPEN_SHELL = b"\x1d"


@dataclass(frozen=True)
class Shape:
    cpus: int
    ram: int
    vms: int
    vcpus: int  # in each VM

    def __str__(self) -> str:
        return f"{self.cpus} CPU, {self.ram // MIB}M, {self.vms} VM x {self.vcpus} vCPU"

    def allowance(self) -> float:
        per_vm = 256 * KIB + 48 * KIB * self.vcpus
        return 4 * MIB + 128 * KIB * self.cpus + per_vm * self.vms + 0.0005 * self.ram


SHAPES = (
    Shape(cpus=1, ram=256 * MIB, vms=1, vcpus=1),
    Shape(cpus=2, ram=512 * MIB, vms=8, vcpus=4),
    Shape(cpus=8, ram=8 * GIB, vms=2, vcpus=8),
)


def _info(shape: Shape) -> Any:
    """Asks once every vCPU has run, in case something is allocated only then."""
    machine = Machine(cpus=shape.cpus, memory=shape.ram)
    kernel = counted.built("idle")
    guests = [Guest(f"vm{n}", kernel, vcpus=shape.vcpus, memory=32 * MIB) for n in range(shape.vms)]
    with (
        scratch_dir() as scratch,
        emulator.start(boot.for_guests(machine, Host(), guests, scratch)) as running,
    ):
        counted.wait_for_guest(running, lambda: running.serial.count(b"bench idle") == shape.vms)
        running.send(OPEN_SHELL + b"info --json\r")
        return json.loads(running.wait_for(rb"(\{.*\})\r*\n", counted.TIMEOUT_SECONDS)[1])


def _figure(shape: Shape) -> Figure:
    say(f"measuring Transom's memory with {shape}")
    memory = _info(shape)["memory"]
    return Figure(
        "Hypervisor's own memory in KiB",
        str(shape),
        {"transom": memory["hypervisor_bytes"] / KIB},
        Target("formula", shape.allowance() / KIB),
        {"transom": memory},
    )


def measure(options: Options) -> list[Figure]:
    return [_figure(shape) for shape in SHAPES] if "transom" in options.peers else []

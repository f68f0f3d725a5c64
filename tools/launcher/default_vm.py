"""The VM that boots when there is no configuration: Debian's kernel, with most of the machine."""

import shlex
from pathlib import Path

from launcher.errors import UsageError
from launcher.initramfs import INTERACTIVE_SHELL
from launcher.kernels import debian_kernel
from launcher.machine import LINUX_CMDLINE, MIB, Guest, Host, Machine

NAME = "linux"
MAX_VCPUS = 64
FRAME = 2 * MIB

GREETING = """
This is Transom's default VM: Debian's Linux, BusyBox and the SDK.
To see a program learn which of its pages have changed, type:

    transom-demo
"""
SHELL_SCRIPT = f"echo {shlex.quote(GREETING)}\n{INTERACTIVE_SHELL}"

# Left for the firmware, for Transom, and for the frames that the ends of ranges cut short.
HOST_RESERVE = 40 * MIB
RESERVE_PER_CPU = MIB
RESERVE_PER_NODE = 2 * FRAME
RESERVE_FRACTION = 256

LINUX_NEEDS = 96 * MIB
# The archive is unpacked while it still takes up memory, and into at most half of the rest.
INITRD_FACTOR = 3


def guest_memory(machine: Machine, kernel_size: int, initrd_size: int) -> int:
    """Transom keeps the kernel and the initramfs, so that it can start the VM again."""
    reserve = HOST_RESERVE + kernel_size + initrd_size + machine.memory // RESERVE_FRACTION
    reserve += machine.cpus * RESERVE_PER_CPU + machine.nodes * RESERVE_PER_NODE
    memory = (machine.memory - reserve) // FRAME * FRAME
    if (shortage := LINUX_NEEDS + INITRD_FACTOR * initrd_size - memory) > 0:
        enough = (machine.memory + shortage + shortage // RESERVE_FRACTION + 2 * FRAME) // MIB
        raise UsageError(
            f"{machine.memory // MIB}M is too little for the default VM and its"
            f" {initrd_size // MIB}M of files: use --memory {enough}M or more"
        )
    return memory


def guest(machine: Machine, host: Host, initrd: Path) -> Guest:
    kernel = debian_kernel(host.kernel).image
    flags = machine.bare_linux_flags() if host.under == "none" else ""
    return Guest(
        name=NAME,
        kernel=kernel,
        initrd=initrd,
        cmdline=f"{LINUX_CMDLINE} {flags}".strip(),
        vcpus=min(machine.cpus, MAX_VCPUS),
        memory=guest_memory(machine, kernel.stat().st_size, initrd.stat().st_size),
    )

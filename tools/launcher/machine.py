"""What is to be booted: the emulated server, the software that hosts the guests, and the guests."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from launcher.errors import UsageError
from launcher.kernels import DEFAULT_VERSION

MIB = 1 << 20
GIB = 1 << 30

SUPERVISOR_PORT = 0xE9
EXIT_PORT = 0xF4

MAX_CPUS = {"intel": 8, "amd": 255}
MIN_NODE_MEMORY = 32 * MIB

# These skip work at boot, and tell the kernel nothing about the machine.
QUICK_CMDLINE = "console=ttyS0,115200 quiet cryptomgr.notests"
# amd_pstate warns in every VM on AMD, as none has a say in the CPU's frequency.
LINUX_CMDLINE = f"{QUICK_CMDLINE} initcall_blacklist=amd_pstate_init"


@dataclass(frozen=True)
class Machine:
    """The emulated server: `intel` is Bochs with VMX, and `amd` is QEMU with SVM."""

    on: Literal["intel", "amd"] = "intel"
    cpus: int = 2
    nodes: int = 1
    memory: int = 512 * MIB
    cpu_model: str | None = None
    ips: int = 50_000_000  # Bochs's instructions per emulated second, and so its TSC's rate
    com_port: int = 1  # the serial port that is joined to the launcher

    def __post_init__(self) -> None:
        if not 1 <= self.cpus <= MAX_CPUS[self.on]:
            raise UsageError(f"--cpus {self.cpus}: {self.on} has 1 to {MAX_CPUS[self.on]} CPUs")
        if not 1 <= self.nodes <= self.cpus:
            raise UsageError(f"--nodes {self.nodes}: {self.cpus} CPUs make 1 to {self.cpus} nodes")
        if self.memory % MIB:
            raise UsageError("--memory must be a whole number of MiB")
        if self.memory < self.nodes * MIN_NODE_MEMORY:
            raise UsageError(f"--memory must give each node at least {MIN_NODE_MEMORY // MIB}M")

    def node_of(self, cpu: int) -> int:
        return cpu * self.nodes // self.cpus

    def node_memory(self) -> list[int]:
        """The bytes of each node: equal multiples of 2 MiB, with the remainder in the last."""
        share = self.memory // self.nodes // (2 * MIB) * (2 * MIB)
        return [share] * (self.nodes - 1) + [self.memory - share * (self.nodes - 1)]

    def bare_linux_flags(self) -> str:
        """What Linux must be told to run directly on this machine."""
        if self.on == "amd":
            return ""
        # Bochs's CPUID claims a rate that its TSC does not run at, and its MWAIT does not sleep.
        return f"tsc_early_khz={self.ips // 1000} tsc=reliable no_timer_check idle=halt"


@dataclass(frozen=True)
class Host:
    """What runs the guests."""

    under: Literal["transom", "kvm", "none"] = "transom"
    mitigations: bool = True
    kernel: str = DEFAULT_VERSION  # the Linux that hosts KVM
    settings: tuple[tuple[str, str], ...] = ()  # more keys for Transom's [host] section


@dataclass(frozen=True)
class Guest:
    """One VM. The kernel is a bzImage or an ELF file. Bare, it gets the whole machine."""

    name: str
    kernel: Path
    initrd: Path | None = None
    cmdline: str = ""
    vcpus: int = 1
    memory: int = 128 * MIB

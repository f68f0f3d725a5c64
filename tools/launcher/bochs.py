"""The `intel` machine: Bochs's configuration, and what its endings mean."""

import re
from pathlib import Path

from launcher import packages
from launcher.bochs_build import MSRS, Bochs, ensure_bochs
from launcher.machine import MIB, Machine
from launcher.process import say
from launcher.workspace import cache_dir

DEFAULT_CPU = "corei7_icelake_u"
# This model has no SPP, which Debian 12's own Bochs gets wrong.
UNPATCHED_CPU = "corei7_skylake_x"
MAX_RESIDENT_MIB = 2048

POWER_OFF = "ACPI control: soft power off"
UNKNOWN_MODEL = "cpu directive malformed"
COMPLAINT = re.compile(r">>PANIC<< (.*)")


def ensure() -> Bochs:
    packages.ensure(packages.BOCHS)
    return ensure_bochs(cache_dir(), say)


def configuration(machine: Machine, model: str, iso_name: str, serial_port: int) -> str:
    megabytes = machine.memory // MIB
    memory = f"guest={megabytes}, host={min(megabytes, MAX_RESIDENT_MIB)}"
    if megabytes > MAX_RESIDENT_MIB:
        memory += ", block_size=2048"
    return f"""\
display_library: nogui
romimage: file=/usr/share/bochs/BIOS-bochs-latest, options=fastboot
vgaromimage: file=/usr/share/vgabios/vgabios.bin
cpu: model={model}, count={machine.cpus}, ips={machine.ips}
cpu: reset_on_triple_fault=0, msrs="msrs.def"
memory: {memory}
clock: sync=none, time0=utc
pci: enabled=1, chipset=i440fx
ata0-master: type=cdrom, path={iso_name}, status=inserted
boot: cdrom
com{machine.com_port}: enabled=1, mode=socket-client, dev=127.0.0.1:{serial_port}
port_e9_hack: enabled=1
speaker: enabled=0
panic: action=fatal
info: action=ignore
error: action=ignore
"""


def command(machine: Machine, iso: Path, serial_port: int) -> list[str]:
    """Writes Bochs's files beside the ISO, in whose folder the command must run."""
    bochs = ensure()
    model = machine.cpu_model or (DEFAULT_CPU if bochs.patched else UNPATCHED_CPU)
    (iso.parent / "msrs.def").write_bytes(MSRS.read_bytes())
    (iso.parent / "bochsrc").write_text(configuration(machine, model, iso.name, serial_port))
    words = [str(bochs.binary), "-q", "-f", "bochsrc"]
    if not bochs.patched:
        # Debian's build starts in its debugger.
        (iso.parent / "debugger.rc").write_text("continue\nquit\n")
        words += ["-rc", "debugger.rc"]
    return words


def failure(log: str) -> str | None:
    if UNKNOWN_MODEL in log:
        return "Bochs has no such CPU model"
    return "\n".join(COMPLAINT.findall(log)) or None


def guest_status(_returncode: int, log: str) -> int | None:
    """0 after a power-off, else None. Bochs's own status is the same as after a panic."""
    return 0 if POWER_OFF in log else None

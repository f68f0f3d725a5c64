"""Puts Debian's CRIU into a Linux guest, with the kernel modules that it cannot do without."""

import re
from pathlib import Path

from launcher import packages
from launcher.initramfs import BUSYBOX, Initramfs
from launcher.kernels import Kernel, debian_kernel
from launcher.process import say
from launcher.workspace import cached

PROGRAM = "usr/sbin/criu"
SOCKET_MODULES = ("unix_diag", "netlink_diag", "af_packet_diag", "tcp_diag", "udp_diag", "raw_diag")
PROBED_MODULES = ("nf_tables", "veth")


def debian_criu() -> Path:
    """Unpacked, because this computer has no use for it. Its libraries are installed."""

    def download(folder: Path) -> None:
        say("downloading CRIU")
        packages.unpack("criu", folder)

    packages.ensure(packages.CRIU)
    return cached("criu", download) / PROGRAM


def _add_modules(image: Initramfs, kernel: Kernel) -> None:
    """The kernel has BusyBox's modprobe load each one when CRIU first needs it."""
    folder = f"/lib/modules/{kernel.release}"
    dependencies: dict[str, str] = {}
    aliases: dict[bytes, str] = {}
    for wanted in (*SOCKET_MODULES, *PROBED_MODULES):
        earlier = ""
        for name, content in kernel.modules(wanted).items():
            image.add_file(f"{folder}/{name}.ko", content, 0o644)
            dependencies.setdefault(name, earlier)
            aliases |= dict.fromkeys(re.findall(rb"(?<=\0)alias=([^\0]+)", content), name)
            earlier = f" {name}.ko{earlier}"
    tables = {
        "modules.dep": [f"{name}.ko:{others}\n" for name, others in dependencies.items()],
        "modules.alias": [f"alias {alias.decode()} {name}\n" for alias, name in aliases.items()],
    }
    for table, lines in tables.items():
        image.add_file(f"{folder}/{table}", "".join(lines).encode(), 0o644)
    image.add_link("/sbin/modprobe", BUSYBOX)


def add_to(image: Initramfs, version: str) -> None:
    program = debian_criu()
    image.add_file(f"/{PROGRAM}", program.read_bytes())
    image.copy_libraries(program)
    image.add_directory("/run")  # CRIU keeps the results of its probes there
    _add_modules(image, debian_kernel(version))

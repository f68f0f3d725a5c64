"""The initramfs of a Linux host that runs the guests on Debian's stock QEMU and KVM."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from launcher import build, kernel_format, packages
from launcher.initramfs import Initramfs, busybox_initramfs
from launcher.kernels import Kernel
from launcher.machine import EXIT_PORT, MIB, Guest, Machine
from launcher.process import run
from launcher.workspace import ROOT

# The machine gets this much more, so that its guests can be as large as they are on Transom.
HOST_MEMORY = 256 * MIB

QEMU = Path("/usr/bin/qemu-system-x86_64")
FIRMWARE = (
    Path("/usr/share/seabios/bios-256k.bin"),
    *(
        Path("/usr/share/qemu") / name
        for name in ("kvmvapic.bin", "linuxboot_dma.bin", "multiboot_dma.bin", "pvh.bin")
    ),
)
VENDOR_MODULE = {"intel": "kvm-intel", "amd": "kvm-amd"}


def _loadable_kernel(kernel: Path, scratch: Path) -> bytes:
    """QEMU takes a Multiboot kernel only in a 32-bit ELF file."""
    if not (kernel_format.is_elf64(kernel) and kernel_format.is_multiboot(kernel)):
        return kernel.read_bytes()
    converted = scratch / "multiboot32.elf"
    run(["llvm-objcopy", "--strip-all", "--output-target=elf32-i386", kernel, converted])
    return converted.read_bytes()


def _qemu_command(guest: Guest, console: str) -> list[str]:
    command = [str(QEMU), "-accel", "kvm", "-cpu", "host", "-M", "q35,smm=off,sata=off"]
    command += ["-nodefaults", "-display", "none", "-nic", "none", "-L", "/firmware"]
    command += ["-smp", str(guest.vcpus), "-m", f"{guest.memory // MIB}M"]
    command += ["-chardev", f"{console},id=console", "-serial", "chardev:console"]
    command += ["-device", f"isa-debug-exit,iobase={EXIT_PORT},iosize=4"]
    command += ["-kernel", "kernel", "-append", guest.cmdline]
    return command + (["-initrd", "initrd"] if guest.initrd else [])


def host_initramfs(
    machine: Machine, kernel: Kernel, guests: Sequence[Guest], scratch: Path
) -> Initramfs:
    packages.ensure(packages.COMPILER + packages.QEMU)
    script = (ROOT / "tools/guest/kvm-host.sh").read_text()
    programs = {"transom-event": build.guest_program("transom-event")}
    image = busybox_initramfs(script, [QEMU], programs)
    for rom in FIRMWARE:
        image.add_file(f"/firmware/{rom.name}", rom.read_bytes())
    for index, (name, module) in enumerate(kernel.modules(VENDOR_MODULE[machine.on]).items()):
        image.add_file(f"/modules/{index:02}-{name}.ko", module)
    # On a terminal, "stdio" would turn on the translation of line ends.
    console = "pipe,path=/dev/ttyS0" if len(guests) == 1 else "stdio"
    for guest in guests:
        folder = f"/guests/{guest.name}"
        image.add_file(f"{folder}/kernel", _loadable_kernel(guest.kernel, scratch))
        if guest.initrd:
            image.add_file(f"{folder}/initrd", guest.initrd.read_bytes())
        start = f"exec {shlex.join(_qemu_command(guest, console))}\n"
        image.add_file(f"{folder}/start", os.fsencode(start))
    return image

"""Boots the test image on machines that the launcher's options cannot describe."""

import re
import socket
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from launcher import emulator, grub, qemu
from launcher.boot import Boot
from launcher.machine import SUPERVISOR_PORT, Machine
from launcher.process import die_with_launcher

TIMEOUT = 120
COM2 = "-chardev file,id=second,path=com2 -device isa-serial,index=1,chardev=second"
TYPED = b"typed " + b"0123456789" * 30 + b"\n"
INITRD = bytes(range(251)) * 4096

# The VM is there only to have its files loaded.
VM = "[vm test]\nkernel = my kernel\ninitrd = initrd\nmemory = 16M\n"

grub.MODULE_OF_COMMAND["wrmsr"] = "wrmsr"


@dataclass
class Run:
    output: str  # of COM1
    com2: str
    status: int

    def facts(self, name: str) -> list[str]:
        return re.findall(rf"^transom: fact {name} = (.*)$", self.output, re.MULTILINE)

    def backtrace(self) -> list[str]:
        return re.findall(r"^  0x\w+ (\w+)\+0x", self.output, re.MULTILINE)


def acpi_table(signature: bytes, body: bytes) -> bytes:
    table = bytearray(struct.pack("<4sIB27x", signature, 36 + len(body), 2) + body)
    table[9] = -sum(table) % 256
    return bytes(table)


def madt(apic_ids: Sequence[int]) -> bytes:
    cpus = b"".join(struct.pack("<BB2xII4x", 9, 16, apic_id, 1) for apic_id in apic_ids)
    ioapic = struct.pack("<BB2xII", 1, 12, 0xFEC00000, 0)
    return acpi_table(b"APIC", struct.pack("<II", 0xFEE00000, 1) + cpus + ioapic)


def spcr(port: int) -> bytes:
    return acpi_table(b"SPCR", struct.pack("<4xBBxxQ28x", 1, 8, port))


@contextmanager
def _start_qemu(boot: Boot, options: Sequence[str]) -> Iterator[emulator.Emulator]:
    line, far_end = socket.socketpair()
    command = qemu.command(boot.machine, boot.iso.name, far_end.fileno(), may_reset=False)
    process = subprocess.Popen(
        [*command, *COM2.split(), *options],
        bufsize=0,
        cwd=boot.iso.parent,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        pass_fds=[far_end.fileno()],
        preexec_fn=die_with_launcher(),
    )
    far_end.close()
    with line, process:
        try:
            yield emulator.Emulator(boot, process, line)
        finally:
            process.kill()


def _converse(running: emulator.Emulator) -> int:
    def statuses() -> list[int]:
        return [int(line.split()[1]) for line in running.lines if line.startswith("exit ")]

    running.wait_until(lambda: "listening" in running.lines or statuses() or running.ended, TIMEOUT)
    if "listening" in running.lines:
        running.send(TYPED)
    running.wait_until(lambda: statuses() or running.ended, TIMEOUT)
    if not statuses():
        return running.guest_status()
    # The serial line has a buffer of its own, which may hold more than one read takes.
    read = -1
    while read < len(running.serial):
        read = len(running.serial)
        running.pump(0)
    return statuses()[0]


def boot(
    image: Path,
    test: str,
    machine: Machine,
    *,
    options: str = "",
    host: str = "",
    tables: Sequence[bytes] = (),
    without: Sequence[str] = (),
    msrs: Sequence[tuple[int, int]] = (),
    supervised: bool = True,
) -> Run:
    """`options` go to QEMU, and `host` into [host]. GRUB plays the firmware: it puts `tables` in
    place of those of their kind, hides the tables named in `without`, and writes `msrs`."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        iso = grub.BootImage(folder / "iso")
        for index, table in enumerate(tables):
            iso.command("acpi", "-x", table[:4].decode().lower(), iso.add(f"table{index}", table))
        for signature in without:
            iso.command("acpi", "-x", signature)
        for msr, value in msrs:
            iso.command("wrmsr", hex(msr), hex(value))
        arguments = [f"supervisor={SUPERVISOR_PORT:#x}"] if supervised else []
        iso.command("multiboot2", iso.add("image", image), *arguments)
        iso.command("module2", iso.add("conf", f"[host]\n{host}\n{VM}".encode()), test)
        iso.command("module2", iso.add("kernel", b""), "my%20kernel")
        iso.command("module2", iso.add("initrd", INITRD), "initrd")
        target = Boot(machine, iso.write(folder / "boot.iso", supervised=True), "transom")

        com2 = folder / "com2"
        com2.touch()
        on_qemu = machine.on == "amd"
        with _start_qemu(target, options.split()) if on_qemu else emulator.start(target) as running:
            try:
                status = _converse(running)
            finally:
                output = running.serial.decode(errors="replace").replace("\r", "")
                sys.stdout.write(output)
        return Run(output, com2.read_text(), status)

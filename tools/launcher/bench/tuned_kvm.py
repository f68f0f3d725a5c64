"""Boots a guest on the launcher's KVM host, with the settings that cost KVM least."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from launcher import boot, kvm
from launcher.kernels import debian_kernel
from launcher.machine import Guest, Host, Machine

# Of Debian's two kernels, this one has the shorter exits.
KERNEL = "6.1"

# Both make KVM spin to save latency, which a count of instructions would hold against it.
SPINNING_PARAMETERS = ("lapic_timer_advance_ns", "halt_poll_ns")

# Transom, too, has cleared a guest's memory before the guest starts.
QEMU_OPTIONS = ("-mem-prealloc",)

# Takes the local APIC's work out of every exit, and makes interrupts far dearer. The CPU features
# that are taken away need an APIC in the kernel.
NO_KERNEL_APIC = (
    *("-machine", "kernel-irqchip=off"),
    *("-cpu", "host,-x2apic,-kvm-asyncpf,-kvm-asyncpf-int,-kvm-pv-eoi,-kvm-pv-unhalt,-kvm-pv-ipi"),
)

_STOCK_QEMU = f"{kvm.QEMU}.stock"


def _wrapper(qemu_options: Sequence[str]) -> bytes:
    lines = [
        "#!/bin/sh -e",
        *(f"echo 0 >/sys/module/kvm/parameters/{name}" for name in SPINNING_PARAMETERS),
        f'exec {_STOCK_QEMU} "$@" {shlex.join([*QEMU_OPTIONS, *qemu_options])}\n',
    ]
    return "\n".join(lines).encode()


def for_guest(
    machine: Machine, host: Host, guest: Guest, scratch: Path, qemu_options: Sequence[str]
) -> boot.Boot:
    machine = replace(machine, memory=machine.memory + kvm.HOST_MEMORY)
    kernel = debian_kernel(KERNEL)
    image = kvm.host_initramfs(machine, kernel, [guest], scratch)
    image.add_file(_STOCK_QEMU, kvm.QEMU.read_bytes())
    image.add_file(str(kvm.QEMU), _wrapper(qemu_options))
    cmdline = f"console=ttyS0,115200 loglevel=1 cryptomgr.notests {machine.bare_linux_flags()}"
    if not host.mitigations:
        cmdline += " mitigations=off"
    linux = Guest("host", kernel.image, image.write(scratch / "kvm-host.cpio"), cmdline)
    return boot.for_guests(machine, Host("none"), [linux], scratch)

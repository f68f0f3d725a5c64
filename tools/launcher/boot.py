"""Turns guests or a configuration into an ISO that boots them on Transom, on KVM, or bare.

Each function takes an empty folder to work in, such as `workspace.scratch_dir()` gives.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote_from_bytes

from launcher import build, config, kernel_format, kvm, numa
from launcher.errors import UsageError
from launcher.grub import BootImage, cmdline_words
from launcher.kernels import debian_kernel
from launcher.machine import SUPERVISOR_PORT, Guest, Host, Machine


@dataclass(frozen=True)
class Boot:
    """An ISO and the machine that it was made for, ready for `emulator.start`."""

    machine: Machine
    iso: Path
    under: str
    linux: bool = False  # whether the guests are Linux; not worked out under Transom

    @property
    def may_reset(self) -> bool:
        """Only a bare Linux resets the machine on purpose."""
        return self.under == "none" and self.linux


def encode_name(name: str) -> str:
    """Percent-encodes a module's name, which GRUB would otherwise split and escape."""
    return quote_from_bytes(os.fsencode(name), safe="/+").replace("~", "%7E")


def _new_image(machine: Machine, scratch: Path) -> BootImage:
    image = BootImage(scratch / "iso")
    if machine.on == "intel" and machine.nodes > 1:
        srat = image.add("srat.aml", numa.srat(machine))
        image.command("acpi", srat, image.add("slit.aml", numa.slit(machine)))
    return image


def _load_transom(image: BootImage, conf: Path, *, supervised: bool) -> None:
    options = [f"supervisor={SUPERVISOR_PORT:#x}"] if supervised else []
    image.command("multiboot2", image.add("transom.elf", build.hypervisor()), *options)
    image.command("module2", "--nounzip", image.add("config", conf), encode_name(conf.name))
    for index, (written, path) in enumerate(config.mentioned_files(conf).items()):
        image.command("module2", "--nounzip", image.add(f"file{index}", path), encode_name(written))


def _load_bare(image: BootImage, guest: Guest) -> None:
    if kernel_format.is_bzimage(guest.kernel):
        load_kernel, load_initrd = "linux", ["initrd"]
    elif kernel_format.is_multiboot(guest.kernel):
        load_kernel, load_initrd = "multiboot", ["module", "--nounzip"]
    else:
        raise UsageError(f"{guest.kernel}: --under none boots a bzImage or a Multiboot kernel")
    image.command(load_kernel, image.add("kernel", guest.kernel), *cmdline_words(guest.cmdline))
    if guest.initrd:
        image.command(*load_initrd, image.add("initrd", guest.initrd))


def _kvm_host(machine: Machine, host: Host, guests: Sequence[Guest], scratch: Path) -> Guest:
    kernel = debian_kernel(host.kernel)
    initrd = kvm.host_initramfs(machine, kernel, guests, scratch).write(scratch / "kvm-host.cpio")
    # The guests share the serial line with their host, which may use it only to panic.
    cmdline = f"console=ttyS0,115200 loglevel=1 cryptomgr.notests {machine.bare_linux_flags()}"
    if not host.mitigations:
        cmdline += " mitigations=off"
    return Guest("host", kernel.image, initrd, cmdline)


def _on_transom(machine: Machine, path: Path, scratch: Path) -> Boot:
    machine = replace(machine, com_port=config.com_port(path))
    image = _new_image(machine, scratch)
    _load_transom(image, path, supervised=True)
    return Boot(machine, image.write(scratch / "boot.iso", supervised=True), "transom")


def for_guests(machine: Machine, host: Host, guests: Sequence[Guest], scratch: Path) -> Boot:
    """Each guest's command line is used as it is: see `Machine.bare_linux_flags`."""
    if host.under == "transom":
        path = config.generate(host, guests, scratch)
        try:
            config.canonical(path)
        except config.ConfigError as error:
            raise UsageError(error.errors) from error
        return _on_transom(machine, path, scratch)
    if not guests or (host.under == "none" and len(guests) > 1):
        raise UsageError(f"--under {host.under} cannot start {len(guests)} VMs")
    on_the_machine = guests[0]
    if host.under == "kvm":
        machine = replace(machine, memory=machine.memory + kvm.HOST_MEMORY)
        on_the_machine = _kvm_host(machine, host, guests, scratch)
    image = _new_image(machine, scratch)
    _load_bare(image, on_the_machine)
    linux = all(kernel_format.is_bzimage(guest.kernel) for guest in guests)
    return Boot(machine, image.write(scratch / "boot.iso", supervised=True), host.under, linux)


def for_config(machine: Machine, host: Host, path: Path, scratch: Path) -> Boot:
    """Transom gets the file as it is, errors and all. For other hosts it must be valid."""
    if host.under == "transom":
        return _on_transom(machine, path, scratch)
    settings = config.sections(config.canonical(path))
    host = replace(host, mitigations=settings["host"]["mitigations"] == "on")
    return for_guests(machine, host, config.started_guests(settings, path.parent), scratch)


def for_server(path: Path, scratch: Path) -> Path:
    """An ISO for a real server, where nothing supervises Transom."""
    config.canonical(path)
    image = BootImage(scratch / "iso")
    _load_transom(image, path, supervised=False)
    return image.write(scratch / "boot.iso", supervised=False)

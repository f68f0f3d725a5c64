"""Configuration files. The launcher has no parser for what users write: it asks transom-check."""

import os
import re
import subprocess
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

from launcher import build
from launcher.errors import LauncherError, UsageError
from launcher.machine import MIB, Guest, Host

SIZE = re.compile(r"(\d+\.?\d*|\.\d+) *([kmgt])(?:i?b)?", re.IGNORECASE)


def parse_size(text: str) -> int:
    size = SIZE.fullmatch(text.strip())
    if not size:
        raise UsageError(f'"{text}" is not a size: write a number and a unit, such as 512M or 2G')
    return int(Decimal(size[1]) * 1024 ** ("kmgt".index(size[2].lower()) + 1))


class ConfigError(LauncherError):
    """A configuration has errors. The status is transom-check's."""

    def __init__(self, config: Path, errors: str) -> None:
        super().__init__(f"{config} cannot be used:\n{errors}", status=1)
        self.errors = errors


def _check(config: Path, *options: str) -> bytes:
    result = subprocess.run(
        [build.checker(), *options, config.absolute()],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    if result.returncode != 0:
        raise ConfigError(config, os.fsdecode(result.stderr).rstrip())
    return result.stdout


def canonical(config: Path) -> str:
    """The settings in canonical form. Raises if the file has errors."""
    return os.fsdecode(_check(config))


def mentioned_files(config: Path) -> dict[str, Path]:
    """The files that exist among those that the configuration names, by their names as written."""
    names = [os.fsdecode(name) for name in _check(config, "--files").split(b"\0") if name]
    return {name: config.parent / name for name in names if os.path.isfile(config.parent / name)}


def sections(canonical_text: str) -> dict[str, dict[str, str]]:
    found: dict[str, dict[str, str]] = {}
    section: dict[str, str] = {}
    for line in canonical_text.split("\n"):
        if line.startswith("["):
            section = found.setdefault(line.strip("[]"), {})
        elif "=" in line:
            key, _, value = (part.strip() for part in line.partition("="))
            quoted = key != "cmdline" and value[:1] in ('"', "'")
            section[key] = value[1:-1] if quoted else value
    return found


def com_port(config: Path) -> int:
    """The number of the console's serial port, or 1 if the file has errors."""
    try:
        return int(sections(canonical(config))["host"]["console"].removeprefix("com"))
    except ConfigError:
        return 1


def started_guests(settings: dict[str, dict[str, str]], folder: Path) -> list[Guest]:
    """The VMs that start at boot, for a host that cannot read the configuration itself."""
    return [
        Guest(
            name=title.removeprefix("vm "),
            kernel=folder / keys["kernel"],
            initrd=folder / keys["initrd"] if keys.get("initrd") else None,
            cmdline=keys.get("cmdline", ""),
            vcpus=int(keys["vcpus"]),
            memory=parse_size(keys["memory"]),
        )
        for title, keys in settings.items()
        if title.startswith("vm ") and keys["autostart"] == "on"
    ]


def generate(host: Host, guests: Sequence[Guest], folder: Path) -> Path:
    """Writes a configuration for the guests into the folder, beside links to their files."""
    settings = {"mitigations": "on" if host.mitigations else "off"} | dict(host.settings)
    lines = ["[host]", *(f"{key} = {value}" for key, value in settings.items())]
    names: dict[Path, str] = {}
    for guest in guests:
        lines += ["", f"[vm {guest.name}]"]
        for key, path in (("kernel", guest.kernel), ("initrd", guest.initrd)):
            if path:
                lines.append(f"{key} = {names.setdefault(path, f'{guest.name}.{key}')}")
        if guest.cmdline:
            lines.append(f"cmdline = {guest.cmdline}")
        lines += [f"vcpus = {guest.vcpus}", f"memory = {guest.memory // MIB}M"]
    for path, name in names.items():
        (folder / name).symlink_to(path.absolute())
    config = folder / "default.conf"
    config.write_text("\n".join(lines) + "\n")
    return config

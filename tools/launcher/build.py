"""Builds targets of the CMake presets, each preset's folder under its own lock."""

import os
import re
from pathlib import Path

from launcher import packages
from launcher.process import run, say
from launcher.workspace import ROOT, build_dir, locked


def _configured_here(folder: Path) -> bool:
    """A folder that was moved or copied with the checkout would still build the old one."""
    if not (folder / "build.ninja").exists():
        return False
    cache = os.fsdecode((folder / "CMakeCache.txt").read_bytes())
    places = dict(re.findall(r"^CMAKE_(\w+):INTERNAL=(/.*)", cache, re.MULTILINE))
    recorded = [Path(places[name]).resolve() for name in ("HOME_DIRECTORY", "CACHEFILE_DIR")]
    return recorded == [ROOT, folder.resolve()]


def build(preset: str, *targets: str) -> Path:
    """Brings the targets, or all of them, up to date, and returns the preset's folder."""
    packages.ensure(packages.COMPILER + (packages.UNIT_TESTS if preset == "unit" else ()))
    folder = build_dir(preset)
    with locked(folder):
        if not _configured_here(folder):
            say(f"configuring {folder}")
            run(["cmake", "--fresh", "--preset", preset, "-B", folder], cwd=ROOT)
        ninja = ["ninja", "-C", str(folder), *targets]
        if "no work to do" not in run([*ninja, "-n"], check=False):
            say(f"building {' '.join(targets) or 'everything'} in {folder}")
            run(ninja)
    return folder


def hypervisor() -> Path:
    return build("image", "transom") / "transom.elf"


def checker() -> Path:
    return build("tools", "transom-check") / "tools/check/transom-check"


def guest_program(name: str) -> Path:
    """One of the static programs of tools/guest."""
    return build("tools", "guest-programs") / "tools/guest" / name


def qemu_mend() -> Path:
    return build("tools", "qemu-mend") / "tools/qemu/libqemu-mend.so"

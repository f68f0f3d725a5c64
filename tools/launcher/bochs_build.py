"""Builds the emulator of the `intel` machine: Bochs 3.0, from Debian's source, with our patch.

The binary is cached under a name made from all that goes into it. A lock file in the cache lets
several launchers ask for it at once, and it appears by a rename, so it is never seen half written.
"""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from launcher.errors import LauncherError
from launcher.process import run
from launcher.workspace import ROOT, locked

PATCH = ROOT / "tools/bochs/bochs-3.0.patch"
MSRS = PATCH.with_name("msrs.def")

_SUITE = "trixie"
_SOURCE_SHA256 = "78f6c73d4a6472d5130a87ab9dc306d02c7c71ed8e25b3a8ef642e2a7acd282b"
_CONFIGURE = (
    "CXXFLAGS=-O2 -fno-stack-protector -fno-pie",
    "LDFLAGS=-no-pie",
    "--with-nogui",
    "--disable-plugins",
    "--disable-docbook",
    "--disable-readline",
    "--disable-debugger-gui",
    "--disable-show-ips",
    "--enable-x86-64",
    "--enable-cpu-level=6",
    "--enable-vmx=2",
    "--enable-avx",
    "--enable-evex",
    "--enable-cet",
    "--enable-protection-keys",
    "--enable-pci",
    "--enable-cdrom",
    "--enable-all-optimizations",
    "--enable-smp",
)


@dataclass(frozen=True)
class Bochs:
    binary: Path
    patched: bool  # False for Debian's packaged 2.7, which has neither the fixes nor the counters


class BochsError(LauncherError):
    """Neither the source of Bochs nor its package is to be had."""


def ensure_bochs(cache: Path, say: Callable[[str], None]) -> Bochs:
    """Returns the patched Bochs, built if need be, or the packaged one if there is no source."""
    binary = cache / f"bochs-{_build_key()}" / "bochs"
    if binary.exists():
        return Bochs(binary, patched=True)

    with locked(cache / "bochs"):
        if not binary.exists():
            try:
                source = _ensure_source(cache, say)
            except LauncherError as error:
                return _packaged_bochs(error, say)
            say("Building Bochs 3.0 (once; about two minutes)")
            _build(source, binary)
    return Bochs(binary, patched=True)


def _build_key() -> str:
    recipe = "\0".join((_SOURCE_SHA256, *_CONFIGURE)).encode()
    return hashlib.sha256(recipe + PATCH.read_bytes()).hexdigest()[:16]


def _is_pinned_source(path: Path) -> bool:
    return path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == _SOURCE_SHA256


def _ensure_source(cache: Path, say: Callable[[str], None]) -> Path:
    source = cache / "bochs-3.0.tar.xz"
    if _is_pinned_source(source):
        return source
    say("Fetching the source of Bochs 3.0 from Debian")
    with tempfile.TemporaryDirectory(prefix="bochs-fetch-", dir=cache) as name:
        _download(Path(name).resolve())
        for candidate in Path(name).glob("bochs_*.orig.tar.*"):
            if _is_pinned_source(candidate):
                return candidate.replace(source)
    raise LauncherError(f"the source in Debian {_SUITE} does not have the SHA-256 {_SOURCE_SHA256}")


def _download(folder: Path) -> None:
    """Runs apt on private lists, which needs no root and leaves the system's lists alone."""
    query = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
    query.append("Release: bookworm")  # which apt knows without lists
    mirrors = [line for line in run(query).splitlines() if ":/" in line and " " not in line]
    if not mirrors:
        raise LauncherError("apt knows no mirror of Debian 12")

    for name in ("parts", "lists/partial", "cache/archives/partial"):
        (folder / name).mkdir(parents=True)
    # Debian 12 may lack the key of a later release. The pinned checksum vouches for the source.
    (folder / "sources.list").write_text(f"deb-src [trusted=yes] {mirrors[0]} {_SUITE} main\n")
    apt = [
        "apt-get",
        f"-oDir::Etc::SourceList={folder}/sources.list",
        f"-oDir::Etc::SourceParts={folder}/parts",
        f"-oDir::State::Lists={folder}/lists",
        f"-oDir::Cache={folder}/cache",
    ]
    run([*apt, "update"], cwd=folder)
    run([*apt, "source", "--download-only", "--tar-only", "bochs"], cwd=folder)


def _build(source: Path, binary: Path) -> None:
    # Not under the cache: Bochs's build scripts cannot bear a space in their path.
    with tempfile.TemporaryDirectory(prefix="transom-bochs-") as name:
        tree = Path(name)
        run(["tar", "-xf", source.resolve(), "--strip-components=1"], cwd=tree)
        run(["patch", "-p1", "--fuzz=0", "--input", PATCH], cwd=tree)
        run(["sh", "configure", *_CONFIGURE], cwd=tree)
        run(["make", f"-j{len(os.sched_getaffinity(0))}", "bochs"], cwd=tree)
        binary.parent.mkdir(exist_ok=True)
        partial = binary.with_suffix(".partial")
        shutil.copy(tree / "bochs", partial)
        partial.replace(binary)


def _packaged_bochs(cause: LauncherError, say: Callable[[str], None]) -> Bochs:
    # Debian's `bochs` is a wrapper script around `bochs-bin`.
    packaged = shutil.which("bochs-bin") or shutil.which("bochs")
    if packaged is None:
        raise BochsError(
            f"cannot fetch the source of Bochs 3.0: {cause}\n"
            "To use the older, packaged Bochs instead: sudo apt-get install bochs"
        )
    say(
        f"Cannot fetch the source of Bochs 3.0: {cause}\n"
        "Using the packaged Bochs: it is slower, has no counters, and its SPP, MTF and posted "
        "interrupts do not work"
    )
    return Bochs(Path(packaged), patched=False)
